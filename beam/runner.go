package kilnbeam

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"
	"google.golang.org/grpc"

	"github.com/kiln/kiln/beam/internal/dataplane"
)

// A worker knows its runner only once it has its options, so the choice waits until it connects.
func init() {
	usual := grpcx.Dial
	grpcx.Dial = func(ctx context.Context, endpoint string, timeout time.Duration) (*grpc.ClientConn, error) {
		runner := strings.TrimSuffix(strings.ToLower(beam.PipelineOptions.Get("runner")), "runner")
		if slices.Contains([]string{"flink", "spark", "portable", "universal"}, runner) {
			return dataplane.Dial(endpoint, awaitTurn)
		}
		return usual(ctx, endpoint, timeout)
	}
}
