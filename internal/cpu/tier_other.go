//go:build purego || !(amd64 || arm64)

package cpu

func vectorTiers() []*tier { return nil }
