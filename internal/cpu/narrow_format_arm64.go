//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

// addVectorFormats uses SDOT where the machine has it, unless GODEBUG has cpu.asimddp=off.
func addVectorFormats(formats map[narrowKey]*wordFormat) {
	f := &wordFormat{size: 1, per: 1, width: neonF32.panelWidth(), tiles: neonInt32Tiles, convert: bytesToInt32}
	if cpu.ARM64.HasASIMDDP {
		f = &wordFormat{size: 1, per: 4, width: f.width, tiles: neonDotTiles}
	}
	formats[narrowKey{NEON, Int8}] = f
}
