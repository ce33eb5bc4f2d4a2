package mem

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Total returns the bytes that this process can count on: physical memory, or
// the limit of its control group or of ulimit if that is lower.
// It returns 0 if it cannot tell.
func Total() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	total := int64(info.Totalram) * int64(info.Unit)
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		if limit := new(unix.Rlimit); unix.Getrlimit(resource, limit) == nil {
			total = int64(min(uint64(total), limit.Cur))
		}
	}
	lower := func(file string) {
		text, _ := os.ReadFile(file)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
			total = min(total, limit)
		}
	}
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file, limitsMemory := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for group = path.Join("/", group); limitsMemory; group = path.Dir(group) {
			lower(path.Join("/sys/fs/cgroup", controller, group, file))
			limitsMemory = group != "/"
		}
	}
	return total
}

// inHugePages returns b, with huge pages for sizes that gain from them: gathers and
// strided reads otherwise miss the TLB on most rows.
func inHugePages(b []byte) []byte {
	if len(b) >= 4<<20 {
		_ = unix.Madvise(aligned(b, os.Getpagesize()), unix.MADV_HUGEPAGE) // only advice
	}
	return b
}
