package main

import (
	"io"
	"testing"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/bootstrapping"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
)

// The ring here is too small for any security.
func TestEncryptedScoresAgreeWithPlainOnes(t *testing.T) {
	if testing.Short() {
		t.Skip("bootstrapping is too slow under emulation")
	}
	preset, err := ckks.Bootstrap10.Parameters()
	if err != nil {
		t.Fatal(err)
	}
	literal := preset.ParametersLiteral()
	literal.LogN = 11
	small, err := lattigo.NewParametersFromLiteral(literal)
	if err != nil {
		t.Fatal(err)
	}
	params, err := bootstrapping.NewParametersFromLiteral(small, bootstrapping.ParametersLiteral{LogN: &literal.LogN})
	if err != nil {
		t.Fatal(err)
	}
	r, err := run(optest.Session(t), testenv.Shared(t, "data/tables/digits.csv"), params, ckks.GenerateInsecureKeys, io.Discard)
	if t.Logf("%+v", r); err != nil || !(r.worst <= tolerance) || r.accuracy < 0.8 || r.bootstraps != 2 {
		t.Errorf("got %+v and the error %v, want a difference of at most %v, the accuracy 0.8 and 2 bootstraps", r, err, tolerance)
	}
}
