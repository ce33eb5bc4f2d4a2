// Command kiln runs kiln's ops and jobs on files, and checks and times them on
// this machine. docs/cli.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/kiln/kiln"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/atomicfile"
)

type commandLine struct {
	common
	Version kong.VersionFlag `help:"Print the version."`

	Demo     demoCommand     `cmd:"" help:"Run, time and check a workload from each domain."`
	Backends backendsCommand `cmd:"" help:"List the back ends, and why any is missing."`
	Ops      opsCommand      `cmd:"" help:"List the registered ops."`
	Run      runCommand      `cmd:"" help:"Run one op on .npy files."`
	Verify   verifyCommand   `cmd:"" help:"Check every op against its reference."`
	Bench    benchCommand    `cmd:"" help:"Time each op on this machine."`
	Tune     tuneCommand     `cmd:"" help:"Time this machine's GPU against its CPU, and keep the faster choices."`
	Kernels  kernelsCommand  `cmd:"" help:"Write every GPU kernel, one file each."`
	Cloud    cloudCommand    `cmd:"" help:"Work on point clouds."`
	KNN      knnCommand      `cmd:"" name:"knn" help:"Find the nearest neighbours of each row of a table."`
	UMAP     umapCommand     `cmd:"" name:"umap" help:"Make a map of a table's rows."`
	Cluster  clusterCommand  `cmd:"" help:"Find the clusters among a table's rows, by HDBSCAN."`
	ONNX     onnxCommand     `cmd:"" name:"onnx" help:"Inspect and run ONNX models."`
	Quantize quantizeCommand `cmd:"" help:"Quantise a language model or a safetensors file into a GGUF file."`
	textCommands
	cryptoCommands
	fheCommands
}

// The exit statuses besides 0.
const (
	exitCheckFailed = 1
	exitBadInput    = 2
)

// errCheckFailed ends a command that ran, and whose report says no.
var errCheckFailed = errors.New("a check failed")

func main() {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		received := <-interrupts
		atomicfile.Abort()
		number, _ := received.(syscall.Signal)
		os.Exit(128 + int(number))
	}()
	os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

func newParser(line *commandLine, stdout, stderr io.Writer, exit func(int)) *kong.Kong {
	return kong.Must(line,
		kong.Name("kiln"), kong.Description("Accelerated compute on CPU vector units, CUDA, Metal or WebGPU."),
		kong.Vars{"version": "kiln " + version(), "train_steps": fmt.Sprint(segment.DefaultSteps), "tile_points": fmt.Sprint(segment.DefaultTilePoints)}, kong.Writers(stdout, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.WithHyphenPrefixedParameters(true),
		kong.Exit(exit))
}

// run returns the exit status of a command line.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var line commandLine
	answered := false // by --help or --version
	command, err := newParser(&line, stdout, stderr, func(int) { answered = true }).Parse(args)
	if answered {
		return 0
	}
	if err != nil {
		help := "kiln"
		if usage, ok := errors.AsType[*kong.ParseError](err); ok && usage.Context.Selected() != nil {
			help = usage.Context.Selected().FullPath()
		}
		err = fmt.Errorf("%w (see %s --help)", err, help)
	} else {
		e := &environment{common: line.common, ctx: ctx, stdout: &checkedWriter{Writer: stdout}, stderr: stderr}
		err = command.Run(e)
		if closeErr := e.close(); err == nil {
			err = closeErr
		}
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "kiln:", strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "kiln: ", "")), " "))
	if errors.Is(err, errCheckFailed) {
		return exitCheckFailed
	}
	return exitBadInput
}

// version adds the module's own version, which names the commit, if that says more.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") && info.Main.Version != "v"+kiln.Version {
		return fmt.Sprintf("%s (%s)", kiln.Version, info.Main.Version)
	}
	return kiln.Version
}
