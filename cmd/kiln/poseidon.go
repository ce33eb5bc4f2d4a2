package main

import (
	"fmt"
	"io"
	"math/big"
)

type poseidonCommand struct {
	Inputs []string `arg:"" name:"N" help:"Decimal integers below the order of BN254's groups."`
}

func (c *poseidonCommand) Run(e *environment) error {
	inputs := make([]*big.Int, len(c.Inputs))
	for i, text := range c.Inputs {
		var ok bool
		if inputs[i], ok = new(big.Int).SetString(text, 10); !ok {
			return fmt.Errorf("input %d: got %.100q, want a decimal integer", i, text)
		}
	}
	cr, err := e.crypto()
	if err != nil {
		return err
	}
	hash, err := cr.PoseidonHash(inputs)
	if err != nil {
		return err
	}
	return e.report(map[string]string{"hash": hash.String()}, func(w io.Writer) { fmt.Fprintln(w, hash) })
}
