// Bench times kiln side by side with the libraries that one would use instead.
//
//	go run -C bench . [dense|onnx|sparse|lidar|umap|search|crypto|prover|fhe|text|formats|python|wide|wide-c|wide-python]... [FLAG]...
//
//	--json         print a line for each result as it comes
//	--threads N    give each side so many threads
//	--case REGEXP  compare only the cases whose names match
//	--seed N       draw other shapes for the wide suites
//	--avx2         switch AVX-512 off on both sides
//	--serial       profile kiln in place of each comparison, for its serial share
//
// It installs the peers from conda-forge, through micromamba, into $KILN_CACHE
// (by default ~/.cache/kiln), and needs Linux on x86-64. The sparse and lidar suites
// read scans under $KILN_SHARED (by default ../shared beside the
// repository).
//
// Both sides get the same input, precision and number of threads. After a turn
// each to warm up they alternate, and a side's time is the median over the rounds
// of its fastest batch in each. The ratio is the fastest peer's time over kiln's.
// A case whose peer takes over 1.5 times its own best, in this run or an earlier one on
// this kind of machine, is measured again. After three tries it is marked unsteady.
//
// The exit status is 1 if results disagree, and 2 if a suite cannot run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"

	"github.com/kiln/kiln/tensor"
)

// repository is the root of the checkout, seen from this directory.
const repository = ".."

type suite struct {
	name string
	run  func(context.Context, *bench) error
}

// suites lists every suite, in the order in which they run by default.
var suites = []suite{
	{"dense", denseSuite},
	{"onnx", onnxSuite},
	{"sparse", sparseSuite},
	{"lidar", lidarSuite},
	{"umap", umapSuite},
	{"search", searchSuite},
	{"crypto", cryptoSuite},
	{"prover", proverSuite},
	{"fhe", fheSuite},
	{"text", textSuite},
	{"formats", formatsSuite},
	{"python", pythonSuite},
	{"wide", wideSuite},
	{"wide-c", wideCSuite},
	{"wide-python", widePythonSuite},
}

// bench is what a suite works with.
type bench struct {
	session  *tensor.Session // on the CPU
	threads  int
	seed     uint64 // of the wide suites
	schedule schedule
	scratch  string // the peers' working directory
	report   *report
	best     *bestTimes
	cases    *regexp.Regexp // nil for all
	serial   bool           // profile kiln in place of each comparison
}

// wants reports whether a case is among those asked for.
func (b *bench) wants(name string) bool { return b.cases == nil || b.cases.MatchString(name) }

type options struct {
	suites  []suite
	json    bool
	avx2    bool
	serial  bool
	threads int
	seed    uint64
	cases   *regexp.Regexp
}

var errDisagree = errors.New("kiln and a peer disagree")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	if len(os.Args) > 2 && os.Args[1] == launcherArgument {
		err = launch(ctx, os.Args[2:])
	} else {
		err = run(ctx, os.Args[1:], os.Stdout)
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "bench:", err)
	if errors.Is(err, errDisagree) {
		os.Exit(1)
	}
	os.Exit(2)
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parseOptions(args)
	if errors.Is(err, flag.ErrHelp) {
		_, err = fmt.Fprintf(out, "usage: go run -C bench . [SUITE]... [--json] [--avx2] [--serial] [--threads N] [--seed N] [--case REGEXP]\nsuites: %v\n", suiteNames())
		return err
	}
	if err == nil && o.avx2 {
		err = restartWithoutAVX512()
	}
	if err != nil {
		return err
	}
	session, err := tensor.NewSession(tensor.WithThreads(o.threads), tensor.RequireBackend(tensor.CPU))
	if err != nil {
		return err
	}
	defer session.Close()
	scratch, err := os.MkdirTemp("", "kiln-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	best, err := loadBestTimes()
	if err != nil {
		return err
	}
	r := &report{out: out, json: o.json}
	b := &bench{session: session, threads: o.threads, seed: o.seed, schedule: standardSchedule, scratch: scratch, report: r, best: best, cases: o.cases, serial: o.serial}
	for _, s := range o.suites {
		r.suite = s.name
		if err = s.run(ctx, b); err != nil {
			err = fmt.Errorf("%s: %w", s.name, err)
			break
		}
	}
	return errors.Join(err, r.finish(o.threads))
}

// parseOptions takes suites and flags in any order.
func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&o.json, "json", false, "")
	flags.BoolVar(&o.avx2, "avx2", false, "")
	flags.BoolVar(&o.serial, "serial", false, "")
	flags.IntVar(&o.threads, "threads", runtime.GOMAXPROCS(0), "")
	flags.Uint64Var(&o.seed, "seed", 1, "")
	flags.Func("case", "", func(text string) (err error) { o.cases, err = regexp.Compile(text); return err })
	for {
		if err := flags.Parse(args); err != nil {
			return o, err
		}
		if flags.NArg() == 0 {
			break
		}
		i := slices.Index(suiteNames(), flags.Arg(0))
		if i < 0 {
			return o, fmt.Errorf("got suite %q, want one of %v", flags.Arg(0), suiteNames())
		}
		o.suites, args = append(o.suites, suites[i]), flags.Args()[1:]
	}
	if cores := runtime.GOMAXPROCS(0); o.threads < 1 || o.threads > cores {
		return o, fmt.Errorf("got --threads %d, want 1 to %d", o.threads, cores)
	}
	if o.suites == nil {
		o.suites = suites
	}
	return o, nil
}

func suiteNames() []string {
	names := make([]string, len(suites))
	for i, s := range suites {
		names[i] = s.name
	}
	return names
}
