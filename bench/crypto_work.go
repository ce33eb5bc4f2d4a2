package main

import "math"

// These count products in BLS12-381's base field, rounded, with a square as one.
const (
	affineAddition = 6                 // with a shared inversion
	squareRoot     = 460               // 380 squares, and windows of 5 bits
	decodeG1       = squareRoot + 1000 // the subgroup test has 126 doublings of 7, and 10 additions
	decodeG2       = 2*squareRoot + 1200
	hashToG2       = 4*squareRoot + 2600 // two maps, and the cofactor
	millerLines    = 68 * 68             // for one pair: so many lines, each made and multiplied in
	pairingEnd     = 63*36 + 7500        // the loop's squares, and the final exponentiation
	scalarProduct  = 0.4                 // one in the scalar field, by its limbs
)

func baseField(products float64) work { return modular(products, 381, 2) }

// msmProducts is Pippenger's method with halved scalars and signed digits, at its
// best width. Prepared bases share one set of buckets among the windows.
func msmProducts(points int, prepared bool) float64 {
	least := math.Inf(1)
	for width := 2.0; width <= 20; width++ {
		windows, sets := math.Ceil(128/width), 1.0
		if !prepared {
			sets = windows
		}
		// A bucket's first point is free, and the bucket then costs two.
		least = min(least, windows*2*float64(points)+sets*math.Exp2(width-1))
	}
	return least * affineAddition
}

// signatureProducts decodes, hashes and pairs each signature, and in a batch weighs it by 64 bits.
func signatureProducts(n int) float64 {
	each := float64(decodeG1 + decodeG2 + hashToG2 + millerLines)
	if n > 1 {
		each += 900
	}
	return float64(n)*each + millerLines + pairingEnd
}

// cellProofProducts is FK20: 128 MSMs of 64, and two transforms of 128 points that
// have 321 factors other than 1, at 1,600 each.
func cellProofProducts() float64 { return 128*msmProducts(64, true) + 2*321*1600 }

// openingProducts checks a batch of KZG proofs: decoding, two MSMs and two pairings.
func openingProducts(proofs, commitments, powers int) float64 {
	return float64((proofs+commitments)*decodeG1) + msmProducts(proofs, false) + msmProducts(proofs+commitments+powers, false) + 2*millerLines + pairingEnd
}
