// Package ceremony holds the setup of Ethereum's KZG commitments: the powers of a
// secret τ that the participants of the Ethereum KZG Ceremony made together
// (https://ceremony.ethereum.org). It is a constant of the protocol.
//
// The file is generated from the copy in go-eth-kzg. It is a line that names the
// format, and then three lists of compressed points.
package ceremony

import (
	_ "embed" // for the setup
	"slices"
)

//go:generate go run ./generate

//go:embed mainnet.bin
var file string

const (
	header           = "kiln kzg setup 1\n"
	g1Count, g2Count = 4096, 65
	g1Size, g2Size   = 48, 96
)

func points(offset, count, size int) [][]byte {
	return slices.Collect(slices.Chunk([]byte(file[len(header)+offset:][:count*size]), size))
}

// Monomial returns τⁱ times G1's generator, for i below 4096.
func Monomial() [][]byte { return points(0, g1Count, g1Size) }

// Lagrange returns Lᵢ(τ) times G1's generator, where Lᵢ is 1 at the ith power of
// the 4096th root of unity and 0 at the others.
func Lagrange() [][]byte { return points(g1Count*g1Size, g1Count, g1Size) }

// G2 returns τⁱ times G2's generator, for i up to 64.
func G2() [][]byte { return points(2*g1Count*g1Size, g2Count, g2Size) }
