package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// tfheCase is a case that peers/tfhe-rs knows by the name of its op. Both sides must decrypt to want.
type tfheCase struct {
	name, op     string
	values, want []uint64
	rounds       int
}

var tfheTable = tfhe.Table{3, 1, 4, 15, 9, 2, 6, 5, 8, 7, 0, 12, 11, 14, 13, 10}

func tfheCases() []tfheCase {
	const x, y, batch = 3_141_592_653, 271_828, 64
	var digits, entries []uint64
	for i := range batch {
		digit := (7*i + 3) % len(tfheTable)
		digits, entries = append(digits, uint64(digit)), append(entries, uint64(tfheTable[digit]))
	}
	return []tfheCase{
		{"TFHE programmable bootstrap, one alone", "bootstrap", digits[:1], entries[:1], 9},
		{fmt.Sprint("TFHE programmable bootstraps, a batch of ", batch), "bootstrap", digits, entries, 5},
		{"TFHE 32-bit add", "add", []uint64{x, y}, []uint64{x + y}, 5},
		{"TFHE 32-bit compare", "compare", []uint64{y, x}, []uint64{1}, 5},
		{"TFHE 32-bit multiply", "multiply", []uint64{x, y}, []uint64{x * y % (1 << 32)}, longRounds},
		{"TFHE 32-bit divide", "divide", []uint64{x, y}, []uint64{x / y}, longRounds},
	}
}

func compareTFHE(ctx context.Context, b *bench) error {
	cases := slices.DeleteFunc(tfheCases(), func(c tfheCase) bool { return !b.wants(c.name) })
	if len(cases) == 0 {
		return nil
	}
	s := b.session.Scope()
	defer s.Close()
	secret, err := tfhe.GenerateKey(tfhe.Integers)
	if err != nil {
		return err
	}
	key, err := secret.EvaluationKey(ctx)
	if err != nil {
		return err
	}
	e, err := tfhe.NewEvaluator(s, key)
	if err != nil {
		return err
	}
	var program string
	if !b.serial {
		if program, err = buildRustPeer(ctx, "tfhe-rs"); err != nil {
			return err
		}
	}
	for _, c := range cases {
		if err := c.run(ctx, b, secret, e, program); err != nil {
			return err
		}
	}
	return nil
}

func (c tfheCase) run(ctx context.Context, b *bench, secret *tfhe.SecretKey, e *tfhe.Evaluator, program string) error {
	prepare, w := c.onIntegers, work{}
	if c.op == "bootstrap" { // each of 866 steps has 4 transforms, and 4 products of polynomials
		prepare, w = c.onDigits, modular(float64(len(c.values))*866*(butterflies(4, 4096)+4*4096), 47, 1.5)
	}
	call, decrypt, err := prepare(secret, e)
	if err != nil {
		return err
	}
	_, err = b.limitedTo(c.rounds).compare(ctx, contest{
		name: c.name, peers: [][]string{{program, c.op}}, call: call, work: w,
		inputs: map[string]tensor.Array{"values": rawArray(c.values), "table": rawArray(widened(tfheTable[:]))},
		check: func(result []byte) error {
			ours, err := decrypt()
			return errors.Join(err, sameWords(ours, c.want), sameBytes(result, mem.Cast[byte](c.want)))
		},
	})
	return err
}

func (c tfheCase) onDigits(secret *tfhe.SecretKey, e *tfhe.Evaluator) (call func() error, decrypt func() ([]uint64, error), err error) {
	digits := make([]uint8, len(c.values))
	for i, v := range c.values {
		digits[i] = uint8(v)
	}
	x, err := secret.EncryptDigits(tfhe.MaxDigit, digits...)
	var y *tfhe.Digits
	call = func() (err error) {
		y, err = e.Bootstrap(x, tfheTable)
		return err
	}
	return call, func() ([]uint64, error) {
		digits, err := secret.DecryptDigits(y)
		return widened(digits), err
	}, err
}

func widened(digits []uint8) (values []uint64) {
	for _, digit := range digits {
		values = append(values, uint64(digit))
	}
	return values
}

func (c tfheCase) onIntegers(secret *tfhe.SecretKey, e *tfhe.Evaluator) (call func() error, decrypt func() ([]uint64, error), err error) {
	x, xErr := secret.EncryptUint(c.values[0], 32)
	y, yErr := secret.EncryptUint(c.values[1], 32)
	op := map[string]func(x, y *tfhe.Integer) (*tfhe.Integer, error){"add": e.Add, "compare": e.Less, "multiply": e.Mul, "divide": e.Div}[c.op]
	var z *tfhe.Integer
	call = func() (err error) {
		z, err = op(x, y)
		return err
	}
	return call, func() ([]uint64, error) { return secret.DecryptUints(z) }, cmp.Or(xErr, yErr)
}
