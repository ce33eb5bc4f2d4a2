//go:build !linux && !darwin

package cpu

import "os"

func readL2Bytes() int { return 0 }

// Windows sets this variable; elsewhere it is empty.
func readName() string { return os.Getenv("PROCESSOR_IDENTIFIER") }
