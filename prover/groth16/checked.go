package groth16

import (
	"fmt"

	"github.com/consensys/gnark/backend"
	gnark "github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/witness"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/tensor"
)

// WithVerifyingKey returns a key for this package's functions with which a proof is returned only once vk has
// accepted it. Any other circuit's key then gives [tensor.ErrArgument]. A proving key alone cannot show that, since
// circuits that differ in how their constraints' outputs use constants and public inputs have the very same one.
func WithVerifyingKey(pk gnark.ProvingKey, vk gnark.VerifyingKey) gnark.ProvingKey {
	return keyPair{pk, vk}
}

type keyPair struct {
	gnark.ProvingKey
	vk gnark.VerifyingKey
}

// checkedKey verifies its proofs.
type checkedKey struct {
	anyKey
	vk gnark.VerifyingKey
}

func (k checkedKey) prove(s *tensor.Session, w witness.Witness, opts []backend.ProverOption) (gnark.Proof, error) {
	proof, err := k.anyKey.prove(s, w, opts)
	if err != nil {
		return nil, err
	}
	if err := k.verify(proof, w, opts); err != nil {
		return nil, fault.In("groth16.Prove", fmt.Errorf("pk: the keys are another circuit's, or not of one setup: %w: %w", err, tensor.ErrArgument))
	}
	return proof, nil
}

func (k checkedKey) verify(proof gnark.Proof, w witness.Witness, opts []backend.ProverOption) error {
	config, err := backend.NewProverConfig(opts...)
	if err != nil {
		return err
	}
	public, err := w.Public()
	if err != nil {
		return err
	}
	return gnark.Verify(proof, k.vk, public, backend.WithVerifierHashToFieldFunction(config.HashToFieldFn))
}
