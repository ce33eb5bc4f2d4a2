package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kiln/kiln/crypto"
)

type blsCommand struct {
	Verify blsVerifyCommand `cmd:"" help:"Verify a file of signatures, and list those that are invalid."`
}

type blsVerifyCommand struct {
	File string `arg:"" placeholder:"FILE" help:"JSON lines with the hex fields pubkey, message and signature, in Ethereum's ciphersuite."`
}

// signedMessages is the entries of a file.
type signedMessages struct {
	keys, messages, signatures [][]byte
	lines                      []int
	notHex                     map[int]error // of the keys and signatures that are left empty
}

func (c *blsVerifyCommand) Run(e *environment) error {
	const maxFile = 1 << 30
	data, err := readBounded(c.File, maxFile)
	if err != nil {
		return err
	}
	entries, err := parseSignedMessages(data)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	cr, err := e.crypto()
	if err != nil {
		return err
	}
	err = cr.BLSVerifyBatch(entries.signatures, entries.messages, entries.keys)
	failures, listed := errors.AsType[*crypto.BatchError](err)
	if err == nil {
		failures = &crypto.BatchError{Invalid: []int{}}
	} else if !listed {
		return err
	}
	total := len(entries.lines)
	if err := e.report(map[string]any{"valid": err == nil, "invalid": failures.Invalid, "entries": total}, func(w io.Writer) {
		for i, entry := range failures.Invalid {
			fmt.Fprintf(w, "entry %d (line %d): %v\n", entry, entries.lines[entry], cmp.Or(entries.notHex[entry], failures.Causes[i]))
		}
		fmt.Fprintf(w, "%d of %s valid\n", total-len(failures.Invalid), plural(total, "signature"))
	}); err != nil {
		return err
	}
	if listed {
		return fmt.Errorf("%w: %d of %s invalid", errCheckFailed, len(failures.Invalid), plural(total, "signature"))
	}
	return nil
}

// parseSignedMessages reads a run of JSON objects, however they are laid out in lines.
func parseSignedMessages(data []byte) (signedMessages, error) {
	all := signedMessages{notHex: map[int]error{}}
	text, err := io.ReadAll(asUTF8(data))
	if err != nil {
		return all, err
	}
	decoder, line, counted := json.NewDecoder(bytes.NewReader(text)), 1, 0
	for {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n"))
		if start == len(text) {
			break
		}
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		fields, err := stringFields(decoder, "pubkey", "message", "signature")
		if err != nil {
			return all, fmt.Errorf("line %d: %w", line, err)
		}
		var key, message, signature hexText
		if err := message.UnmarshalText([]byte(fields[1])); err != nil {
			return all, fmt.Errorf("line %d: message: %w", line, err)
		}
		if err := key.UnmarshalText([]byte(fields[0])); err != nil {
			all.notHex[len(all.lines)] = fmt.Errorf("public key: %w", err)
		} else if err := signature.UnmarshalText([]byte(fields[2])); err != nil {
			all.notHex[len(all.lines)] = fmt.Errorf("signature: %w", err)
		}
		all.keys, all.messages, all.signatures = append(all.keys, key), append(all.messages, message), append(all.signatures, signature)
		all.lines = append(all.lines, line)
	}
	if len(all.lines) == 0 {
		return all, errors.New("the file has no entries")
	}
	return all, nil
}

// stringFields reads an object, and returns the named fields, which it must have
// once each: of a repeated one, another program might believe the other.
func stringFields(decoder *json.Decoder, names ...string) ([]string, error) {
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return nil, fmt.Errorf("want a JSON object on each line, with the fields %s", strings.Join(names, ", "))
	}
	values, seen := make([]string, len(names)), make([]bool, len(names))
	for {
		token, err := decoder.Token()
		name, isName := token.(string)
		var value any
		if err == nil && isName {
			err = decoder.Decode(&value)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the file ends inside an object")
		}
		if err != nil {
			return nil, err
		}
		if !isName {
			break
		}
		i := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
		if i < 0 {
			continue
		}
		if seen[i] {
			return nil, fmt.Errorf("the field %q appears twice", name)
		}
		if values[i], seen[i] = value.(string); !seen[i] {
			return nil, fmt.Errorf("the field %q is not a string of hex", name)
		}
	}
	if i := slices.Index(seen, false); i >= 0 {
		return nil, fmt.Errorf("the field %q is missing", names[i])
	}
	return values, nil
}
