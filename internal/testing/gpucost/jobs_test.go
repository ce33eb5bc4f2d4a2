package gpucost_test

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/fhe"
	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

// A job prepares its inputs, and returns the work, which may be run many times.
type job func(t *testing.T, s *tensor.Session) (work func() error)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error { return err }

func random(dtype tensor.DType, shape ...int) tensor.Array {
	return tensor.RandomArray(rand.New(rand.NewPCG(1, uint64(shape[0]))), dtype, shape...)
}

func matmul(dtype tensor.DType, m, n, k int, transposeB bool) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		a, b := s.FromArray(random(dtype, m, k)), s.FromArray(random(dtype, k, n))
		if transposeB {
			b = s.FromArray(random(dtype, n, k))
		}
		return func() error { return s.MatMulWith(a, b, tensor.MatMulOptions{TransposeB: transposeB}).Err() }
	}
}

func attention(dtype tensor.DType, queries, keys int) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		q, kv := s.FromArray(random(dtype, 1, 1, queries, 64)), s.FromArray(random(dtype, 1, 1, keys, 64))
		return func() error { return ml.New(s).Attention(q, kv, kv, ml.AttentionOptions{Causal: true}).Err() }
	}
}

func trainingStep(compiled bool) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		init := nn.NewInit(s, 1)
		model := nn.Sequential{nn.NewLinear(init, 16, 16), nn.ReLU{}, nn.NewLinear(init, 16, 16), nn.ReLU{}, nn.NewLinear(init, 16, 2)}
		x, target := s.FromArray(random(tensor.Float32, 32, 16)), s.FromArray(random(tensor.Float32, 32, 2))
		optimizer := nn.NewAdamW(s, model, nn.AdamWOptions{})
		if !compiled {
			return func() error {
				return failure(optimizer.Minimize(s, func(s *tensor.Session) *tensor.Tensor { return nn.MSE(s, model.Forward(s, x), target) }))
			}
		}
		step := optimizer.Compile(s, func(s *tensor.Session, in []*tensor.Tensor) *tensor.Tensor {
			return nn.MSE(s, model.Forward(s, in[0]), in[1])
		})
		for range 3 { // traces, and a recording
			must(step(s, x, target))
		}
		return func() error { return failure(step(s, x, target)) }
	}
}

// surface returns the sites of a bumpy square, in no order.
func surface(side int) tensor.Array {
	var coords []int32
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(side * side) {
		x, y := int32(i/side), int32(i%side)
		coords = append(coords, 0, x, y, x*y/16%2)
	}
	return tensor.ArrayOf(coords, side*side, 4)
}

func convolution(dtype tensor.DType, channels int) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		x := sparse.New(s, s.FromArray(surface(16)), s.FromArray(random(dtype, 256, channels)))
		layer := sparse.NewConv3d(nn.NewInit(s, 1), channels, channels, sparse.Window{Size: sparse.Cube(3)})
		return func() error { return layer.Forward(x).Features().Err() }
	}
}

// inference is that of a U-Net of three levels. With fresh, each run has new sites.
func inference(fresh bool) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		model, features := sparse.NewUNet(nn.NewInit(s, 1), 4, 2, 4, 4, 4), s.FromArray(random(tensor.Float32, 64, 4))
		nn.Eval(model)
		var x *sparse.Tensor
		return func() error {
			if fresh || x == nil {
				x = sparse.New(s, s.FromArray(surface(8)), features)
			}
			return model.Forward(x).Features().Err()
		}
	}
}

func matrixOf(n, columns int) *knn.Matrix {
	return must(knn.Dense(tensor.Elements[float32](random(tensor.Float32, n, columns)), columns))
}

func nearest(queries, n, columns int) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		x, y := s.FromArray(random(tensor.Float32, queries, columns)), s.FromArray(random(tensor.Float32, n, columns))
		return func() error {
			indices, _ := knn.Nearest(s, y, x, 15, knn.Euclidean)
			return indices.Err()
		}
	}
}

func neighborGraph(t *testing.T, s *tensor.Session) func() error {
	rows := matrixOf(300, 4)
	return func() error { return failure(knn.Graph(t.Context(), rows, 5, knn.Exact(), knn.WithSession(s))) }
}

func fit(epochs int) job {
	return func(t *testing.T, s *tensor.Session) func() error {
		rows := matrixOf(100, 4)
		return func() error {
			return failure(umap.FitTransform(t.Context(), rows, umap.WithNeighbors(5), umap.WithEpochs(epochs), umap.WithSession(s)))
		}
	}
}

// msm is on prepared points of G1, with scalars of so many 64-bit words.
func msm(n, words int) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		g, r := crypto.New(s).BLS12381G1(), rand.New(rand.NewPCG(1, 2))
		points, scalars := make([]bls12381.G1Affine, n), make([]fr.Element, n)
		for i := range points {
			k := new(big.Int)
			for range words {
				k.Lsh(k, 64).Add(k, new(big.Int).SetUint64(r.Uint64()))
			}
			points[i].ScalarMultiplicationBase(big.NewInt(int64(i + 1)))
			scalars[i].SetBigInt(k)
		}
		bases := must(g.Prepare(points))
		return func() error { return failure(g.PreparedMSM(bases, scalars)) }
	}
}

// quotient is a chain of transforms and products, as in a prover.
func quotient(n int) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		v, coset := crypto.New(s).BN254Fr().Vector(make([]bnfr.Element, n)), crypto.FFTOptions{Coset: true, BitReversed: true}
		return func() error { return v.InverseFFT(crypto.FFTOptions{}).FFT(coset).Mul(v).InverseFFT(coset).Err() }
	}
}

func signatureBatch(_ *testing.T, s *tensor.Session) func() error {
	host := must(tensor.NewSession(tensor.RequireBackend(tensor.CPU)))
	defer host.Close()
	var signatures, messages, keys [][]byte
	for i := range 2 {
		message := fmt.Appendf(nil, "%032d", i)
		key := must(crypto.BLSGenerateKey(message))
		signatures, messages, keys = append(signatures, must(crypto.New(host).BLSSign(key, message))), append(messages, message), append(keys, key.PublicKey().Bytes())
	}
	return func() error { return crypto.New(s).BLSVerifyBatch(signatures, messages, keys) }
}

func ntt(n int, inverse bool) job {
	return func(_ *testing.T, s *tensor.Session) func() error {
		primes, x := must(fhe.Primes(n, 50, 1)), s.Ones([]int{1, n}, tensor.Uint64)
		if inverse {
			return func() error { return fhe.New(s).InverseNTT(x, primes...).Err() }
		}
		return func() error { return fhe.New(s).NTT(x, primes...).Err() }
	}
}

func ckksProduct(_ *testing.T, s *tensor.Session) func() error {
	_, keys, err := ckks.GenerateKeys(context.Background(), must(ckks.Depth3.Parameters()))
	e := must(ckks.NewEvaluator(s, must(keys, err)))
	x := must(e.Encrypt([]float64{1, 2}))
	return func() error { return failure(e.Mul(x, x)) }
}

// rotation is two steps of a bootstrap of [tfhe.IntegersV1].
func rotation(_ *testing.T, s *tensor.Session) func() error {
	base := tensor.Attrs{"base_bits": 23}
	key := s.Apply(must(tensor.Lookup("fhe.prepare_bootstrap_key")), base, s.Ones([]int{2, 2, 2, 2048}, tensor.Uint64))
	x, table := s.FromArray(tensor.ArrayOf([]uint64{0x1234 << 48, 0xabcd << 48, 0}, 1, 3)), s.Ones([]int{1, 2048}, tensor.Uint64)
	return func() error { return s.Apply(must(tensor.Lookup("fhe.blind_rotate")), base, x, table, key).Err() }
}

func gates(_ *testing.T, s *tensor.Session) func() error {
	secret := must(tfhe.GenerateKey(tfhe.Gates))
	e, x := must(tfhe.NewEvaluator(s, must(secret.EvaluationKey(context.Background())))), must(secret.EncryptBits(make([]bool, 64)...))
	return func() error { return failure(e.NAND(x, x)) }
}
