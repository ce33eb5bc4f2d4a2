// Payroll works out net pay from an encrypted salary, on a server that never sees it.
// It uses TFHE's 32-bit integers, with constants, shifts and divisions.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/tensor"
)

func main() {
	if _, err := run(tensor.DefaultSession(), 5_834_000, 13, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// allowance is the cents of a year's salary that are not taxed.
const allowance = 1_257_000

// netPay is the server's part: each payment after tax and pension. It has only the evaluation key.
func netPay(e *tfhe.Evaluator, salary, payments *tfhe.Integer, out io.Writer) (_ *tfhe.Integer, err error) {
	// step does an op unless one has failed, and prints how long it took.
	step := func(what string, op func(x, y *tfhe.Integer) (*tfhe.Integer, error), x, y *tfhe.Integer) (z *tfhe.Integer) {
		if start := time.Now(); err == nil {
			z, err = op(x, y)
			fmt.Fprintf(out, "%-46s %6.2f s\n", what, time.Since(start).Seconds())
		}
		return z
	}
	exempt := step("exempt = min(salary, allowance)", e.Min, salary, tfhe.Plain(allowance))
	taxable := step("taxable = salary - exempt", e.Sub, salary, exempt)
	tax := step("tax = taxable / 5", e.Div, taxable, tfhe.Plain(5))
	share := step("share = salary >> 5", e.ShiftRight, salary, tfhe.Plain(5))
	pension := step("pension = share * 3", e.Mul, share, tfhe.Plain(3))
	deducted := step("deducted = tax + pension", e.Add, tax, pension)
	net := step("net = salary - deducted", e.Sub, salary, deducted)
	return step("each = net / payments, which is encrypted too", e.Div, net, payments), err
}

// run is the client's part.
func run(s *tensor.Session, salary, payments uint64, out io.Writer) (uint64, error) {
	secret, err := tfhe.GenerateKey(tfhe.Integers)
	if err != nil {
		return 0, err
	}
	key, err := secret.EvaluationKey(context.Background())
	if err != nil {
		return 0, err
	}
	x, err := secret.EncryptUint(salary, 32)
	if err != nil {
		return 0, err
	}
	y, err := secret.EncryptUint(payments, 32)
	if err != nil {
		return 0, err
	}
	e, err := tfhe.NewEvaluator(s, key)
	if err != nil {
		return 0, err
	}
	defer e.Close()
	result, err := netPay(e, x, y, out)
	if err != nil {
		return 0, err
	}
	cents, err := secret.DecryptUint(result)
	if err == nil {
		fmt.Fprintf(out, "A salary of %.2f leaves %d payments of %.2f.\n", float64(salary)/100, payments, float64(cents)/100)
	}
	return cents, err
}
