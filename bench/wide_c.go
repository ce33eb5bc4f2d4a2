package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// wideCSuite is wideSuite with kiln called from C, on its own tensors.
func wideCSuite(ctx context.Context, b *bench) error {
	_, site, err := b.installBinding(ctx)
	if err != nil {
		return err
	}
	program, err := b.compileC(ctx, "peers/wide_from_c.c")
	if err != nil {
		return err
	}
	caller, err := startPeer(ctx, b.scratch, b.threads, []string{program, filepath.Join(site, "kiln", "lib", "libkiln.so"), strconv.Itoa(b.threads)})
	if err != nil {
		return err
	}
	defer caller.stop()
	return compareWide(ctx, b, wideCaller{c: caller})
}

// offerToC gives the caller in C a case whose files are written, and returns its verdict.
func offerToC(caller *peer, c wideCase) (string, error) {
	list := func(v any) []string { return strings.Fields(strings.Trim(fmt.Sprint(v), "[]")) }
	words := []string{"case", c.op.Name, strconv.Itoa(len(c.inputs)), strconv.Itoa(len(c.attrs))}
	for _, x := range c.inputs {
		words = append(append(words, strconv.Itoa(int(x.DType)), strconv.Itoa(len(x.Shape))), list(x.Shape)...)
	}
	for name, value := range c.attrs {
		words = append(words, name+"="+strings.Join(list(value), ","))
	}
	if err := caller.cmd.Process.Signal(syscall.SIGCONT); err != nil {
		return "", err
	}
	if _, err := fmt.Fprintln(caller.in, strings.Join(words, " ")); err != nil {
		return "", err
	}
	return caller.reply()
}
