package kilnbeam_test

import (
	"context"
	"log"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/x/beamx"

	kilnbeam "github.com/kiln/kiln/beam"
)

// This maps some embeddings, and then finds each row's neighbours on the map.
func Example() {
	beam.Init()
	ctx, o := context.Background(), kilnbeam.Options{}
	matched, err := kilnbeam.Match(ctx, "gs://bucket/rows/*.npy")
	if err != nil {
		log.Fatal(err)
	}
	p, s := beam.NewPipelineWithRoot()
	files := beam.CreateList(s, matched)

	sampled, _ := kilnbeam.ReadArrays(s, files, 0, o)
	model := kilnbeam.FitUMAP(s, sampled, kilnbeam.FitOptions{Components: 8, Metric: "cosine"}, o)
	blocks, unread := kilnbeam.ReadArrays(s, files, 0, o)
	positions, unplaced := kilnbeam.TransformUMAP(s, model, blocks, o)
	indices, _, _ := kilnbeam.Neighbors(s, positions, kilnbeam.NeighborsOptions{K: 10}, o)

	kilnbeam.WriteArrays(s, indices, "gs://bucket/graph", ".npy", o)
	kilnbeam.WriteProblems(s, beam.Flatten(s, unread, unplaced), "gs://bucket/graph/errors.jsonl", o)
	if err := beamx.Run(ctx, p); err != nil {
		log.Fatal(err)
	}
}
