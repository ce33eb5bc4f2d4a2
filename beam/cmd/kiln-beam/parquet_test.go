//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

// pyarrow writes the inputs, and checks the outputs against NumPy's search.
func TestParquet(t *testing.T) {
	dir := t.TempDir()
	testenv.Python(t, "testdata/tables.py", "write", dir)
	l := finished(t, exitBadInput, "knn", filepath.Join(dir, "rows", "*.parquet"), "-k=3", "--block-rows=50")
	l.wantErrors(t, "b.parquet:4: got a list of 0 numbers, want 8", "b.parquet:5: got a list of 7 numbers", "b.parquet:6: column 1 is NaN", `b.parquet:7: column 0 is \+Inf`,
		"cut.parquet:-1: the Parquet file is damaged", "map.parquet:-1: it has no column of lists", "numbered.parquet:-1: got int64 ids, and most files have string ids",
		"torn.parquet:-1: the Parquet file is damaged", `two.parquet:-1: the columns \["u" "v"\] all hold lists`, `words.parquet:-1: it has no column of lists`)
	testenv.Python(t, "testdata/tables.py", "graph", l.dir)
	if !full || onFlink {
		return
	}
	for _, path := range must(filepath.Glob(filepath.Join(dir, "ids", "*"))) {
		l := finished(t, 0, "embed", path, "--id-column=key", "--column=v", "--epochs=2")
		testenv.Python(t, "testdata/tables.py", "ids", path, filepath.Join(l.dir, filepath.Base(path)))
	}
}

// putEncoder saves a BERT of one layer with random weights, and loads it.
func putEncoder(dir string, width int) *text.Embedder {
	const words, positions = 5, 32
	put(filepath.Join(dir, "tokenizer.json"), append([]byte(`{"post_processor": {"type": "BertProcessing", "cls": ["!", 4], "sep": ["!", 4]},`),
		must(os.ReadFile("../../../text/testdata/tiny/tokenizer.json"))[1:]...))
	put(filepath.Join(dir, "config.json"), fmt.Appendf(nil, `{"model_type": "bert", "vocab_size": %d, "hidden_size": %d, "intermediate_size": %d, "hidden_act": "gelu",
		"num_attention_heads": 2, "num_hidden_layers": 1, "max_position_embeddings": %d, "type_vocab_size": 1}`, words, width, 4*width, positions))
	put(filepath.Join(dir, "modules.json"), []byte(`[{"path": "pool", "type": "models.Pooling"}]`))
	put(filepath.Join(dir, "pool", "config.json"), []byte(`{"pooling_mode": "max"}`))
	weights := map[string]tensor.Array{}
	add := func(name string, shape ...int) {
		values := make([]float32, tensor.Spec{DType: tensor.Float32, Shape: shape}.Len())
		for i := range values {
			values[i] = float32(math.Sin(float64(i*i+len(weights)))) / 4
		}
		weights[name] = tensor.ArrayOf(values, shape...)
	}
	add("embeddings.word_embeddings.weight", words, width)
	add("embeddings.position_embeddings.weight", positions, width)
	add("embeddings.token_type_embeddings.weight", 1, width)
	layer := func(name string, shape ...int) {
		add(name+".weight", shape...)
		add(name+".bias", shape[0])
	}
	const at = "encoder.layer.0."
	for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
		layer(at+"attention."+name, width, width)
	}
	for _, name := range []string{"embeddings.", at + "attention.output.", at + "output."} {
		layer(name+"LayerNorm", width)
	}
	layer(at+"intermediate.dense", 4*width, width)
	layer(at+"output.dense", width, 4*width)
	check(safetensors.WriteFile(filepath.Join(dir, "model.safetensors"), weights, nil))
	return must(text.LoadEmbedder(background, cpu(), dir, text.Options{}))
}

// sentences returns different texts of 1 to 40 words.
func sentences(n int) (all []string) {
	for i := range n {
		var words []string
		for j := range 1 + i%40 {
			words = append(words, []string{"hot", "kiln", "!", "é"}[(i/(j+1)+j)%4])
		}
		all = append(all, strings.Join(words, " "))
	}
	return all
}

type textRow struct {
	ID   int64   `parquet:"id"`
	Body *string `parquet:"body"`
}

type vectorRow struct {
	ID        *int64    `parquet:"id"`
	Embedding []float32 `parquet:"embedding,list"`
}

// putTexts writes a table whose last text is null, in several row groups.
func putTexts(path string, texts []string) {
	var rows []textRow
	for i := range texts {
		rows = append(rows, textRow{1<<60 + int64(i), &texts[i]})
	}
	check(parquet.WriteFile(path, append(rows, textRow{ID: -1}), parquet.MaxRowsPerRowGroup(9)))
}

func TestEmbedText(t *testing.T) {
	const width = 16
	dir, model, texts := t.TempDir(), t.TempDir(), sentences(60)
	texts[3] = ""
	want, cut, err := putEncoder(model, width).Embed(t.Context(), texts, text.EmbedOptions{})
	check(err)
	absent := slices.Repeat([]float32{float32(math.NaN())}, width)

	put(filepath.Join(dir, "a.txt"), []byte("\ufeff"+strings.Join(texts[:20], "\r\n")+"\r\nLatin-1: \xe9\n"))
	put(filepath.Join(dir, "b.txt"), []byte(strings.Join(texts[20:], "\r")))
	put(filepath.Join(dir, "empty.txt"), nil)
	l := finished(t, exitBadInput, "embed-text", model, filepath.Join(dir, "*.txt"), "--block-rows=7")
	l.wantErrors(t, "a.txt:20: it is not text in UTF-8", "empty.txt:-1: the file is empty")
	if !sameBits(joined[float32](l.dir, "*.npy"), slices.Concat(want[:20*width], absent, want[20*width:])) || int(*l.Cut) != cut || cut == 0 {
		t.Errorf("the vectors differ from one machine's, or %d texts were cut and not %d", *l.Cut, cut)
	}
	if !full || onFlink { // where TestObjectStore has a table
		return
	}

	putTexts(filepath.Join(dir, "c.parquet"), texts)
	l = finished(t, exitBadInput, "embed-text", model, filepath.Join(dir, "c.parquet"), "--block-rows=20")
	l.wantErrors(t, "c.parquet:60: the text is null")
	var got []float32
	for i, row := range must(parquet.ReadFile[vectorRow](filepath.Join(l.dir, "c.parquet"))) {
		if got = append(got, row.Embedding...); i < len(texts) && *row.ID != 1<<60+int64(i) {
			t.Errorf("row %d has the id %d", i, *row.ID)
		}
	}
	if !sameBits(got, append(want, absent...)) {
		t.Error("the table's vectors differ from one machine's")
	}
}
