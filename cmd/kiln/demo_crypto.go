package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/tensor"
)

// cryptoDemo verifies a batch of signatures, and then one with a forged entry.
func cryptoDemo(s *tensor.Session) (demoResult, error) {
	const n, forged = 32, 21
	c := crypto.New(s)
	var signatures, messages, keys [][]byte
	for i := range n {
		key, err := crypto.BLSGenerateKey(fmt.Appendf(nil, "a seed for the demo's key %06d", i))
		if err != nil {
			return demoResult{}, err
		}
		messages, keys = append(messages, fmt.Append(nil, "block ", i)), append(keys, key.PublicKey().Bytes())
		signature, err := c.BLSSign(key, messages[i])
		if err != nil {
			return demoResult{}, err
		}
		signatures = append(signatures, signature)
	}
	passed := true
	seconds, err := fastest(s.Sync, func() error {
		err := c.BLSVerifyBatch(signatures, messages, keys)
		if _, refused := errors.AsType[*crypto.BatchError](err); refused {
			passed, err = false, nil
		}
		return err
	})
	messages[forged] = []byte("another block")
	failures, refused := errors.AsType[*crypto.BatchError](c.BLSVerifyBatch(signatures, messages, keys))
	return demoResult{
		Name: "crypto", Workload: fmt.Sprintf("a batch of %d BLS signatures, verified from bytes", n),
		Seconds: seconds, Checked: passed && refused && slices.Equal(failures.Invalid, []int{forged}),
		Check: "the batch passes, and with one message changed just that entry is refused",
	}, err
}
