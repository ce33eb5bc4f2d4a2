//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

// addVectorFormats uses AVX-512 BF16 and VNNI where the machine has them, unless
// GODEBUG has cpu.avx512bf16=off or cpu.avx512vnni=off.
func addVectorFormats(formats map[narrowKey]*wordFormat) {
	for _, t := range tiers {
		if t.name == Portable {
			continue
		}
		formats[narrowKey{t.name, Int8}] = &wordFormat{
			size: 1, per: 2, width: avx2F32.panelWidth(), tiles: avx2Int16Tiles, zip: avx2ZipBytesAsInt16, convert: bytesToInt16,
		}
		if t.name == AVX512 && cpu.X86.HasAVX512VNNI {
			formats[narrowKey{AVX512, Int8}] = &wordFormat{
				size: 1, per: 4, width: t.f32.panelWidth(), tiles: avx512VNNITiles, zip: avx2ZipBytes, unsignedA: true,
			}
		}
		if t.name == AVX512 && cpu.X86.HasAVX512BF16 {
			formats[narrowKey{AVX512, BFloat16}] = &wordFormat{
				size: 2, per: 2, width: t.f32.panelWidth(), tiles: avx512BF16Tiles, rounded: &avx512RoundedBF16Tiles, zip: avx2ZipHalves,
			}
		}
	}
}

func bytesToInt16(dst []uint32, src []byte) int {
	done := len(src) &^ 15
	if done > 0 {
		avx2BytesToInt16(dst[:done/2:len(dst)], src[:done])
	}
	return done
}
