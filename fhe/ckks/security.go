package ckks

import (
	"fmt"
	"math"

	"github.com/tuneinsight/lattigo/v6/ring"
)

// The most bits in all primes for 128 bits of classical security, by log2 of the ring's size.
var (
	// denseLimits are the HomomorphicEncryption.org standard's up to 2^15, and OpenFHE's above.
	denseLimits = map[int]float64{10: 27, 11: 54, 12: 109, 13: 218, 14: 438, 15: 881, 16: 1747, 17: 3523}
	// sparseLimits are those of lattigo's bootstrapping parameters, whose secrets have the weight sparseWeight.
	// What is secure at one size is so at twice that.
	sparseLimits = map[int]float64{15: 768, 16: 1553, 17: 1553}
)

const sparseWeight = 192

// ephemeralLimits are those of lattigo's secrets of weight ephemeralWeight, under which a bootstrap raises the modulus.
var ephemeralLimits = map[int]float64{15: 96, 16: 121, 17: 121}

const ephemeralWeight = 32

func (k *Keys) checkSecurity() error {
	err := checkSecurity(k.params, k.params)
	if err == nil && k.bootstrap != nil {
		return checkBootstrapSecurity(k.params, k.bootstrap.params)
	}
	return err
}

// checkBootstrapSecurity is for the keys of b, which are for a secret that was drawn under other parameters.
func checkBootstrapSecurity(secret Parameters, b BootstrapParameters) error {
	p, weight := b.BootstrappingParameters, b.EphemeralSecretWeight
	bits := math.Log2(float64(p.Q()[0])) + math.Log2(float64(p.P()[0]))
	if limit := ephemeralLimits[p.LogN()]; weight != 0 && (weight < ephemeralWeight || bits >= limit+0.5) {
		return fmt.Errorf("got an ephemeral secret of weight %d under primes of %.0f bits, and at size %d the weight %d is known to be secure up to %.0f: %w",
			weight, bits, p.N(), ephemeralWeight, limit, ErrInsecure)
	}
	return checkSecurity(p, secret)
}

// checkSecurity reports an error unless published limits give 128 bits of security
// to p's primes and noise, with a secret that was drawn under other parameters.
func checkSecurity(p, secret Parameters) error {
	if !isStandardGaussian(p.Xe()) {
		return fmt.Errorf("got the noise %+v, want a Gaussian of deviation 3.2 or more, cut off at 19 or more: %w", p.Xe(), ErrInsecure)
	}
	_, ternary := secret.Xs().(ring.Ternary)
	var limit float64
	switch weight := secret.XsHammingWeight(); {
	case isStandardGaussian(secret.Xs()), ternary && weight >= p.N()/2:
		limit = denseLimits[p.LogN()]
	case ternary && weight >= sparseWeight:
		limit = sparseLimits[p.LogN()]
	}
	if p.LogQP() >= limit+0.5 { // primes lie either side of their powers of two
		return fmt.Errorf("got %.0f bits in all primes, and size %d with the secret %+v is known to be secure up to %.0f: %w",
			p.LogQP(), p.N(), secret.Xs(), limit, ErrInsecure)
	}
	return nil
}

func isStandardGaussian(d ring.DistributionParameters) bool {
	g, ok := d.(ring.DiscreteGaussian)
	return ok && g.Sigma >= 3.19 && g.Bound >= 19
}

// AllowInsecure returns the same key set, under which an evaluator encrypts even
// if its parameters are not known to give 128 bits of security. That is not stored.
func (k *Keys) AllowInsecure() *Keys {
	if k == nil {
		return nil
	}
	allowed := *k
	allowed.insecure = true
	return &allowed
}
