package kilnbeam_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/x/beamx"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/tensor"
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
	positions, problems := kilnbeam.TransformArrays(s, model, files, 0, o)
	indices, _, _ := kilnbeam.Neighbors(s, positions, kilnbeam.NeighborsOptions{K: 10}, o)

	kilnbeam.WriteArrays(s, indices, "gs://bucket/graph", ".npy", o)
	kilnbeam.WriteProblems(s, problems, "gs://bucket/graph/errors.jsonl", o)
	if err := beamx.Run(ctx, p); err != nil {
		log.Fatal(err)
	}
}

// The direct runner works in this process, which suits a test.
func ExampleNeighbors() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "rows")
	check(err)
	defer os.RemoveAll(dir) //nolint:errcheck // it is temporary
	check(npy.WriteFile(dir+"/a.npy", tensor.ArrayOf([]float32{0, 10}, 2, 1)))
	check(npy.WriteFile(dir+"/b.npy", tensor.ArrayOf([]float32{11, 2}, 2, 1)))

	beam.Init()
	ctx, o := context.Background(), kilnbeam.Options{}
	files, err := kilnbeam.Match(ctx, dir+"/*.npy")
	check(err)
	p, s := beam.NewPipelineWithRoot()
	blocks, _ := kilnbeam.ReadArrays(s, beam.CreateList(s, files), 0, o)
	indices, _, _ := kilnbeam.Neighbors(s, blocks, kilnbeam.NeighborsOptions{K: 1}, o)
	kilnbeam.WriteArrays(s, indices, dir+"/graph", ".npy", o)
	_, err = beam.Run(ctx, "direct", p)
	check(err)

	for _, f := range files {
		nearest, err := npy.ReadFile(dir + "/graph/" + f.Name + ".npy")
		check(err)
		fmt.Println(f.Name, tensor.Elements[int64](nearest))
	}
	// Output:
	// a [3 2]
	// b [1 0]
}
