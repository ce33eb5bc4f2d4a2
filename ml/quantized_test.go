package ml_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

var quantFormats = []ml.Format{ml.PerChannelInt8, ml.Q8_0, ml.Q4_0, ml.Q5_0, ml.Q4_K, ml.Q6_K}

// wantGGUFPackage compares with a file from testdata/quantize.py, bit for bit.
func wantGGUFPackage(t *testing.T, path string) {
	t.Helper()
	file, err := gguf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	values, err := file.Array("values")
	if err != nil {
		t.Fatal(err)
	}
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		m, host := ml.New(s), optest.Session(t)
		for _, f := range quantFormats {
			name := strings.ToUpper(string(f))
			want := ml.New(host).Quantize(host.FromArray(values), f)
			if f == ml.Q8_0 || f == ml.Q4_0 || f == ml.Q5_0 {
				want = m.LoadQuantized(file, name)
			}
			if got := m.Quantize(s.FromArray(values), f); !bytes.Equal(optest.Values[uint8](t, got.Blocks()), optest.Values[uint8](t, want.Blocks())) {
				t.Errorf("%s: the bytes differ", f)
			}
		}
	})
	wantDecoded(t, path, 21)
}

func TestFourBitFloatsMatchTheGGUFPackage(t *testing.T) { wantDecoded(t, "testdata/fp4.gguf", 2) }

// wantDecoded checks the values of at least so many types in such a file.
func wantDecoded(t *testing.T, path string, least int) {
	t.Helper()
	file, err := gguf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		m, types := ml.New(s), 0
		for _, name := range file.Names() {
			kind, isBlocks := strings.CutSuffix(name, ".blocks")
			if !isBlocks {
				continue
			}
			types++
			want := optest.Values[float32](t, m.LoadFloats(file, kind+".values"))
			if !slices.Equal(optest.Values[float32](t, m.LoadFloats(file, name)), want) {
				t.Errorf("%s: the loaded values differ", kind)
			}
			if kind[0] == 'Q' && !slices.Equal(optest.Values[float32](t, m.Dequantize(m.LoadQuantized(file, name))), want) {
				t.Errorf("%s: the dequantised values differ", kind)
			}
		}
		if types < least {
			t.Errorf("got %d types, want at least %d", types, least)
		}
	})
}

func TestQuantizedMatchesTheGGUFPackage(t *testing.T) { wantGGUFPackage(t, "testdata/quantize.gguf") }

func TestQuantizedMatchesTheGGUFPackageAtLength(t *testing.T) {
	path := filepath.Join(t.TempDir(), "quantize.gguf")
	testenv.Oracle(t, "testdata/quantize.py", path, "256")
	wantGGUFPackage(t, path)
}

// The limits are the figures in docs/tensors.md, and 1% for their rounding.
func TestQuantizationErrorOnNormalWeights(t *testing.T) {
	s, r, values := optest.Session(t), rand.New(rand.NewPCG(1, 2)), make([]float32, 16*4096)
	for i := range values {
		values[i] = float32(0.02 * r.NormFloat64())
	}
	for f, limit := range map[ml.Format]float64{ml.PerChannelInt8: 0.0089, ml.Q8_0: 0.0054, ml.Q6_K: 0.0168, ml.Q5_0: 0.0429, ml.Q4_K: 0.0715, ml.Q4_0: 0.0864} {
		var squares float64
		for i, v := range optest.Values[float32](t, ml.New(s).Dequantize(ml.New(s).Quantize(tensor.FromSlice(s, values, 16, 4096), f))) {
			squares += math.Pow(float64(v-values[i]), 2)
		}
		got := math.Sqrt(squares/float64(len(values))) / 0.02
		if t.Logf("%s: %.5f", f, got); !(got <= 1.01*limit) {
			t.Errorf("%s: got a relative error of %.5f, want about %v", f, got, limit)
		}
	}
}

// With whole activations whose groups all reach 127, rounding to int8 changes
// nothing, so every path must be within float32's rounding of the dense product.
// The shapes cross the edges of tiles and of tasks.
func TestQuantizedMatMulOnExactActivations(t *testing.T) {
	optest.EachTier(t, func(t *testing.T, s *tensor.Session) {
		r, m := rand.New(rand.NewPCG(1, 2)), ml.New(s)
		for _, f := range quantFormats {
			for _, shape := range [][3]int{{67, 3, 256}, {5, 35, 1<<14 + f.BlockLen()}} {
				rows, n, k := shape[0], shape[1], shape[2]
				x := make([]float32, rows*k)
				for i := range x {
					if x[i] = float32(r.IntN(255) - 127); i%k%32 == 0 {
						x[i] = -127
					}
				}
				w := m.Quantize(s.FromArray(tensor.RandomArray(r, tensor.Float32, n, k)), f)
				got, dense := optest.Values[float32](t, m.QuantizedMatMul(tensor.FromSlice(s, x, rows, k), w)), optest.Values[float32](t, m.Dequantize(w))
				for at, y := range got {
					var want, size float64
					for i, v := range x[at/n*k:][:k] {
						want, size = want+float64(v)*float64(dense[at%n*k+i]), size+3*math.Abs(float64(v))
					}
					if bound := math.Sqrt(float64(k)) * 0x1p-24 * size; !(math.Abs(float64(y)-want) <= bound) {
						t.Fatalf("%s %v: element %d: got %v, want %v ± %.3g", f, shape, at, y, want, bound)
					}
				}
			}
		}
	})
}

func TestQuantizedRowDoesNotDependOnOthers(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		r, m := rand.New(rand.NewPCG(1, 2)), ml.New(s)
		const rows, n, k = 9, 3, 512
		x := tensor.Elements[float32](tensor.RandomArray(r, tensor.Float32, rows, k))
		for _, f := range quantFormats {
			w := m.Quantize(s.FromArray(tensor.RandomArray(r, tensor.Float32, n, k)), f)
			together := optest.Values[float32](t, m.QuantizedMatMul(tensor.FromSlice(s, x, rows, k), w))
			for row := range rows {
				if alone := optest.Values[float32](t, m.QuantizedMatMul(tensor.FromSlice(s, x[row*k:][:k]), w)); !slices.Equal(alone, together[row*n:][:n]) {
					t.Errorf("%s: row %d is %v alone and %v with others", f, row, alone, together[row*n:][:n])
				}
			}
		}
	})
}

// Wrapped weights, of which nothing is remembered, take the kernels for any Q8_0.
func TestNarrowWeightsGiveTheSameBits(t *testing.T) {
	optest.EachTier(t, func(t *testing.T, s *tensor.Session) {
		const n, k = 35, 96
		r, m := rand.New(rand.NewPCG(1, 2)), ml.New(s)
		weights, x := make([]float32, n*k), make([]float32, 7*k)
		for i := range weights {
			weights[i] = []float32{1, -1, 0, 1e-9, float32(i % k / 95), float32(r.NormFloat64())}[min(i/k, 5)]
		}
		for i := range x { // the first rows make the largest sums
			x[i] = []float32{1, -1, float32(r.NormFloat64())}[min(i/k, 2)]
		}
		dense := tensor.FromSlice(s, weights, n, k)
		var squares float64
		for i, v := range optest.Values[float32](t, m.Dequantize(m.QuantizeNarrow(dense))) {
			squares += math.Pow(float64(v-weights[i]), 2)
		}
		if rms := math.Sqrt(squares / (n * k)); !(rms < 3*0.0054) {
			t.Errorf("got an error of %v", rms)
		}
		for _, w := range []*ml.Quantized{m.QuantizeNarrow(dense), m.Quantize(dense, ml.Q8_0)} {
			wrapped := ml.QuantizedFromBlocks(tensor.Wrap(s, optest.Values[uint8](t, w.Blocks()), w.Blocks().Shape()...), ml.Q8_0)
			for _, rows := range []int{7, 7, 7, 1} {
				input := tensor.FromSlice(s, x[:rows*k], rows, k)
				if !slices.Equal(optest.Values[float32](t, m.QuantizedMatMul(input, w)), optest.Values[float32](t, m.QuantizedMatMul(input, wrapped))) {
					t.Errorf("%d rows: the bits differ", rows)
				}
			}
		}
	})
}

func TestQuantizedErrorsNameTheCause(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		m, values := ml.New(s), make([]float32, 3*256)
		good := m.Quantize(tensor.FromSlice(s, values, 3, 256), ml.PerChannelInt8)
		values[300], values[600] = 1e10, float32(math.NaN())
		bad := tensor.FromSlice(s, values, 3, 256)
		_, notStored := good.GGUF()
		for want, err := range map[string]error{
			"row 1: the scale of a block overflows": m.QuantizedMatMul(bad, m.Quantize(bad, ml.Q4_K)).Err(),
			"row 2: got NaN or Inf":                 m.Quantize(bad, ml.PerChannelInt8).Err(),
			"element 1 is 3":                        m.QuantizedRows(good, tensor.FromSlice(s, []int32{0, 3, -1})).Err(),
			"blocks of 34":                          ml.QuantizedFromBlocks(good.Blocks(), ml.Q8_0).Err(),
			"no type for the format int8":           notStored,
			"Narrow: w: got NaN":                    m.QuantizeNarrow(s.Slice(bad, 0, 2, 3)).Err(),
			"got no file":                           m.Dequantize(m.LoadQuantized(nil, "w")).Err(),
			"dequantize: w":                         m.Dequantize(nil).Err(),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func ExampleML_Quantize() {
	s := tensor.DefaultSession().Scope()
	defer s.Close()
	m := ml.New(s)
	w := m.Quantize(s.Full([]int{3, 64}, tensor.Float32, 0.5), ml.Q4_0)
	y, err := m.QuantizedMatMul(s.Ones([]int{64}, tensor.Float32), w).Float32s()
	fmt.Printf("%v in %d bytes: %.1f %v\n", w.Shape(), w.Blocks().Len(), y, err)
	// Output: [3 64] in 108 bytes: [32.0 32.0 32.0] <nil>
}
