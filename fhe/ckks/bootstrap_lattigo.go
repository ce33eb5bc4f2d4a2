package ckks

import (
	"fmt"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/bootstrapping"
	"github.com/tuneinsight/lattigo/v6/core/rlwe"
)

// Bootstrapper returns [Evaluator.Bootstrap] for lattigo's ciphertexts and circuits. As
// lattigo's does, it takes the size of the values on trust. It leaves its operands as they are.
func (e *Evaluator) Bootstrapper() (bootstrapping.Bootstrapper, error) {
	if e == nil || e.loaded == nil || e.bootstrapper == nil {
		return nil, named("Bootstrapper", errNoBootstrap)
	}
	return lattigoBootstrapper{e}, nil
}

type lattigoBootstrapper struct{ e *Evaluator }

func (b lattigoBootstrapper) Bootstrap(x *rlwe.Ciphertext) (*rlwe.Ciphertext, error) {
	imported, err := b.e.Import(x)
	if err != nil {
		return nil, err
	}
	defer imported.Close()
	y, err := b.e.run("Bootstrap", func(c *circuit) element { return c.bootstrap(imported.element) })
	if err != nil {
		return nil, err
	}
	defer y.Close()
	return y.Export()
}

func (b lattigoBootstrapper) BootstrapMany(xs []rlwe.Ciphertext) ([]rlwe.Ciphertext, error) {
	ys := make([]rlwe.Ciphertext, len(xs))
	for i := range xs {
		y, err := b.Bootstrap(&xs[i])
		if err != nil {
			return nil, fmt.Errorf("ciphertext %d: %w", i, err)
		}
		ys[i] = *y
	}
	return ys, nil
}

func (b lattigoBootstrapper) Depth() int             { return len(b.e.bootstrapper.primes) - len(b.e.primes) }
func (b lattigoBootstrapper) MinimumInputLevel() int { return 0 }
func (b lattigoBootstrapper) OutputLevel() int       { return b.e.keys.params.MaxLevel() }
