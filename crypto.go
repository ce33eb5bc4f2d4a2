package kiln

import "github.com/kiln/kiln/crypto"

// Crypto returns pairing cryptography on s: BLS signatures, KZG commitments, and
// batch arithmetic on BLS12-381 and BN254. See [crypto.Crypto].
func (s *Session) Crypto() *crypto.Crypto { return crypto.New(s.Session) }
