package cpu

import (
	"bufio"
	"os"
	"strconv"
	"strings"
)

func readL2Bytes() int {
	text, _ := os.ReadFile("/sys/devices/system/cpu/cpu0/cache/index2/size")
	kilobytes, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(string(text)), "K"))
	return kilobytes << 10
}

func readName() string {
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return ""
	}
	defer f.Close()
	for lines := bufio.NewScanner(f); lines.Scan() && lines.Text() != ""; {
		if key, value, _ := strings.Cut(lines.Text(), ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
