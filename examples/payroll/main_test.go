package main

import (
	"os"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
)

func TestNetPayIsThatOfPlainArithmetic(t *testing.T) {
	if os.Getenv("KILN_FULL") == "" {
		t.Skip("it takes 1,400 bootstraps: set KILN_FULL=1")
	}
	const salary, payments = 5_834_000, 13
	const want = (salary - (salary-allowance)/5 - salary>>5*3) / payments
	var out strings.Builder
	got, err := run(optest.Session(t), salary, payments, &out)
	if t.Log(&out); err != nil || got != want {
		t.Errorf("got %d and the error %v, want %d", got, err, want)
	}
}
