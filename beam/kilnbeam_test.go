package kilnbeam

import (
	"bytes"
	"maps"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// The pipelines are tested through cmd/kiln-beam, which gives Prism a network of its own.

func TestASampleIsTheSameInAnyBlocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fit := FitOptions{SampleRows: rapid.IntRange(1, 200).Draw(t, "size"), Seed: rapid.Uint64().Draw(t, "seed")}
		total := rapid.Int64Range(0, 1<<62).Draw(t, "total")
		cut, whole := rapid.Int64Range(0, total).Draw(t, "cut"), fit.Sample(0, total, total)
		if parts := append(fit.Sample(0, cut, total), fit.Sample(cut, total, total)...); !slices.Equal(parts, whole) {
			t.Fatalf("got %v in parts, and %v whole", parts, whole)
		}
		if !slices.IsSorted(whole) || int64(len(slices.Compact(whole))) != min(total, int64(fit.SampleRows)) {
			t.Fatalf("got %v", whole)
		}
	})
}

func TestEveryRowIsAboutAsLikelyInASample(t *testing.T) {
	var drawn [12]int
	for seed := range uint64(4000) {
		for _, row := range (FitOptions{SampleRows: 3, Seed: seed}).Sample(0, 12, 12) {
			drawn[row]++
		}
	}
	if slices.Min(drawn[:]) < 1000-140 || slices.Max(drawn[:]) > 1000+140 { // five deviations
		t.Errorf("got %v, want about 1000 each", drawn)
	}
}

func TestMatchNamesFilesBelowTheirCommonDirectory(t *testing.T) {
	dir := filepath.ToSlash(t.TempDir())
	want := []File{{dir + "/day=1/rows.v2.npy", "day=1/rows.v2"}, {dir + "/day=2/rows.v2.npy", "day=2/rows.v2"}}
	for _, f := range want {
		if err := os.Mkdir(filepath.Dir(f.Path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(f.Path, nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	if got, err := Match(t.Context(), "day=2/rows.v2.npy", "*/*.npy"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

func TestEachGroupSums(t *testing.T) {
	for g, multiple := range map[Group]func(*big.Int) []byte{
		BLS12381G1: func(n *big.Int) []byte { return new(new(bls12381.G1Affine).ScalarMultiplicationBase(n).Bytes())[:] },
		BLS12381G2: func(n *big.Int) []byte { return new(new(bls12381.G2Affine).ScalarMultiplicationBase(n).Bytes())[:] },
		BN254G1:    func(n *big.Int) []byte { return new(new(bn254.G1Affine).ScalarMultiplicationBase(n).Bytes())[:] },
		BN254G2:    func(n *big.Int) []byte { return new(new(bn254.G2Affine).ScalarMultiplicationBase(n).Bytes())[:] },
	} {
		term := func(point, scalar int64) []byte {
			return append(multiple(big.NewInt(point)), big.NewInt(scalar).FillBytes(make([]byte, scalarSize))...)
		}
		bad := term(1, 1)
		bad[len(bad)-scalarSize] = 0xff
		var rejected []int
		got, err := Options{Backend: "cpu"}.sum(t.Context(), g, [][]byte{term(2, 300), bad, term(5, 7)}, func(i int, _ error) { rejected = append(rejected, i) })
		if size, _ := g.TermSize(); err != nil || size != len(bad) || !slices.Equal(got, multiple(big.NewInt(635))) || !slices.Equal(rejected, []int{1}) {
			t.Errorf("%s: got %x, %v, without the terms %v", g, got, err, rejected)
		}
	}
}

// No centroid can part duplicates, and a worker could not hold them all.
func TestACellOfDuplicatesIsSplit(t *testing.T) {
	const n, cells = 4000, 100
	values := make([]float32, n)
	for i := range n / 2 {
		values[2*i] = float32(i + 1)
	}
	s := must(Options{Backend: "cpu"}.session(t.Context()))
	defer s.Close()
	rows, p := must(knn.Dense(values, 1)), partition{Columns: 1, Slack: 1}
	if err := p.train(t.Context(), s, rows, cells); err != nil {
		t.Fatal(err)
	}
	nearest, loads := must(p.rank(t.Context(), s, rows, 1)), map[cellPart]int{}
	p.split(nearest, cells)
	for row, cell := range nearest.Cells {
		loads[p.partOf(cell, int64(row))]++
	}
	if most := slices.Max(slices.Collect(maps.Values(loads))); most > 9*n/cells {
		t.Errorf("got a part of %d rows, want at most about %d", most, 8*n/cells)
	}
}

func TestFieldsComeBackAsTheyWere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields, numbers := rapid.SliceOfN(rapid.SliceOf(rapid.Byte()), 1, 9).Draw(t, "fields"), rapid.SliceOf(rapid.Int64()).Draw(t, "numbers")
		if got := splitFields(joinFields(fields[0], fields[1:]...)); !slices.EqualFunc(got, fields, bytes.Equal) {
			t.Fatalf("got %v", got)
		}
		if got := fromVarints[int64](toVarints(numbers...)); !slices.Equal(got, numbers) {
			t.Fatalf("got %v", got)
		}
	})
}

// The lists of 131,072 narrow rows would be more than a runner carries.
func TestBlocksShrinkForLongLists(t *testing.T) {
	f, rows := numberRowsFn{Reading: reading{Results: maxK}}, int64(0)
	f.cut(header{Block: Block{FileRows: 1 << 17, DType: tensor.Float32, Columns: 2}}, func(p parcel) {
		s := decode[span](p.Data)
		if rows += s.End - s.Block.Start; s.BlockRows*maxK*4 > blockBytes {
			t.Fatalf("got blocks of %d rows", s.BlockRows)
		}
	})
	if rows != 1<<17 {
		t.Errorf("got %d rows", rows)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A job fails if a file passes its check and then cannot be read.
func TestADamagedTableIsRefusedOrReadWhole(t *testing.T) {
	type row struct {
		ID string    `parquet:"id"`
		V  []float32 `parquet:"v,list"`
	}
	var sound bytes.Buffer
	if err := parquet.Write(&sound, slices.Repeat([]row{{"a", []float32{1, 2}}, {"b", nil}}, 5), parquet.MaxRowsPerRowGroup(4)); err != nil {
		t.Fatal(err)
	}
	refused := 0
	for at := range sound.Len() - 8 { // the footer's length and the last mark are the library's to check
		data := bytes.Clone(sound.Bytes())
		data[at] ^= 1 << (at % 7)
		var h header
		if (reading{}).openParquet(bytes.NewReader(data), int64(len(data)), func(f rowFile) (err error) {
			if h, err = f.header(); err != nil {
				return err
			}
			rows := 0
			h.Block.Columns = max(h.Block.Columns, 1)
			if err := f.read(span{Block: h.Block, End: h.Block.FileRows, BlockRows: 3}, func(b Block) { rows += b.Rows() }); err != nil || rows != int(h.Block.FileRows) {
				t.Errorf("byte %d: got %d of %d rows: %v", at, rows, h.Block.FileRows, err)
			}
			return nil
		}) != nil {
			refused++
		}
	}
	if refused == 0 {
		t.Error("no damage was found")
	}
}
