//go:build !unix && !windows

package mapped

import "os"

func mapFile(*os.File, int) []byte { return nil }

func unmap([]byte) error { return nil }

func evict([]byte) {}
