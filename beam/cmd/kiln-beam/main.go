// Command kiln-beam runs kiln's large jobs on an Apache Beam runner. It is also
// their worker. docs/beam.md is its manual.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	_ "github.com/apache/beam/sdks/v2/go/pkg/beam/io/filesystem/s3" // beamx brings the others

	"github.com/kiln/kiln/internal/atomicfile"
)

// The exit statuses besides 0.
const (
	exitInvalid  = 1 // a signature is invalid
	exitBadInput = 2 // bad usage, or the job left some input out
	exitFailed   = 3 // the job did not finish
)

func main() {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		number, _ := (<-interrupts).(syscall.Signal)
		atomicfile.Abort()
		os.Exit(128 + int(number))
	}()
	status, err := run(context.Background(), os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "kiln-beam:", strings.ReplaceAll(err.Error(), "kiln: ", ""))
	}
	os.Exit(status)
}

func run(ctx context.Context, args []string) (status int, err error) {
	switch {
	case startedBy(args, "provision_endpoint") && !startedBy(args, "worker"):
		go endWithParent()
		if err := serveAsProcess(ctx, args); err != nil {
			return exitFailed, err
		}
		return 0, nil
	case startedBy(args, "worker"): // as in Beam's container
		go endWithParent()
		flag.Parse()
		beam.Init()
		return 0, nil
	}
	j, err := parse(args)
	if errors.Is(err, flag.ErrHelp) {
		return 0, nil
	} else if err != nil {
		return exitBadInput, fmt.Errorf("%w (see kiln-beam --help)", err)
	}
	return j.run(ctx)
}

// startedBy reports whether the arguments have no command, and have a flag that runners pass to workers.
func startedBy(args []string, name string) bool {
	for _, arg := range args {
		if given, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "="); given == name {
			return strings.HasPrefix(args[0], "-")
		}
	}
	return false
}
