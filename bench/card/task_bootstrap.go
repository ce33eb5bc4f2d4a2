package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/cmplx"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/internal/testing/rings"
	"github.com/kiln/kiln/tensor"
)

func bootstrapTask(m *maker) (*task, error) {
	const mostError = 0x1p-13 // as a root mean square: the preset's deviation is 2^-14.3
	ctx, logN := context.Background(), pick(m.size, 7, 14, 16)
	params, err := ckks.Bootstrap10.BootstrapParameters()
	if err == nil {
		params, err = rings.Resized(params, logN)
	}
	if err != nil {
		return nil, err
	}
	secret, keys, err := ckks.GenerateInsecureKeys(ctx, params.ResidualParameters)
	if err == nil {
		keys, err = ckks.GenerateBootstrapKeys(ctx, secret, keys, params)
	}
	values := make([]float64, 1<<(logN-1))
	for i := range values {
		values[i] = math.Sin(float64(i * i))
	}
	return &task{
		description: fmt.Sprintf("a CKKS bootstrap, the primes of Bootstrap10, logN %d", logN), items: 1,
		start: func(s *tensor.Session) (program, error) {
			e, err := ckks.NewEvaluator(s, keys)
			if err != nil {
				return program{}, err
			}
			fresh, freshErr := e.Encrypt(values)
			x, err := e.DropTo(fresh, 0)
			var y *ckks.Ciphertext
			return selfChecking(func(s *tensor.Session) (err error) {
				y, err = e.In(s).Bootstrap(x)
				return err
			}, func() error {
				got, err := secret.DecryptWithNoise(y)
				squares := 0.0
				for i, z := range got {
					squares += math.Pow(cmplx.Abs(z-complex(values[i], 0)), 2)
				}
				if off := math.Sqrt(squares / float64(len(values))); err == nil && (!(off <= mostError) || y.Level() != fresh.Level()) {
					return fmt.Errorf("got an error of %.3g at level %d, want at most %.3g at level %d", off, y.Level(), mostError, fresh.Level())
				}
				return err
			}), cmp.Or(freshErr, err)
		},
	}, err
}
