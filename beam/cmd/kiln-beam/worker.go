package main

import (
	"context"
	"flag"
	"os"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/container/tools"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/harness"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/util/hooks"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"

	"github.com/kiln/kiln/internal/atomicfile"
)

// endWithParent ends a worker whose task manager has died. Beam's harness may wait for it for ever, with all its memory.
func endWithParent() {
	for parent := os.Getppid(); os.Getppid() == parent; {
		time.Sleep(time.Second)
	}
	atomicfile.Abort()
	os.Exit(exitFailed)
}

// serveAsProcess is the worker of a PROCESS environment. It does what the boot
// program of Beam's container would: ask the runner for its services, and start
// Beam's harness on them.
func serveAsProcess(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("worker", flag.ContinueOnError)
	id, provision := flags.String("id", "", ""), flags.String("provision_endpoint", "", "")
	for _, provided := range []string{"logging_endpoint", "artifact_endpoint", "control_endpoint", "semi_persist_dir"} {
		flags.String(provided, "", "")
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := holdLifeline(); err != nil {
		return err
	}
	ctx = grpcx.WriteWorkerID(ctx, strings.Trim(*id, "'")) // Prism quotes it as if for a shell
	info, err := tools.ProvisionInfo(ctx, *provision)
	if err != nil {
		return err
	}
	runner, _ := tools.ParseOptionsFromProto(info.GetPipelineOptions(), "go_options").GetString("runner") // by default there is none
	beam.PipelineOptions.Set("runner", runner)
	hooks.SerializeHooksToOptions() // there are none, and the harness warns unless it is told
	beam.Init()
	return harness.MainWithOptions(ctx, info.GetLoggingEndpoint().GetUrl(), info.GetControlEndpoint().GetUrl(), harness.Options{
		StatusEndpoint: info.GetStatusEndpoint().GetUrl(), RunnerCapabilities: info.GetRunnerCapabilities(),
	})
}
