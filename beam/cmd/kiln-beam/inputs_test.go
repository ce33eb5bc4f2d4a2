//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

var (
	cpu        = sync.OnceValue(func() *tensor.Session { return must(tensor.NewSession(tensor.RequireBackend(tensor.CPU))) })
	background = context.Background()
)

func shardPath(dir string, i int, ending string) string {
	return filepath.Join(dir, fmt.Sprintf("part-%03d%s", i, ending))
}

func put(path string, data []byte) {
	check(os.MkdirAll(filepath.Dir(path), 0o777))
	check(os.WriteFile(path, data, 0o666))
}

// cuts returns the edges of shards of n rows. Of seven, one is empty and one has a single row.
func cuts(n, shards int) []int {
	if shards == 1 {
		return []int{0, n}
	}
	return []int{0, n / 9, n / 9, n/9 + 1, n / 3, n / 2, n - 3, n}
}

// putRows writes a .npy file between each two edges, and returns their pattern.
func putRows[T tensor.Element](dir string, values []T, columns int, edges []int) string {
	for i := range edges[1:] {
		check(npy.WriteFile(shardPath(dir, i, ".npy"), tensor.ArrayOf(values[edges[i]*columns:edges[i+1]*columns], edges[i+1]-edges[i], columns)))
	}
	return filepath.Join(dir, "*.npy")
}

// joined returns the elements of the .npy files that match a pattern.
func joined[T tensor.Element](pattern ...string) (all []T) {
	for _, path := range must(filepath.Glob(filepath.Join(pattern...))) {
		all = append(all, tensor.Elements[T](must(npy.ReadFile(path)))...)
	}
	return all
}

// embeddings returns rows in 50 clusters of 8 dimensions each, with a little noise.
func embeddings(seed uint64, n, columns int) []float32 {
	const clusters, dimensions = 50, 8
	fixed, r := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(2, seed))
	axes := make([]float32, clusters*(1+dimensions)*columns)
	for i := range axes {
		axes[i] = float32(fixed.NormFloat64())
	}
	values := make([]float32, n*columns)
	for row := range slices.Chunk(values, columns) {
		own := axes[r.IntN(clusters)*(1+dimensions)*columns:]
		for c := range row {
			row[c] = own[c] + 0.1*(r.Float32()-0.5)
		}
		for d := 1; d <= dimensions; d++ {
			weight := 0.3 * float32(r.NormFloat64())
			for c, v := range own[d*columns:][:columns] {
				row[c] += weight * v
			}
		}
	}
	return values
}

// terrain returns ground (2), and clutter above it in three bands, over a rectangle.
func terrain(seed uint64, n int, x, y, width, depth float64) *formats.Cloud {
	r, c := rand.New(rand.NewPCG(3, seed)), &formats.Cloud{Fields: []formats.Field{{Name: "intensity", Count: 1}}}
	for range n {
		px, py, label := x+width*r.Float64(), y+depth*r.Float64(), int32(2)
		z := 3*math.Sin(px/17) + 2*math.Cos(py/23)
		if r.IntN(4) == 0 {
			height := 6 * r.Float64()
			z, label = z+height, 3+int32(height/2)
		}
		c.XYZ, c.Labels, c.Fields[0].Values = append(c.XYZ, px, py, z), append(c.Labels, label), append(c.Fields[0].Values, float64(r.IntN(200)))
	}
	return c
}

func putCloud(path string, c *formats.Cloud) string {
	var file bytes.Buffer
	check(las.Write(&file, c))
	put(path, file.Bytes())
	return path
}

// putModel saves a network whose weights are all but random, and large. Its classes
// hang on small differences far away, so a halo that is too narrow shows.
func putModel(path string, widths ...int) *segment.Model {
	m, _, err := segment.Train(cpu(), []*formats.Cloud{terrain(0, 500, 0, 0, 20, 20)}, segment.Options{Voxel: 1, Steps: 1, Widths: widths, Features: []string{"intensity"}})
	check(err)
	for _, p := range nn.Parameters(m) {
		if p.Value.Rank() > 1 {
			p.Value = cpu().Scale(p.Value, 6)
		}
	}
	check(m.Save(path))
	return must(segment.Load(cpu(), path))
}

// segmentAlone returns the classes that one machine gives to some files joined together.
func segmentAlone(m *segment.Model, paths ...string) (labels []int32, r *segment.Result) {
	r = must(m.SegmentFiles(cpu(), []survey.Source{func(visit func(*formats.Cloud) error) error {
		for _, path := range paths {
			if err := las.Scan(path, visit); err != nil {
				return err
			}
		}
		return nil
	}}, segment.DefaultTilePoints, nil))
	defer r.Close()
	labels, _, err := r.Points(0)
	check(err)
	check(r.Files[0].Err)
	return labels, r
}

// relabelled returns each file with its part of some labels.
func relabelled(labels []int32, paths []string, visit func(path string, data []byte)) {
	done := 0
	for _, path := range paths {
		var file bytes.Buffer
		check(las.Relabel(&file, path, func(n int) ([]int32, error) {
			done += n
			return labels[done-n : done], nil
		}))
		visit(path, file.Bytes())
	}
}

const termSize = 48 + 32

// terms returns the rows of an MSM on BLS12-381's G1, and its points and scalars.
func terms(seed uint64, n int) (rows []byte, points []bls12381.G1Affine, scalars []fr.Element) {
	r := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
	var step, at bls12381.G1Jac
	step.ScalarMultiplicationBase(new(big.Int).SetUint64(r.Uint64()))
	at.ScalarMultiplicationBase(new(big.Int).SetUint64(r.Uint64()))
	walk, scalars := make([]bls12381.G1Jac, n), make([]fr.Element, n)
	for i := range walk {
		walk[i] = *at.AddAssign(&step)
	}
	points = bls12381.BatchJacobianToAffineG1(walk)
	for i := range points {
		var random [32]byte
		must(r.Read(random[:]))
		random[0] &= 0x3f
		scalars[i].SetBytes(random[:])
		rows = append(append(rows, new(points[i].Bytes())[:]...), random[:]...)
	}
	return rows, points, scalars
}

type signed struct{ key, message, signature []byte }

func (s signed) String() string {
	return fmt.Sprintf(`{"pubkey":"0x%x","message":"0x%x","signature":"0x%x"}`, s.key, s.message, s.signature)
}

// signatures returns valid entries, each with its own key and message.
func signatures(n int) (all []signed) {
	c := crypto.New(cpu())
	for i := range n {
		message := fmt.Appendf(nil, "%032d", i)
		key := must(crypto.BLSGenerateKey(message))
		all = append(all, signed{key.PublicKey().Bytes(), message, must(c.BLSSign(key, message))})
	}
	return all
}
