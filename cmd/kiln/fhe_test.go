package main

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kiln/kiln/fhe/tfhe"
)

func TestFHECommands(t *testing.T) {
	if testing.Short() {
		t.Skip("the keys are too slow to make under emulation")
	}
	t.Chdir(t.TempDir())
	wantKeys(t, kilnJSON[object](t, "fhe", "keygen", "-o", "keys"), "secret_key", "public_key", "eval_key")
	if info, err := os.Stat("keys/secret.key"); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("got %v and the error %v, want the mode 0600", info, err)
	}
	secret, _ := os.ReadFile("keys/secret.key")
	wantRefusal(t, "never overwrites", "fhe", "keygen", "-o", "keys")
	kilnJSON[object](t, "fhe", "encrypt", "--key", "keys/secret.key", "--bits", "8", "201", "-o", "a.ct")
	kilnJSON[object](t, "fhe", "encrypt", "--key", "keys/public.key", "--bits", "8", "0x57", "-o", "b.ct")
	wantRefusal(t, "holds a key", "fhe", "encrypt", "--key", "keys/secret.key", "--bits", "8", "1", "-o", "keys/secret.key")
	if now, _ := os.ReadFile("keys/secret.key"); !bytes.Equal(now, secret) {
		t.Fatal("the secret key has changed")
	}

	if err := os.Rename("keys/eval.key", "server.key"); err != nil { // with no secret beside it
		t.Fatal(err)
	}
	results := map[string]uint8{"sub": 114, "xor": 158}
	for op, want := range results {
		wantKeys(t, kilnJSON[object](t, "fhe", "eval", op, "--key", "server.key", "a.ct", "b.ct", "-o", "c.ct"), "seconds")
		if got := kilnJSON[object](t, "fhe", "decrypt", "--key", "keys/secret.key", "c.ct")["value"]; got != float64(want) {
			t.Errorf("%s of 201 and 87: got %v, want %d", op, got, want)
		}
	}
	kilnJSON[object](t, "fhe", "eval", "lt", "--key", "server.key", "b.ct", "a.ct", "-o", "b.ct")
	if _, stdout, _ := kilnRun(t, "fhe", "decrypt", "--key", "keys/secret.key", "b.ct"); stdout != "1\n" {
		t.Errorf("87 < 201: got %q", stdout)
	}
	for _, step := range []string{
		"encrypt --key keys/secret.key --bits 4 --signed -o list.ct -- -7,6",
		"eval div --key server.key list.ct -o list.ct -- 2,-3",
		"eval cast --key server.key list.ct --bits 8 -o list.ct",
	} {
		if status, _, stderr := kilnRun(t, strings.Fields("fhe "+step)...); status != 0 {
			t.Fatalf("%s: %s", step, stderr)
		}
	}
	if _, stdout, _ := kilnRun(t, "fhe", "decrypt", "--key", "keys/secret.key", "list.ct"); stdout != "253\n254\n" {
		t.Errorf("-7/2 and 6/-3 as bytes: got %q", stdout)
	}
	wantRefusal(t, "past the width", "fhe", "eval", "shl", "--key", "server.key", "a.ct", "8", "-o", "d.ct")
	kilnJSON[object](t, "fhe", "encrypt", "--key", "keys/secret.key", "--bits", "16", "1", "-o", "wide.ct")
	wantRefusal(t, "8 and 16 bits", "fhe", "eval", "add", "--key", "server.key", "a.ct", "wide.ct", "-o", "d.ct")
}

func TestFHERefusals(t *testing.T) {
	dir := t.TempDir()
	key, stranger, a, out := filepath.Join(dir, "secret.key"), filepath.Join(dir, "other.key"), filepath.Join(dir, "a.ct"), filepath.Join(dir, "out.ct")
	for _, path := range []string{key, stranger} {
		var data bytes.Buffer
		if err := marshaled(tfhe.GenerateKey(tfhe.Integers))(&data); err != nil || os.WriteFile(path, data.Bytes(), 0o600) != nil {
			t.Fatal("no key could be written:", err)
		}
	}
	kilnJSON[object](t, "fhe", "encrypt", "--key", key, "--bits", "64", "18446744073709551615", "-o", a)
	if got := kilnJSON[map[string]uint64](t, "fhe", "decrypt", "--key", key, a)["value"]; got != 1<<64-1 {
		t.Errorf("got %d", got)
	}
	data, _ := os.ReadFile(a)
	truncated := saveText(t, "short.ct", string(data[:100]))
	data[100] ^= 1
	for word, args := range map[string][]string{
		"does not fit 8 bits":  {"encrypt", "--key", key, "--bits", "8", "256", "-o", out},
		"whole number":         {"encrypt", "--key", key, "--bits", "8", "1.5", "-o", out},
		"want 4 to 64":         {"encrypt", "--key", key, "--bits", "65", "1", "-o", out},
		"neither a secret key": {"encrypt", "--key", a, "--bits", "8", "1", "-o", out},
		"another key set":      {"decrypt", "--key", stranger, a},
		"truncated":            {"decrypt", "--key", key, truncated},
		"altered":              {"decrypt", "--key", key, saveText(t, "altered.ct", string(data))},
		"not a key":            {"decrypt", "--key", saveText(t, "empty.key", ""), a},
		"evaluation key":       {"eval", "add", "--key", key, a, a, "-o", out},
		"must be one of":       {"eval", "pow", "--key", key, a, a, "-o", out},
		"cast takes":           {"eval", "cast", "--key", key, a, "-o", out},
		"hold 0 up to 255":     {"encrypt", "--key", key, "--bits", "8", "-o", out, "1,-1"},
		"never overwrites":     {"keygen", "-o", dir},
	} {
		wantRefusal(t, word, append([]string{"fhe"}, args...)...)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("the refusals left %v", entries)
	}
}
