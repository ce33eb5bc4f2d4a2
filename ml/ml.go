package ml

import "github.com/kiln/kiln/tensor"

// ML runs this package's ops on a session. It is as cheap as a pointer, and safe
// for concurrent use.
type ML struct{ s *tensor.Session }

// New returns the ops on s. Their results belong to the scope of s, are recorded
// on its tape, and stop with its context.
func New(s *tensor.Session) *ML { return &ML{s} }
