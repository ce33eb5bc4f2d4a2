package main

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"strconv"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// openFHECase is one CKKS op on both sides. OpenFHE has as many moduli as params, and chooses its own special primes.
//
// It comes from its makers' wheel, which is built for any x86-64. They publish no source package, and SEAL's
// makers none that the project's scripts can install.
type openFHECase struct {
	name, verb           string
	params               ckks.Parameters
	first, scale, digits int // OpenFHE's bits in the first and the other moduli, and its digits in a key switch
	x, y                 []float64
	ours                 func() (*ckks.Ciphertext, error)
	secret               *ckks.SecretKey
	tolerance            float64
	work                 work
	seen                 func(theirs []float64) error // or nil
}

func (c openFHECase) run(ctx context.Context, b *bench) error {
	if !b.wants(c.name) {
		return nil
	}
	dir, err := install(ctx, "openfhe", "python=3.10", "numpy", "pip", "pip:openfhe==1.6.1.0.22.4")
	if err != nil {
		return err
	}
	script, err := filepath.Abs(filepath.Join("peers", "openfhe_ckks.py"))
	if err != nil {
		return err
	}
	command := []string{filepath.Join(dir, "bin", "python"), script, c.verb}
	for _, n := range []int{c.params.LogN(), c.params.QCount(), c.first, c.scale, c.digits} {
		command = append(command, strconv.Itoa(n))
	}
	var result *ckks.Ciphertext
	_, err = b.compare(ctx, contest{
		name: c.name, inputs: map[string]tensor.Array{"x": tensor.ArrayOf(c.x), "y": tensor.ArrayOf(c.y)}, peers: [][]string{command}, work: c.work,
		call: func() (err error) {
			result.Close()
			result, err = c.ours()
			return err
		},
		check: func(data []byte) error {
			ours, err := c.secret.DecryptWithNoise(result)
			if err != nil || len(data) != 8*len(ours) {
				return fmt.Errorf("got %d bytes, and from kiln %d slots and the error %w", len(data), len(ours), err)
			}
			theirs := mem.Cast[float64](data)
			for i, want := range ours {
				if !(math.Abs(theirs[i]-real(want)) <= c.tolerance) {
					return fmt.Errorf("slot %d: got %v, and from kiln %v", i, theirs[i], real(want))
				}
			}
			if c.seen == nil {
				return nil
			}
			return c.seen(theirs)
		},
	})
	return err
}
