package curves

import (
	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/tensor"
)

// Bases is a list of a key's points: the caller's own slice, until it is prepared.
type Bases[P comparable, S any] struct {
	g        *Group[P, S]
	points   []P
	prepared *crypto.Bases[P, S]
}

// Bases does not copy the points.
func (g *Group[P, S]) Bases(points []P) *Bases[P, S] { return &Bases[P, S]{g: g, points: points} }

// Len returns the number of points.
func (b *Bases[P, S]) Len() int { return len(b.points) + b.prepared.Len() }

// Prepare puts the points where the session's MSMs will read them, until its scope closes.
func (b *Bases[P, S]) Prepare(s *tensor.Session) error {
	prepared, err := b.g.On(crypto.New(s)).Prepare(b.points)
	if err == nil {
		b.points, b.prepared = nil, prepared
		s.Defer(prepared.Close)
	}
	return err
}

// MSM takes as many points as there are scalars.
func (b *Bases[P, S]) MSM(c *crypto.Crypto, scalars []S) (P, error) {
	if b.prepared != nil {
		return b.g.On(c).PreparedMSM(b.prepared, scalars)
	}
	return b.g.On(c).MSM(b.points[:len(scalars)], scalars)
}
