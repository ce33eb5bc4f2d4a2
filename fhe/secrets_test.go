package fhe_test

import (
	"fmt"
	"testing"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/fhe/tfhe"
)

func TestPrintingHidesASecretKey(t *testing.T) {
	secret, err := tfhe.GenerateKey(tfhe.Gates)
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []any{secret, *secret, new(ckks.SecretKey), ckks.SecretKey{}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x"} {
			if got := fmt.Sprintf(verb, key); got != "(a secret key)" {
				t.Errorf("%s of %T: got %.60s", verb, key, got)
			}
		}
	}
}
