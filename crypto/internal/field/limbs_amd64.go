//go:build !purego

package field

import (
	"math/big"
	"slices"
)

// withLimbs returns a scalar field that has only what a [Transform] needs, in AVX2. The generator describes its table.
func (f *Field) withLimbs() *Field {
	const bits, limbs = 29, 9
	p, power := f.modulus, func(n uint) *big.Int { return new(big.Int).Lsh(big.NewInt(1), n) }
	inverse := new(big.Int).ModInverse(p, power(bits))
	modulus, bias := Digits(p, bits, limbs), Digits(new(big.Int).Mul(p, big.NewInt(3)), bits, limbs)
	for i := range limbs - 1 {
		bias[i], bias[i+1] = bias[i]+1<<bits, bias[i+1]-1
	}
	numbers := slices.Concat(modulus, Digits(new(big.Int).Neg(p), bits, limbs), bias,
		[]uint64{1<<bits - inverse.Uint64(), 1 << 32 / (modulus[limbs-1] + 1), 1<<bits - 1})
	table := AlignedWords(4 * len(numbers))
	for i := range table {
		table[i] = numbers[i/4]
	}

	l := &Field{table: &table[0], modulus: p, limit: f.limit, degree: 1, words: f.words, rows: limbs, fromInt: f.fromInt}
	useLimbs(&l.kernels)
	l.prime, l.square, l.splitLazy = l, l.mul, l.split
	l.setRadix(bits * limbs)
	l.one = l.Int(big.NewInt(1))
	return l
}
