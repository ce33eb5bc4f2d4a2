//go:build purego || !(amd64 || arm64)

package cpu

func addVectorFormats(map[narrowKey]*wordFormat) {}
