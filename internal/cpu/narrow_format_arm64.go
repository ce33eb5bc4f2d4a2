//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

// addVectorFormats uses SDOT where the machine has it, unless GODEBUG has cpu.asimddp=off.
func addVectorFormats(formats map[narrowKey]*wordFormat) {
	f := &wordFormat{size: 1, per: 1, width: neonF32.panelWidth(), tiles: neonInt32Tiles, convert: bytesToInt32}
	if cpu.ARM64.HasASIMDDP {
		f = &wordFormat{size: 1, per: 4, width: f.width, tiles: neonDotTiles, zip: zipBytes}
	}
	formats[narrowKey{NEON, Int8}] = f
}

func zipBytes(dst []uint32, src []byte, rows, n, dstStride, srcStride int) {
	for p := range rows {
		to, from := dst[p*dstStride/4:][:n], src[4*p*srcStride:]
		a, b, c, d := from[:n], from[srcStride:][:n], from[2*srcStride:][:n], from[3*srcStride:][:n]
		for j := range to {
			to[j] = uint32(a[j]) | uint32(b[j])<<8 | uint32(c[j])<<16 | uint32(d[j])<<24
		}
	}
}
