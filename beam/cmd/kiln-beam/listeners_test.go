//go:build linux

package main

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
)

// listenersSuffix names the file in which a worker lists what was listening when it started.
const listenersSuffix = ".listeners"

// listeners returns the address of each listening TCP socket in this network namespace.
func listeners() (addresses []string) {
	const listening = "0A"
	for _, table := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
		text, _ := os.ReadFile(table) // a kernel may lack IPv6
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if fields[3] != listening {
				continue
			}
			words, _, _ := strings.Cut(fields[1], ":")
			var bytes []byte
			for word := range slices.Chunk(must(hex.DecodeString(words)), 4) {
				bytes = binary.NativeEndian.AppendUint32(bytes, binary.BigEndian.Uint32(word))
			}
			address, _ := netip.AddrFromSlice(bytes)
			addresses = append(addresses, address.String())
		}
	}
	return addresses
}

func TestTheDefaultRunnerListensOnlyOnLoopback(t *testing.T) {
	skipOnFlink(t)
	rows, _, _ := terms(4, 10)
	l := finished(t, 0, "msm", putRows(t.TempDir(), rows, termSize, cuts(10, 2)))
	addresses := strings.Fields(string(must(os.ReadFile(l.pidFile + listenersSuffix))))
	reachable := func(address string) bool { return !netip.MustParseAddr(address).IsLoopback() }
	if len(addresses) < 2 || slices.ContainsFunc(addresses, reachable) {
		t.Errorf("got listeners on %v, want Prism's and the lifeline's, on loopback", addresses)
	}
}
