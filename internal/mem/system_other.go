//go:build !linux && !darwin && !windows

package mem

// Total returns 0, because it cannot tell how much memory this system has.
func Total() int64 { return 0 }

func inHugePages(b []byte) []byte { return b }
