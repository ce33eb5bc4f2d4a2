package main

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/internal/atomicfile"
)

type fheCommands struct {
	FHE struct {
		Keygen  fheKeygenCommand  `cmd:"" help:"Write secret.key, public.key and eval.key."`
		Encrypt fheEncryptCommand `cmd:"" help:"Encrypt an integer, or a list of them."`
		Eval    fheEvalCommand    `cmd:"" help:"Compute on encrypted integers, without the secret key."`
		Decrypt fheDecryptCommand `cmd:"" help:"Print encrypted integers, one on each line."`
	} `cmd:"" name:"fhe" help:"Compute on encrypted integers, with TFHE."`
}

type fheKeygenCommand struct {
	Output string `short:"o" required:"" placeholder:"DIR" help:"The directory for the keys, which is made if need be."`
}

func (c *fheKeygenCommand) Run(e *environment) error {
	if err := os.MkdirAll(c.Output, 0o755); err != nil {
		return err
	}
	secret, err := tfhe.GenerateKey(tfhe.Integers)
	if err != nil {
		return err
	}
	secretPath, publicPath, evalPath := filepath.Join(c.Output, "secret.key"), filepath.Join(c.Output, "public.key"), filepath.Join(c.Output, "eval.key")
	err = atomicfile.CreateAll(
		atomicfile.NewFile{Path: secretPath, Private: true, Write: marshaled(secret, nil)},
		atomicfile.NewFile{Path: publicPath, Write: func(w io.Writer) error { return marshaled(secret.PublicKey(e.ctx))(w) }},
		atomicfile.NewFile{Path: evalPath, Write: func(w io.Writer) error { return marshaled(secret.EvaluationKey(e.ctx))(w) }})
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w, and keygen never overwrites a key; choose another directory", err)
	} else if err != nil {
		return err
	}
	return e.report(map[string]string{"secret_key": secretPath, "public_key": publicPath, "eval_key": evalPath}, func(w io.Writer) {
		fmt.Fprintf(w, "%s\tdecrypts; keep it to yourself\n%s\tencrypts\n%s\tcomputes\n", secretPath, publicPath, evalPath)
	})
}

// marshaled returns the function that writes a value, or fails with the error that came in its place.
func marshaled(value encoding.BinaryMarshaler, failure error) func(io.Writer) error {
	return func(w io.Writer) error {
		data, err := value.MarshalBinary()
		if err = cmp.Or(failure, err); err == nil {
			_, err = w.Write(data)
		}
		return err
	}
}

// readFHE returns the contents of a key or ciphertext file.
func readFHE(path string) ([]byte, error) {
	const most = 1025 << 20 // the longest list of integers is the largest
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data bytes.Buffer
	tooLarge := fmt.Errorf("%s is larger than any key or ciphertext", path)
	if info, err := f.Stat(); err == nil {
		if info.Size() > most {
			return nil, tooLarge
		}
		data.Grow(int(info.Size()) + bytes.MinRead)
	}
	if _, err = data.ReadFrom(io.LimitReader(f, most+1)); data.Len() > most {
		return nil, tooLarge
	}
	return data.Bytes(), err
}

func loadFHE(path string, value encoding.BinaryUnmarshaler) error {
	data, err := readFHE(path)
	if err != nil {
		return err
	}
	if err := value.UnmarshalBinary(data); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// checkCiphertextPath is [atomicfile.Check], and keeps a slip of the hand from destroying a key.
func checkCiphertextPath(path string) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		for _, key := range []encoding.BinaryUnmarshaler{new(tfhe.SecretKey), new(tfhe.PublicKey), new(tfhe.EvaluationKey)} {
			if loadFHE(path, key) == nil {
				return fmt.Errorf("%s holds a key, which is never overwritten", path)
			}
		}
	}
	return atomicfile.Check(path)
}

func saveCiphertext(e *environment, path string, x *tfhe.Integer, report map[string]any, note string) error {
	if err := atomicfile.Write(path, marshaled(x, nil)); err != nil {
		return err
	}
	report["bits"] = x.Bits()
	return e.report(report, func(w io.Writer) { fmt.Fprintf(w, "wrote %s: %d bits%s\n", path, x.Bits(), note) })
}

// parsePlain reads whole numbers with commas between them. It returns nil unless a type of 64 bits holds them all.
func parsePlain(text string) *tfhe.Integer {
	var signed []int64
	var unsigned []uint64
	fields := strings.Split(text, ",")
	for _, field := range fields {
		value := parseInteger(field)
		if value != nil && value.IsInt64() {
			signed = append(signed, value.Int64())
		}
		if value != nil && value.IsUint64() {
			unsigned = append(unsigned, value.Uint64())
		}
	}
	switch len(fields) {
	case len(unsigned):
		return tfhe.Plain(unsigned...)
	case len(signed):
		return tfhe.Plain(signed...)
	}
	return nil
}

type fheEncryptCommand struct {
	Value  string `arg:"" placeholder:"VALUE" help:"In decimal, or in hex after 0x. A list has commas. Put -- before a negative one."`
	Key    string `required:"" placeholder:"FILE" help:"secret.key or public.key."`
	Bits   int    `required:"" placeholder:"B" help:"The integer's size, from 4 to 64."`
	Signed bool   `help:"Make it signed."`
	Output string `short:"o" required:"" placeholder:"A.ct" help:"The ciphertext to write."`
}

func (c *fheEncryptCommand) Run(e *environment) error {
	values := parsePlain(c.Value)
	if values == nil {
		return fmt.Errorf("got the value %q, want a whole number that fits %d bits, or a list of them", c.Value, c.Bits)
	}
	data, err := readFHE(c.Key)
	if err = cmp.Or(err, checkCiphertextPath(c.Output)); err != nil {
		return err
	}
	secret, public := new(tfhe.SecretKey), new(tfhe.PublicKey)
	encrypt := secret.EncryptIntegers
	if secret.UnmarshalBinary(data) != nil {
		if err := public.UnmarshalBinary(data); err != nil {
			return fmt.Errorf("%s is neither a secret key nor a public one: %w", c.Key, err)
		}
		encrypt = public.EncryptIntegers
	}
	x, err := encrypt(values, c.Bits, c.Signed)
	if err != nil {
		return err
	}
	return saveCiphertext(e, c.Output, x, map[string]any{}, "")
}

type fheEvalCommand struct {
	Op     string `arg:"" enum:"add,sub,mul,div,rem,neg,abs,lt,le,gt,ge,eq,ne,min,max,and,or,xor,not,shl,shr,rotl,rotr,select,cast" help:"One of ${enum}. Results wrap, and comparisons give 0 or 1."`
	First  string `arg:"" placeholder:"A.ct" help:"The first operand. One that is not a file may be a plain VALUE, as for encrypt."`
	Second string `arg:"" optional:"" placeholder:"B.ct" help:"The second, of the same size and sign."`
	Third  string `arg:"" optional:"" placeholder:"D.ct" help:"For select, the value where the first is 0."`
	Key    string `required:"" placeholder:"FILE" help:"eval.key."`
	Bits   int    `placeholder:"B" help:"For cast, the result's size."`
	Signed bool   `help:"For cast, make the result signed."`
	Output string `short:"o" required:"" placeholder:"C.ct" help:"The ciphertext to write."`
}

func loadOperand(text string) (*tfhe.Integer, error) {
	if _, err := os.Stat(text); err != nil && parsePlain(text) != nil {
		return parsePlain(text), nil
	}
	x := new(tfhe.Integer)
	return x, loadFHE(text, x)
}

func (c *fheEvalCommand) Run(e *environment) (err error) {
	texts := slices.DeleteFunc([]string{c.First, c.Second, c.Third}, func(text string) bool { return text == "" })
	if cast := c.Op == "cast"; cast && (c.Bits == 0 || len(texts) != 1) || !cast && (c.Bits != 0 || c.Signed) {
		return errors.New("cast takes one operand, --bits and perhaps --signed, and no other op takes those flags")
	}
	operands, key := make([]*tfhe.Integer, len(texts)), new(tfhe.EvaluationKey)
	for i, text := range texts {
		if operands[i], err = loadOperand(text); err != nil {
			return err
		}
	}
	if err := cmp.Or(checkCiphertextPath(c.Output), loadFHE(c.Key, key)); err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}
	evaluator, err := tfhe.NewEvaluator(s, key)
	if err != nil {
		return err
	}
	defer evaluator.Close()
	var result *tfhe.Integer
	seconds, err := timed(s, func() (err error) {
		if c.Op == "cast" {
			result, err = evaluator.Cast(operands[0], c.Bits, c.Signed)
		} else {
			result, err = evaluator.Apply(c.Op, operands...)
		}
		return err
	})
	if err != nil {
		return err
	}
	return saveCiphertext(e, c.Output, result, map[string]any{"seconds": seconds}, ", in "+duration(seconds))
}

type fheDecryptCommand struct {
	Input string `arg:"" placeholder:"C.ct" help:"The ciphertext."`
	Key   string `required:"" placeholder:"FILE" help:"secret.key."`
}

func (c *fheDecryptCommand) Run(e *environment) error {
	x, key := new(tfhe.Integer), new(tfhe.SecretKey)
	if err := cmp.Or(loadFHE(c.Key, key), loadFHE(c.Input, x)); err != nil {
		return err
	}
	if x.Signed() {
		return reportDecrypted(e, x, key.DecryptInts)
	}
	return reportDecrypted(e, x, key.DecryptUints)
}

func reportDecrypted[T any](e *environment, x *tfhe.Integer, decrypt func(*tfhe.Integer) ([]T, error)) error {
	values, err := decrypt(x)
	if err != nil {
		return err
	}
	report := map[string]any{"values": values, "bits": x.Bits()}
	if len(values) == 1 {
		report = map[string]any{"value": values[0], "bits": x.Bits()}
	}
	return e.report(report, func(w io.Writer) {
		for _, value := range values {
			fmt.Fprintln(w, value)
		}
	})
}
