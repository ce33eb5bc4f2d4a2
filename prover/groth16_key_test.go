package prover_test

import (
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	gnark "github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/frontend"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/prover/groth16"
	"github.com/kiln/kiln/prover/internal/circuits"
	"github.com/kiln/kiln/prover/internal/schemes"
	"github.com/kiln/kiln/tensor"
)

// cubic says that (x + left)·x·x = y + out.
type cubic struct {
	X         frontend.Variable
	Y         frontend.Variable `gnark:",public"`
	left, out int
}

func (c *cubic) Define(api frontend.API) error {
	api.AssertIsEqual(api.Mul(api.Add(c.X, c.left), c.X, c.X), api.Add(c.Y, c.out))
	return nil
}

func (on setting) cubic(left, out int) statement {
	return on.state(circuits.Case{Circuit: &cubic{left: left, out: out}, Assignment: &cubic{X: 3, Y: (3+left)*9 - out}})
}

func (st statement) keyPair() gnark.ProvingKey {
	return groth16.WithVerifyingKey(st.pk.(gnark.ProvingKey), st.vk.(gnark.VerifyingKey))
}

func TestAnotherGroth16KeyOfTheSameSizes(t *testing.T) {
	s := optest.Session(t)
	for _, curve := range []ecc.ID{ecc.BN254, ecc.BLS12_381} {
		on := setting{schemes.Groth16, curve}
		own, otherOutput := on.cubic(1, 5), on.cubic(1, 7)
		if err := own.verify(must(groth16.ProveOn(s, own.ccs, own.keyPair(), own.w))); err != nil {
			t.Error(err)
		}
		for _, other := range []statement{on.cubic(2, 5), otherOutput} {
			wantCause(t, "Prove", failure(groth16.ProveOn(s, own.ccs, other.keyPair(), own.w)), tensor.ErrArgument)
			wantCause(t, "prepared", failure(must(groth16.Prepare(s, own.ccs, other.keyPair())).Prove(t.Context(), own.w)), tensor.ErrArgument)
		}
		wantCause(t, "no vk", failure(groth16.ProveOn(s, own.ccs, groth16.WithVerifyingKey(own.pk.(gnark.ProvingKey), nil), own.w)), tensor.ErrArgument)

		// With the other proving key this circuit gives a valid proof of the other statement, so nothing in that key is wrong.
		if err := otherOutput.verify(must(on.Prove(s, own.ccs, otherOutput.pk, own.w))); err != nil {
			t.Error(err)
		}
	}
}

func TestAPreparedGroth16KeyGivesItsMemoryBack(t *testing.T) {
	st := setting{schemes.Groth16, ecc.BN254}.cubic(1, 5)
	check := func(t *testing.T, s *tensor.Session) {
		scope := s.Scope()
		for _, end := range []func(*groth16.PreparedKey){(*groth16.PreparedKey).Close, func(*groth16.PreparedKey) { _ = scope.Close() }} {
			before := s.Stats().DeviceBytes
			key := must(groth16.Prepare(scope, st.ccs, st.pk.(gnark.ProvingKey)))
			end(key)
			if left := s.Stats().DeviceBytes - before; left != 0 {
				t.Errorf("%d bytes are left", left)
			}
			wantCause(t, "closed", failure(key.Prove(t.Context(), st.w)), tensor.ErrClosed)
		}
	}
	check(t, optest.Session(t))
	optest.EachGPU(t, check)
}
