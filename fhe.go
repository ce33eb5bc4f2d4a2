package kiln

import "github.com/kiln/kiln/fhe"

// FHE returns number-theoretic transforms and homomorphic encryption on s. See [fhe.FHE].
func (s *Session) FHE() *fhe.FHE { return fhe.New(s.Session) }
