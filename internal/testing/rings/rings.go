// Package rings makes CKKS parameters that are quicker to time.
package rings

import (
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/ckks"
)

// Resized returns the same primes in a smaller ring.
func Resized(p ckks.BootstrapParameters, logN int) (_ ckks.BootstrapParameters, err error) {
	for _, params := range []*ckks.Parameters{&p.ResidualParameters, &p.BootstrappingParameters} {
		literal := params.ParametersLiteral()
		literal.LogN = logN
		if *params, err = lattigo.NewParametersFromLiteral(literal); err != nil {
			return p, err
		}
	}
	p.CoeffsToSlotsParameters.LogSlots, p.SlotsToCoeffsParameters.LogSlots = logN-1, logN-1
	return p, nil
}
