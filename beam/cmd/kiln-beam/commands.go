package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	kilnbeam "github.com/kiln/kiln/beam"
	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

// command is a pipeline. Its flags function declares its flags, and returns what builds it.
type command struct {
	name, arguments, help string
	flags                 func(*flag.FlagSet, *job) builder
}

// builder checks what it can before the job starts, and adds the transforms.
type builder func(ctx context.Context, s beam.Scope, files beam.PCollection) (results, error)

var commands = []command{
	{"segment", "MODEL PATTERN...", "Class the points of a survey's LAS or LAZ files.", segmentFlags},
	{"ground", "PATTERN...", "Find the ground in a survey's LAS or LAZ files, with no model.", groundFlags},
	{"embed-text", "MODEL PATTERN...", "Give a vector to each line of text files, or each text of Parquet files.", embedTextFlags},
	{"embed", "PATTERN...", "Fit UMAP to a sample of .npy or Parquet files' rows, and place them all.", embedFlags},
	{"knn", "PATTERN...", "Find the nearest neighbours of each row of .npy or Parquet files.", knnFlags},
	{"msm", "PATTERN...", "Sum scalar times point over the rows of .npy files.", msmFlags},
	{"bls", "PATTERN...", "Verify files of BLS signatures, and list those that are invalid.", blsFlags},
}

func blockFlag(flags *flag.FlagSet, j *job) {
	flags.IntVar(&j.options.BlockRows, "block-rows", 0, "Rows in a block (default: 16 MiB of them, up to 131072, or 8192 signatures, or 4096 texts). It does not change the result.")
}

const metricHelp = "euclidean, cosine, manhattan, chebyshev, minkowski:P, correlation, hamming or jaccard."

func choiceFlag(flags *flag.FlagSet, name, help string, choices []string, set func(string)) {
	flags.Func(name, help, func(value string) error {
		if !slices.Contains(choices, value) {
			return errors.New("want one of " + strings.Join(choices, ", "))
		}
		set(value)
		return nil
	})
}

func cloudFlags(flags *flag.FlagSet, j *job, format string) {
	setFormat := func(format string) { j.options.Compress = format == "laz" }
	setFormat(format)
	choiceFlag(flags, "format", "That of the outputs: las or laz (default "+format+").", []string{"las", "laz"}, setFormat)
	choiceFlag(flags, "unit", "The unit of x, y and z: metre, foot or us-foot (default: what each file declares).",
		slices.Sorted(maps.Keys(survey.Units)), func(name string) { j.options.Unit = survey.Units[name] })
}

// rowFlags returns what writes some results for each row, under their names.
func rowFlags(flags *flag.FlagSet, j *job) func(beam.Scope, map[string]beam.PCollection) collections {
	blockFlag(flags, j)
	flags.StringVar(&j.options.Column, "column", "", "The column of Parquet files to read (default: the only one that could be).")
	flags.StringVar(&j.options.IDColumn, "id-column", "", "Their column of ids, which Parquet outputs repeat (default: id, if there is one).")
	format := ""
	choiceFlag(flags, "format", "That of the outputs: npy or parquet (default: parquet if an input's name ends so).", []string{"npy", "parquet"}, func(f string) { format = f })
	return func(s beam.Scope, columns map[string]beam.PCollection) (written collections) {
		isParquet := func(f kilnbeam.File) bool { return strings.HasSuffix(strings.ToLower(f.Path), ".parquet") }
		if format == "parquet" || format == "" && slices.ContainsFunc(j.files, isParquet) {
			return collections{kilnbeam.WriteTables(s, columns, j.dir, j.options)}
		}
		for _, name := range slices.Sorted(maps.Keys(columns)) {
			ending := ".npy"
			if len(columns) > 1 {
				ending = "." + name + ending
			}
			written = append(written, kilnbeam.WriteArrays(s, columns[name], j.dir, ending, j.options))
		}
		return written
	}
}

func groundFlags(flags *flag.FlagSet, j *job) builder {
	cloudFlags(flags, j, "laz")
	return func(_ context.Context, s beam.Scope, files beam.PCollection) (results, error) {
		written, found, problems := kilnbeam.Ground(s, files, j.dir, j.options)
		return results{written: collections{written}, problems: collections{problems}, facts: beam.ParDo(s, groundFacts, found)}, nil
	}
}

func embedTextFlags(flags *flag.FlagSet, j *job) builder {
	var t kilnbeam.TextOptions
	flags.StringVar(&t.Precision, "precision", "float32", "How the weights are held and multiplied: float32, bfloat16, int8 or int4.")
	flags.StringVar(&t.Prompt, "prompt", "", "One of the model's prompts, such as query.")
	write := rowFlags(flags, j)
	return func(ctx context.Context, s beam.Scope, files beam.PCollection) (r results, err error) {
		if t.Model, err = storage.Absolute(j.args[0]); err != nil {
			return r, err
		}
		if err := t.Check(ctx); err != nil {
			return r, err
		}
		vectors, cut, problems := kilnbeam.EmbedTexts(s, files, t, j.options)
		return results{write(s, map[string]beam.PCollection{"embedding": vectors}), collections{problems}, beam.ParDo(s, cutFacts, cut)}, nil
	}
}

func segmentFlags(flags *flag.FlagSet, j *job) builder {
	flags.IntVar(&j.options.TilePoints, "tile-points", segment.DefaultTilePoints, "About the most points in a tile. It does not change the result.")
	flags.BoolVar(&j.options.Reclassify, "reclassify", false, "Also class noise, and points whose class the model lacks; by default they keep it.")
	cloudFlags(flags, j, "las")
	return func(ctx context.Context, s beam.Scope, files beam.PCollection) (results, error) {
		model, err := checkedModel(ctx, s, j.args[0], func(local string) error {
			session, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
			if err != nil {
				return err
			}
			defer session.Close()
			m, err := segment.Load(session, local)
			if err == nil {
				_, err = m.With(segment.Reading{Unit: j.options.Unit})
			}
			return err
		})
		if err != nil {
			return results{}, err
		}
		labels, unread := kilnbeam.Segment(s, model, files, j.options)
		written, unwritten := kilnbeam.WriteLAS(s, labels, j.dir, j.options)
		return results{written: collections{written}, problems: collections{unread, unwritten}}, nil
	}
}

// checkedModel loads a model here first, so that a bad one starts no job.
func checkedModel(ctx context.Context, s beam.Scope, path string, load func(local string) error) (beam.PCollection, error) {
	path, err := storage.Absolute(path)
	if err == nil {
		err = storage.Seekable(ctx, path, load)
	}
	if err != nil {
		return beam.PCollection{}, fmt.Errorf("the model: %w", err)
	}
	return kilnbeam.ReadModel(s, path), nil
}

func embedFlags(flags *flag.FlagSet, j *job) builder {
	var fit kilnbeam.FitOptions
	fitFlags := flag.NewFlagSet("", flag.ContinueOnError)
	fitFlags.IntVar(&fit.SampleRows, "sample", kilnbeam.DefaultSampleRows, "Rows to fit.")
	fitFlags.Uint64Var(&fit.Seed, "seed", 0, "The seed of the sample and the fit.")
	fitFlags.IntVar(&fit.Neighbors, "neighbors", 15, "The size of a neighbourhood, with the row itself.")
	fitFlags.IntVar(&fit.Components, "components", 2, "The map's dimensions.")
	fitFlags.IntVar(&fit.Epochs, "epochs", 0, "Passes over the graph (default: by the sample's size).")
	fitFlags.StringVar(&fit.Metric, "metric", "euclidean", metricHelp)
	fitFlags.BoolVar(&fit.Standardize, "standardize", false, "Give each column a standard deviation of 1 first.")
	fitFlags.BoolVar(&fit.Parametric, "parametric", false, "Fit a network, whose model is small and does not hold the rows.")
	fit.MinDist = fitFlags.Float64("min-dist", 0.1, "How closely points may pack.")
	fitFlags.VisitAll(func(f *flag.Flag) { flags.Var(f.Value, f.Name, f.Usage) })
	fitted := flags.String("model", "", "Place the rows by this model, from kiln umap fit or an earlier job, and fit none.")
	write := rowFlags(flags, j)

	return func(ctx context.Context, s beam.Scope, files beam.PCollection) (r results, err error) {
		var model beam.PCollection
		columns := 0
		switch at := slices.IndexFunc(j.given, func(name string) bool { return fitFlags.Lookup(name) != nil }); {
		case *fitted != "" && at >= 0:
			return r, fmt.Errorf("--%s belongs to a fit, and --model has had its own", j.given[at])
		case *fitted != "":
			model, err = checkedModel(ctx, s, *fitted, func(local string) error {
				m, err := umap.Load(local)
				if err == nil {
					columns = m.Columns()
				}
				return err
			})
		case min(fit.SampleRows, fit.Neighbors, fit.Components) < 1:
			err = errors.New("--sample, --neighbors and --components must be 1 or more")
		default:
			err = fit.Check(ctx)
		}
		if err != nil {
			return r, err
		}
		if *fitted == "" {
			sampled, unsampled := kilnbeam.ReadArrays(s, files, columns, j.options)
			model, r.problems = kilnbeam.FitUMAP(s, sampled, fit, j.options), collections{unsampled}
			r.written = append(r.written, kilnbeam.WriteModel(s, model, storage.Join(j.dir, "model.safetensors")))
		}
		positions, unplaced := kilnbeam.TransformArrays(s, model, files, columns, j.options)
		r.written, r.problems = append(r.written, write(s, map[string]beam.PCollection{"position": positions})...), append(r.problems, unplaced)
		return r, nil
	}
}

func knnFlags(flags *flag.FlagSet, j *job) builder {
	var graph kilnbeam.NeighborsOptions
	flags.IntVar(&graph.K, "k", 0, "Neighbours for each row, not counting itself (required).")
	flags.StringVar(&graph.Metric, "metric", "euclidean", metricHelp)
	approximate := flags.Bool("approximate", false, "Search only within overlapping cells, and report the recall. An exact graph grows with the square of the rows.")
	flags.Float64Var(&graph.Recall, "recall", kilnbeam.DefaultRecall, "The share of the true neighbours that an approximate graph should have.")
	flags.IntVar(&graph.CellRows, "cell-rows", 0, "The mean of a cell's own rows (default: 2048 to 32768, or the root of all rows if that is more).")
	write := rowFlags(flags, j)
	return func(_ context.Context, s beam.Scope, files beam.PCollection) (r results, err error) {
		if err := graph.Check(); err != nil {
			return r, err
		}
		var indices, distances, recall, unused beam.PCollection
		switch {
		case *approximate:
			indices, distances, recall, unused = kilnbeam.ApproximateNeighbors(s, files, graph, j.options)
			r.facts, j.wantedRecall = beam.ParDo(s, recallFacts, recall), cmp.Or(graph.Recall, kilnbeam.DefaultRecall)
		case slices.Contains(j.given, "recall") || slices.Contains(j.given, "cell-rows"):
			return r, errors.New("--recall and --cell-rows belong to --approximate")
		default:
			blocks, unread := kilnbeam.ReadArrays(s, files, 0, j.options)
			indices, distances, unused = kilnbeam.Neighbors(s, blocks, graph, j.options)
			r.problems = collections{unread}
		}
		r.written, r.problems = write(s, map[string]beam.PCollection{"indices": indices, "distances": distances}), append(r.problems, unused)
		return r, nil
	}
}

func msmFlags(flags *flag.FlagSet, j *job) builder {
	group := flags.String("group", string(kilnbeam.BLS12381G1), "bls12-381-g1, bls12-381-g2, bn254-g1 or bn254-g2.")
	blockFlag(flags, j)
	return func(_ context.Context, s beam.Scope, files beam.PCollection) (results, error) {
		size, err := kilnbeam.Group(*group).TermSize()
		if err != nil {
			return results{}, err
		}
		blocks, unread := kilnbeam.ReadArrays(s, files, size, j.options)
		sum, unused := kilnbeam.MSM(s, blocks, kilnbeam.Group(*group), j.options)
		return results{problems: collections{unread, unused}, facts: beam.ParDo(s, sumFacts, sum)}, nil
	}
}

func blsFlags(flags *flag.FlagSet, j *job) builder {
	blockFlag(flags, j)
	return func(_ context.Context, s beam.Scope, files beam.PCollection) (results, error) {
		invalid, checked, problems := kilnbeam.VerifyBLS(s, files, j.options)
		listed := kilnbeam.WriteProblems(s, invalid, storage.Join(j.dir, "invalid.jsonl"), j.options)
		return results{written: collections{listed}, problems: collections{problems}, facts: beam.ParDo(s, verdictFacts, listed, beam.SideInput{Input: checked})}, nil
	}
}
