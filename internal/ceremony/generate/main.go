// Generate writes mainnet.bin from the trusted setup in the go-eth-kzg module.
package main

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	goethkzg "github.com/crate-crypto/go-eth-kzg"
)

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/crate-crypto/go-eth-kzg").Output()
	if err != nil {
		return fmt.Errorf("finding go-eth-kzg: %w", err)
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "trusted_setup.json"))
	if err != nil {
		return err
	}
	var setup goethkzg.JSONTrustedSetup
	if err := json.Unmarshal(text, &setup); err != nil {
		return err
	}
	data := []byte("kiln kzg setup 1\n")
	for _, point := range slices.Concat(setup.SetupG1Monomial[:], setup.SetupG1Lagrange[:], setup.SetupG2) {
		if data, err = hex.AppendDecode(data, []byte(strings.TrimPrefix(point, "0x"))); err != nil {
			return err
		}
	}
	return os.WriteFile("mainnet.bin", data, 0o600)
}
