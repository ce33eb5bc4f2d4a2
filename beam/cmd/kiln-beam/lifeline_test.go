//go:build linux

package main

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

func TestOnlyAWorkersEndCounts(t *testing.T) {
	t.Setenv(lifelineVariable, "")
	deaths := make(chan struct{}, 8)
	check(watchWorkers(t.Context(), 0, func() { deaths <- struct{}{} }))
	check(holdLifeline())
	address, token, _ := strings.Cut(os.Getenv(lifelineVariable), " ")
	for _, sent := range []string{"", token[1:], token + "x"} {
		stranger := must(net.Dial("tcp", address)).(*net.TCPConn)
		must(io.WriteString(stranger, sent))
		check(stranger.CloseWrite())
		must(io.ReadAll(stranger))
		check(stranger.Close())
	}
	select {
	case <-deaths:
		t.Fatal("got a death while the worker lives")
	case <-time.After(100 * time.Millisecond):
	}
	check(lifeline.Close())
	select {
	case <-deaths:
	case <-time.After(time.Minute):
		t.Fatal("the worker's end was not noticed")
	}
}
