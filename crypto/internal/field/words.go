//go:build !purego && (amd64 || arm64)

package field

import "math/big"

// useWords moves a prime field's busiest kernels to assembly on gnark-crypto's elements.
func (f *Field) useWords() {
	inverse := new(big.Int).ModInverse(f.modulus, new(big.Int).Lsh(big.NewInt(1), 64))
	f.table = &append(Digits(f.modulus, 64, f.words), -inverse.Uint64())[0]
	f.square = nil
	if f.words == 4 {
		useWords4(&f.kernels)
	} else {
		useWords6(&f.kernels)
	}
	if f.square == nil || f.modulus.BitLen() > 64*f.words-2 { // which leaves it no room
		f.square = f.mul
	}
}
