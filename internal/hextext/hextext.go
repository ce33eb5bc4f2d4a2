// Package hextext reads hex as people paste it.
package hextext

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

var lineBreaks = strings.NewReplacer("\r", "", "\n", "")

// Decode takes hex with or without 0x, and with space around it or line breaks inside.
func Decode(text string) ([]byte, error) {
	digits := lineBreaks.Replace(strings.TrimSpace(text))
	if len(digits) >= 2 && strings.EqualFold(digits[:2], "0x") {
		digits = digits[2:]
	}
	data, err := hex.DecodeString(digits)
	if bad, ok := errors.AsType[hex.InvalidByteError](err); ok {
		return nil, fmt.Errorf("got %q, want hex digits", []byte{byte(bad)})
	} else if err != nil {
		return nil, fmt.Errorf("got %d hex digits, want an even number", len(digits))
	}
	return data, nil
}
