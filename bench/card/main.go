// Card is the program in the folder that scripts/gpu-bundle builds. It proves a
// GPU, tunes kiln for it and times it, and docs/cards.md is its manual.
//
//	run.sh check|tune|measure OUT [FLAG]...
//
//	--part REGEXP     run only the parts whose names match
//	--budget TIME     for the whole step (default 7m)
//	--parallel N      parts of check that run, or of measure that prepare, at a time
//	--python PROGRAM  the one that has PyTorch (default python3)
//	--rehearse        use small cases, to try the folder out where there is no GPU
//
// A step is a list of parts, and a part is a process: kiln, a driver's test, or
// this program with one of the commands in [children]. Only they load a driver.
//
// The exit status is 1 if a line of the report is not ok, and 2 for bad usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const usage = "usage: run.sh check|tune|measure OUT [--part REGEXP] [--budget TIME] [--parallel N] [--python PROGRAM] [--rehearse]"

// steps gives each step's parts, the most valuable first.
var steps = map[string]func(*machine) []part{"check": checkParts, "tune": tuneParts, "measure": measureParts}

// children are the commands that parts run. Each prints lines of JSON.
var children = map[string]func(args []string) error{"probe": probeChild, "encode": encodeChild, "job": jobChild}

var errNotOK = errors.New("the report has lines that are not ok")

type options struct {
	step, out string
	parts     *regexp.Regexp
	budget    time.Duration
	parallel  int
	python    string
	rehearse  bool
}

func main() {
	var err error
	if len(os.Args) > 1 && children[os.Args[1]] != nil {
		err = children[os.Args[1]](os.Args[2:])
	} else {
		// A closed terminal must not end the step, whose report is a file.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		err = run(ctx, os.Args[1:], os.Stdout)
		stop()
	}
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "card:", err)
	if errors.Is(err, errNotOK) {
		os.Exit(1)
	}
	os.Exit(2)
}

func run(ctx context.Context, args []string, terminal io.Writer) error {
	o, err := parseOptions(args)
	if errors.Is(err, flag.ErrHelp) {
		_, err = fmt.Fprintln(terminal, usage)
		return err
	}
	if err != nil {
		return err
	}
	r, err := newRunner(o, terminal)
	if err != nil {
		return err
	}
	// Unpacking and the last part's end take some of the budget.
	ctx, cancel := context.WithTimeoutCause(ctx, o.budget-min(o.budget/10, 2*killGrace), errBudget)
	defer cancel()
	r.runAll(ctx, steps[o.step](r.examine(ctx)))
	return r.finish()
}

func parseOptions(args []string) (o options, err error) {
	flags := flag.NewFlagSet("run.sh", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	parts := flags.String("part", "", "")
	flags.DurationVar(&o.budget, "budget", 7*time.Minute, "")
	flags.IntVar(&o.parallel, "parallel", min(max(runtime.NumCPU()/2, 2), 6), "")
	flags.StringVar(&o.python, "python", "python3", "")
	flags.BoolVar(&o.rehearse, "rehearse", false, "")
	var words []string
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		words = append(words, flags.Arg(0))
	}
	switch {
	case err != nil:
		return o, fmt.Errorf("%w\n%s", err, usage)
	case len(words) != 2 || steps[words[0]] == nil || words[1] == "":
		return o, fmt.Errorf("got %q, want a step and a folder\n%s", words, usage)
	case o.budget <= 0 || o.parallel < 1:
		return o, fmt.Errorf("got --budget %v and --parallel %d, want both above 0", o.budget, o.parallel)
	}
	o.step = words[0]
	if o.step == "tune" { // whose parts time things throughout
		o.parallel = 1
	}
	if o.parts, err = regexp.Compile(*parts); err != nil {
		return o, fmt.Errorf("--part: %w", err)
	}
	if strings.Contains(o.python, "/") { // since the peers run elsewhere
		if o.python, err = filepath.Abs(o.python); err != nil {
			return o, err
		}
	}
	o.out, err = filepath.Abs(words[1])
	return o, err
}

// carried returns the path of a file that is unpacked beside this program.
func carried(name string) string {
	self, _ := os.Executable() // without it the path is wrong, which its user reports
	return filepath.Join(filepath.Dir(self), name)
}
