package crypto

import (
	"cmp"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"math/big"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kiln/kiln/internal/curve"
	"github.com/kiln/kiln/tensor"
)

// BLSPublicKey is a key that has been validated: a point of G1 other than
// infinity. Keeping it saves that work, which is most of the cost of a key. The
// zero value is no key, and nothing verifies under it.
type BLSPublicKey struct{ point bls12381.G1Affine }

// Bytes returns the key's 48 bytes.
func (k BLSPublicKey) Bytes() []byte {
	data := k.point.Bytes()
	return data[:]
}

// Point returns the key as a point.
func (k BLSPublicKey) Point() bls12381.G1Affine { return k.point }

// BLSParsePublicKeys decodes and validates keys of 48 bytes. If any is invalid,
// the error holds a [*BatchError].
func (c *Crypto) BLSParsePublicKeys(publicKeys [][]byte) (_ []BLSPublicKey, err error) {
	defer wrap(&err, "BLSParsePublicKeys")
	if err := c.usable(); err != nil {
		return nil, err
	}
	points, causes, err := decodeFinite(c, curve.BLSG1, publicKeys)
	if err := cmp.Or(err, batchError(causes)); err != nil {
		return nil, err
	}
	keys := make([]BLSPublicKey, len(points))
	for i, p := range points {
		keys[i].point = p
	}
	return keys, nil
}

// decodeFinite decodes keys or signatures, and returns what is wrong with each.
func decodeFinite[P comparable](c *Crypto, g *curve.Group[P, fr.Element], data [][]byte) ([]P, []error, error) {
	points, verdicts, err := decompress(c, g, data)
	if err != nil {
		return nil, nil, err
	}
	causes := causesOf(verdicts)
	var infinity P
	for i, p := range points {
		if causes[i] == nil && p == infinity {
			causes[i] = ErrInfinity
		}
	}
	return points, causes, nil
}

// BLSSecretKey signs messages.
//
// Nothing that makes or uses one is constant-time, and its memory is not wiped.
// It suits tests and tools. Keep a key that guards anything in a signer that is
// built for that.
type BLSSecretKey struct{ scalar *fr.Element }

// Format keeps the key out of whatever package fmt prints.
func (BLSSecretKey) Format(f fmt.State, _ rune) { fmt.Fprint(f, "(a secret key)") }

// BLSGenerateKey derives a key from at least 32 secret random bytes, by KeyGen of
// the IETF's BLS signature draft (version 4), as EIP-2333 derives a master key.
func BLSGenerateKey(seed []byte) (_ *BLSSecretKey, err error) {
	defer wrap(&err, "BLSGenerateKey")
	const minSeed, length = 32, 48
	if len(seed) < minSeed {
		return nil, fmt.Errorf("seed: got %d bytes, want at least %d: %w", len(seed), minSeed, tensor.ErrArgument)
	}
	scalar, salt := new(fr.Element), []byte("BLS-SIG-KEYGEN-SALT-")
	for scalar.IsZero() {
		sum := sha256.Sum256(salt)
		salt = sum[:]
		material, err := hkdf.Key(sha256.New, slices.Concat(seed, []byte{0}), salt, string([]byte{0, length}), length)
		if err != nil {
			return nil, err
		}
		scalar.SetBytes(material)
	}
	return &BLSSecretKey{scalar}, nil
}

// BLSParseSecretKey decodes 32 big-endian bytes of a number from 1 to r − 1.
func BLSParseSecretKey(data []byte) (*BLSSecretKey, error) {
	scalar := new(fr.Element)
	if scalar.SetBytesCanonical(data) != nil || scalar.IsZero() {
		return nil, fmt.Errorf("kiln: crypto.BLSParseSecretKey: want 32 bytes of a number from 1 to r-1: %w", ErrEncoding)
	}
	return &BLSSecretKey{scalar}, nil
}

// integer is zero for a key that did not come from this package.
func (k *BLSSecretKey) integer() *big.Int {
	if k == nil || k.scalar == nil {
		return new(big.Int)
	}
	return k.scalar.BigInt(new(big.Int))
}

// Bytes returns the key's 32 bytes.
func (k *BLSSecretKey) Bytes() []byte { return k.integer().FillBytes(make([]byte, fr.Bytes)) }

// PublicKey returns the key that verifies k's signatures.
func (k *BLSSecretKey) PublicKey() BLSPublicKey {
	return BLSPublicKey{*new(bls12381.G1Affine).ScalarMultiplicationBase(k.integer())}
}

// BLSSign returns the 96 bytes of a message's signature. It runs on the host, and
// is not constant-time.
func (c *Crypto) BLSSign(key *BLSSecretKey, message []byte) (_ []byte, err error) {
	defer wrap(&err, "BLSSign")
	return c.sign(key, message, blsSignatureTag)
}

// BLSProvePossession returns the 96 bytes that show, to
// [Crypto.BLSVerifyPossession], that the owner of a public key knows its secret.
// It runs on the host, and is not constant-time.
func (c *Crypto) BLSProvePossession(key *BLSSecretKey) (_ []byte, err error) {
	defer wrap(&err, "BLSProvePossession")
	return c.sign(key, key.PublicKey().Bytes(), blsPossessionTag)
}

func (c *Crypto) sign(key *BLSSecretKey, message []byte, tag string) ([]byte, error) {
	if err := c.usable(); err != nil {
		return nil, err
	}
	scalar := key.integer()
	if scalar.Sign() == 0 {
		return nil, fmt.Errorf("the key is not from BLSGenerateKey or BLSParseSecretKey: %w", tensor.ErrArgument)
	}
	point, err := bls12381.HashToG2(message, []byte(tag))
	if err != nil {
		return nil, err
	}
	signature := point.ScalarMultiplication(&point, scalar).Bytes()
	return signature[:], nil
}
