//go:build !purego

package gemm

import "github.com/kiln/kiln/internal/cpu"

func init() {
	addTier(cpu.AVX2, &avx2F32, &avx2F64)
	addTier(cpu.AVX512, &avx512F32, &avx512F64)
	narrowFormats[Int8].Add(cpu.AVX2, 0, &wordFormat{
		tier: cpu.AVX2, size: 1, per: 2, width: avx2F32.PanelWidth(), tiles: avx2Int16Tiles, zip: avx2ZipBytesAsInt16, convert: bytesToInt16,
		forSmallPairs: &wordFormat{tier: cpu.AVX2, size: 1, per: 4, width: avx2F32.PanelWidth(), tiles: avx2BytesTiles, zip: avx2ZipBytes, unsignedA: true},
	})
	narrowFormats[Int8].Add(cpu.AVX512, cpu.VNNI, &wordFormat{
		tier: cpu.AVX512, size: 1, per: 4, width: avx512F32.PanelWidth(), tiles: avx512VNNITiles, zip: avx2ZipBytes, unsignedA: true,
	})
	narrowFormats[BFloat16].Add(cpu.AVX512, cpu.BF16, &wordFormat{
		tier: cpu.AVX512, size: 2, per: 2, width: avx512F32.PanelWidth(), tiles: avx512BF16Tiles, rounded: &avx512RoundedBF16Tiles, zip: avx2ZipHalves,
	})
}

func bytesToInt16(dst []uint32, src []byte) int {
	done := len(src) &^ 15
	if done > 0 {
		avx2BytesToInt16(dst[:done/2:len(dst)], src[:done])
	}
	return done
}
