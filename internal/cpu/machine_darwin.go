package cpu

import "golang.org/x/sys/unix"

func readL2Bytes() int {
	size, _ := unix.SysctlUint64("hw.l2cachesize")
	return int(min(size, 1<<30))
}

func readName() string {
	name, _ := unix.Sysctl("machdep.cpu.brand_string")
	return name
}
