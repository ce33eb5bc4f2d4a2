package nn_test

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

func tagger(in *nn.Init) nn.Sequential {
	return nn.Sequential{nn.NewEmbedding(in, 5, 256), nn.NewLinear(in, 256, 40), nn.ReLU{}, nn.NewLinear(in, 40, 3)}
}

func tags(t *testing.T, s *tensor.Session, model nn.Layer) []float32 {
	return optest.Values[float32](t, s.Cast(model.Forward(s, tensor.FromSlice(s, []int64{4, 0, 2})), tensor.Float32))
}

func TestLoadWithoutInitializing(t *testing.T) {
	s, path := optest.Session(t), filepath.Join(t.TempDir(), "w.safetensors")
	saved := struct{ Body, Other nn.Sequential }{tagger(nn.NewInit(s, 1)), tagger(nn.NewInit(s, 2))}
	if err := nn.Save(path, &saved); err != nil {
		t.Fatal(err)
	}
	before := s.Stats().HostBytes
	model := tagger(nn.NoInit(s))
	if err := nn.Save(path, model); s.Stats().HostBytes != before || err == nil || !strings.Contains(err.Error(), "not been loaded") {
		t.Errorf("got %v, and %d more bytes", err, s.Stats().HostBytes-before)
	}
	if err := nn.LoadWith(s, path, model, nn.LoadOptions{Prefix: "body."}); err != nil || !slices.Equal(tags(t, s, model), tags(t, s, saved.Body)) {
		t.Errorf("with a prefix: got %v", err)
	}

	head := nn.NewLinear(nn.NewInit(s, 3), 40, 7)
	model[3] = head
	o := nn.LoadOptions{Rename: func(name string) string {
		_, rest, _ := strings.Cut(name, "other.")
		return rest
	}}
	if err := nn.LoadWith(s, path, model, o); !errors.Is(err, nn.ErrMismatch) {
		t.Errorf("another head: got %v", err)
	}
	o.Skip, saved.Other[3] = []string{"3"}, head
	if err := nn.LoadWith(s, path, model, o); err != nil || !slices.Equal(tags(t, s, model), tags(t, s, saved.Other)) {
		t.Errorf("skipping it: got %v", err)
	}
	o.Skip = []string{"3", "1.w"}
	if err := nn.LoadWith(s, path, model, o); !errors.Is(err, tensor.ErrArgument) {
		t.Errorf("skipping what is not there: got %v", err)
	}
}

func TestNoInitGivesEveryLayerItsShapes(t *testing.T) {
	s, path := optest.Session(t), filepath.Join(t.TempDir(), "w.safetensors")
	build := func(in *nn.Init) []any {
		return []any{nn.NewMultiheadAttention(in, 8, 2), nn.NewLSTM(in, 3, 4), nn.NewBatchNorm(in, 4), nn.NewLayerNorm(in, 4)}
	}
	if err := errors.Join(nn.Save(path, build(nn.NewInit(s, 1))), nn.Load(s, path, build(nn.NoInit(s)))); err != nil {
		t.Error(err)
	}
}

func TestCastAndQuantize(t *testing.T) {
	s, path := optest.Session(t), filepath.Join(t.TempDir(), "w.safetensors")
	want := tags(t, s, tagger(nn.NewInit(s, 1)))
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 0.02 }

	half := tagger(nn.NewInit(s, 1))
	if err := nn.Cast(s, half, tensor.BFloat16); err != nil || nn.Parameters(half)[2].Value.DType() != tensor.BFloat16 || !slices.EqualFunc(tags(t, s, half), want, near) {
		t.Errorf("bfloat16: got %v and %v, want %v", err, tags(t, s, half), want)
	}
	models := map[ml.Format]nn.Sequential{}
	for _, format := range []ml.Format{ml.Q8_0, ml.Q4_0, ml.Q4_K} {
		models[format] = tagger(nn.NewInit(s, 1))
		if err := nn.Quantize(s, models[format], format); err != nil {
			t.Fatal(err)
		}
	}
	var formats []ml.Format
	for _, p := range nn.Parameters(models[ml.Q8_0]) {
		formats = append(formats, p.Format)
	}
	if got := tags(t, s, models[ml.Q8_0]); !slices.Equal(formats, []ml.Format{ml.Q8_0, ml.Q8_0, "", "", ""}) || !slices.EqualFunc(got, want, near) {
		t.Errorf("Q8_0: got %q and %v, want %v", formats, got, want)
	}
	if err := models[ml.Q8_0].Forward(s, tensor.FromSlice(s, []int64{1 << 32})).Err(); !errors.Is(err, tensor.ErrArgument) {
		t.Errorf("an index beyond int32: got %v", err)
	}
	if err := errors.Join(nn.Save(path, models[ml.Q4_0]), nn.Load(s, path, models[ml.Q4_0])); err != nil {
		t.Error(err)
	}
	if err := nn.Load(s, path, models[ml.Q4_K]); !errors.Is(err, nn.ErrMismatch) { // whose rows have as many bytes
		t.Errorf("another format: got %v", err)
	}
}
