package umap_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

func TestTrainingStops(t *testing.T) {
	rows := blobRows(1, 60, 3)
	until := func(s umap.Stopping, options ...umap.Option) *umap.Model {
		return fit(t, rows, append(options, umap.Parametric(8), umap.WithEpochs(1<<20), umap.WithStopping(s))...)
	}
	brisk := umap.WithLearningRate(1e3) // the rate rises over a twentieth of the epochs
	losses := until(umap.Stopping{Loss: 0.2}, brisk).Losses()
	if last := len(losses) - 1; losses[last] > 0.2 || slices.Min(losses[:last]) <= 0.2 {
		t.Errorf("got the losses %v, want them to end at the first below 0.2", losses)
	}
	if losses := until(umap.Stopping{Patience: 3}, umap.WithLearningRate(1e-9)).Losses(); len(losses) != 4 {
		t.Errorf("got %d epochs of a network that learns nothing, want the first and 3 more", len(losses))
	}
	if m := until(umap.Stopping{Timeout: time.Millisecond}, umap.WithDecoder(4)); !strings.Contains(strings.Join(m.Warnings(), ""), "timeout") {
		t.Errorf("got the warnings %q", m.Warnings())
	}
}

func TestTheCallersOwnEncoder(t *testing.T) {
	s, path := optest.Session(t), filepath.Join(t.TempDir(), "model.gguf")
	encoder := func(seed uint64, width, out int) nn.Layer {
		init := nn.NewInit(s, seed)
		return nn.Sequential{nn.NewLinear(init, 6, width), nn.NewBatchNorm(init, width), nn.Func((*tensor.Session).Tanh), nn.NewDropout(init, 0.05), nn.NewLinear(init, width, out)}
	}
	values, labels := blobs(1, 90, 3)
	rows := must(knn.Dense(values, 6))
	m := fit(t, rows, umap.WithSession(s), umap.WithEncoder(encoder(1, 16, 2)), umap.WithEpochs(6))
	if losses := m.Losses(); accuracy(t, m, labels, 5) < 0.99 || losses[5] > 0.9*losses[0] {
		t.Errorf("got the accuracy %v and the losses %v", accuracy(t, m, labels, 5), losses)
	}
	must(0, m.Save(path))
	loaded := must(umap.LoadWithEncoder(s, path, encoder(2, 16, 2)))
	if !slices.Equal(must(loaded.Transform(t.Context(), rows)), m.Embedding()) {
		t.Error("the loaded model differs")
	}
	if next := must(loaded.Continue(t.Context(), rows, umap.WithEpochs(1))); len(next.Losses()) != 7 {
		t.Errorf("got the losses %v", next.Losses())
	}
	for want, err := range map[string]error{
		"LoadWithEncoder": second(umap.Load(path)),
		"0.weight":        second(umap.LoadWithEncoder(s, path, encoder(2, 8, 2))),
		"shape [1 2]":     second(umap.Fit(t.Context(), rows, umap.WithSession(s), umap.WithEncoder(encoder(2, 8, 3)))),
	} {
		if !errors.Is(err, umap.ErrFormat) && !errors.Is(err, tensor.ErrShape) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
