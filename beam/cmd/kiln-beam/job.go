package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/options/jobopts"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/x/beamx"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/beam/internal/storage"
)

// job is a command line.
type job struct {
	ownPrism bool // the runner is a Prism in this process
	command
	build         builder
	args, given   []string // given is the names of the flags that were set
	dir           string
	files         []kilnbeam.File
	wantedRecall  float64
	options       kilnbeam.Options
	json, verbose bool
}

func (j *job) declare(flags *flag.FlagSet) {
	flags.StringVar(&j.dir, "o", "", "The directory of the outputs (required).")
	flags.StringVar(&j.options.Backend, "backend", "", "cpu, cuda, metal or webgpu (default: each worker's best).")
	flags.IntVar(&j.options.Threads, "threads", 0, "A worker's CPU threads (default: all its cores).")
	flags.IntVar(&j.options.Concurrency, "concurrency", 0, "Blocks or tiles that a worker holds at a time (default: one for every four cores).")
	flags.BoolVar(&j.options.Lookup, "lookup", false, "Move blocks through side inputs, not GroupByKey (default: true on Prism).")
	flags.BoolVar(&j.json, "json", false, "Print one JSON value.")
	flags.BoolVar(&j.verbose, "verbose", false, "Print Beam's messages.")
	j.build = j.flags(flags, j)
}

// settle fills in the defaults that depend on the runner. This program is the worker.
func (j *job) settle() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	prism := slices.Contains([]string{"", "prism", "PrismRunner"}, *runners.Runner)
	if !slices.Contains(j.given, "lookup") {
		j.options.Lookup = prism
	}
	j.ownPrism = prism && *jobopts.Endpoint == ""
	if j.ownPrism && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25) // Prism runs in this process, and holds all that is shuffled
	}
	// Prism splits a slow bundle, and copies the side inputs for each half. That is waste if they must take turns.
	if prism && cmp.Or(j.options.Concurrency, runtime.GOMAXPROCS(0)/4) <= 1 {
		*jobopts.Experiments = strings.Join(append(jobopts.GetExperiments(), "prism_disable_sdf_split"), ",")
	}
	if prism && *jobopts.EnvironmentType == "" {
		*jobopts.EnvironmentType = "process"
	}
	switch {
	case strings.EqualFold(*jobopts.EnvironmentType, "process") && *jobopts.EnvironmentConfig == "":
		config, err := json.Marshal(map[string]string{"command": self})
		*jobopts.EnvironmentConfig = string(config)
		*jobopts.WorkerBinary = cmp.Or(*jobopts.WorkerBinary, os.DevNull) // the command is there already
		return err
	case *jobopts.WorkerBinary != "" || jobopts.IsLoopback():
	case runtime.GOOS == "linux" && runtime.GOARCH == "amd64":
		*jobopts.WorkerBinary = self
	default:
		return fmt.Errorf("give --worker_binary, a kiln-beam for the workers' system: this one is for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	return nil
}

// pipeline checks the command line against the files, and changes none.
func (j *job) pipeline(ctx context.Context) (*beam.Pipeline, error) {
	if err := j.settle(); err != nil {
		return nil, err
	}
	var err error
	if j.files, err = kilnbeam.Match(ctx, j.args[len(strings.Fields(j.arguments))-1:]...); err != nil {
		return nil, err
	}
	if j.dir, err = storage.Absolute(j.dir); err != nil {
		return nil, err
	}
	inside := storage.Join(resolved(j.dir), "")
	for _, f := range j.files {
		if strings.HasPrefix(resolved(f.Path), inside) {
			return nil, fmt.Errorf("-o: %s holds the input %s; want a directory of its own", j.dir, f.Path)
		}
	}
	p, s := beam.NewPipelineWithRoot()
	r, err := j.build(ctx, s, beam.CreateList(s, j.files))
	if err == nil {
		j.finish(s, r)
	}
	return p, err
}

// resolved follows the links in a path that is local and exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return filepath.ToSlash(target)
	}
	return path
}

// execute runs a pipeline, and gives up on it if a worker that this process started dies.
func (j *job) execute(ctx context.Context, p *beam.Pipeline) (beam.PipelineResult, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if j.ownPrism {
		if err := watchWorkers(ctx, lifelineGrace, func() { cancel(errWorkerDied) }); err != nil {
			return nil, err
		}
	}
	result, err := beamx.RunWithMetrics(ctx, p)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return result, err
}

func (j *job) run(ctx context.Context) (status int, err error) {
	beam.Init()
	if !j.verbose { // Prism logs an error whenever it ends a worker, and a job's failure is returned anyway
		slog.SetDefault(slog.New(slog.DiscardHandler))
	}
	start := time.Now()
	p, err := j.pipeline(ctx)
	if err != nil {
		return exitBadInput, err
	}
	reportPath := storage.Join(j.dir, reportName)
	if err := storage.Remove(ctx, reportPath); err != nil {
		return exitBadInput, fmt.Errorf("-o: %w", err)
	}
	result, err := j.execute(ctx, p)
	died := errors.Is(err, errWorkerDied) // the report shows whether that was after its last step
	if err != nil && !died {
		return exitFailed, err
	}
	if *jobopts.Async {
		fmt.Fprintf(os.Stderr, "the job is under way, and will write %s last\n", reportPath)
		return 0, nil
	}

	var r report
	data, err := storage.ReadAll(ctx, reportPath)
	if err == nil {
		r, err = parseReport(data)
	}
	if err != nil && died {
		return exitFailed, errWorkerDied
	} else if err != nil {
		return exitFailed, fmt.Errorf("the job ended without its report, so it did not finish: %w", err)
	}
	if !j.json {
		r.print(os.Stdout, j.dir)
	} else if err := json.NewEncoder(os.Stdout).Encode(printed{r, time.Since(start).Seconds(), shuffleBytes(result)}); err != nil {
		return exitFailed, err
	}
	if r.Recall != nil && *r.Recall < j.wantedRecall {
		fmt.Fprintf(os.Stderr, "kiln-beam: the recall is %.3f, below %v; larger cells (--cell-rows) raise it\n", *r.Recall, j.wantedRecall)
	}
	switch {
	case r.Errors > 0:
		return exitBadInput, fmt.Errorf("files or records left out: %d; see %s", r.Errors, storage.Join(j.dir, errorsName))
	case r.Invalid != nil && *r.Invalid > 0:
		return exitInvalid, fmt.Errorf("invalid signatures: %d; see %s", *r.Invalid, storage.Join(j.dir, r.Outputs[0].Path))
	}
	return 0, nil
}

// printed is what --json prints.
type printed struct {
	report
	Seconds      float64 `json:"seconds"`
	ShuffleBytes int64   `json:"shuffle_bytes"`
}

func shuffleBytes(result beam.PipelineResult) (sum int64) {
	if result == nil {
		return 0
	}
	for _, c := range result.Metrics().AllMetrics().Counters() {
		if c.Name() == kilnbeam.ShuffleCounter {
			sum += c.Result()
		}
	}
	return sum
}
