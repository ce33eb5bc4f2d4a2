package tfhe

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"

	features "golang.org/x/sys/cpu"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
)

// randomness is a secret from crypto/rand, which keys all the generators of one call.
type randomness [32]byte

// seed returns bytes that tell nothing of those for another purpose or index.
func (r randomness) seed(purpose string, index int) [32]byte {
	return sha256.Sum256(binary.BigEndian.AppendUint64(append(r[:], purpose...), uint64(index)))
}

func (r randomness) generator(purpose string, index int) *rand.Rand {
	return rand.New(rand.NewChaCha8(r.seed(purpose, index)))
}

// gaussian returns a rounded Gaussian, by Box and Muller's method. Go's NormFloat64
// has only 32 bits, and would leave a pattern in the low bits of a wide one.
func gaussian(r *rand.Rand, deviation float64) int64 {
	normal := math.Sqrt(-2*math.Log(1-r.Float64())) * math.Cos(2*math.Pi*r.Float64())
	return int64(math.Round(normal * deviation))
}

// noise takes the deviation as a fraction of the word's modulus.
func noise[W ntt.Word](r *rand.Rand, deviation float64) W {
	return W(gaussian(r, math.Ldexp(deviation, ntt.Width[W]())))
}

// streamOf returns one of the streams of a public seed, by AES in counter mode.
func streamOf(seed [32]byte, number int) cipher.Stream {
	block, _ := aes.NewCipher(seed[:]) // the size is right
	var counter [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[:], uint64(number))
	return cipher.NewCTR(block, counter[:])
}

func fill[W ntt.Word](words []W, stream cipher.Stream) {
	data := mem.Cast[byte](words)
	clear(data)
	if stream.XORKeyStream(data, data); features.IsBigEndian {
		_, _ = binary.Decode(data, binary.LittleEndian, words)
	}
}

// expand fills words from the start of a stream.
func expand[W ntt.Word](words []W, seed [32]byte, stream int) { fill(words, streamOf(seed, stream)) }

// expandResidues is expand for residues modulo [ntt.Modulus]. It takes the low 47 bits of
// each word, and draws those that are too large again, in order, from the rest of the stream.
func expandResidues(words []uint64, seed [32]byte, number int) {
	const low = 1<<47 - 1
	stream := streamOf(seed, number)
	fill(words, stream)
	for i := range words {
		for words[i]&low >= ntt.Modulus {
			fill(words[i:i+1], stream)
		}
		words[i] &= low
	}
}

// withMasks returns rows that each have a mask from its own stream, and then size words of bodies.
func withMasks[W ntt.Word](bodies []W, size, maskSize int, mask func(words []W, row int)) []W {
	count := len(bodies) / size
	words := make([]W, count*(maskSize+size))
	onAllCores(context.Background(), cores(), count, func(_, i int) {
		row := words[i*(maskSize+size):]
		mask(row[:maskSize], i)
		copy(row[maskSize:], bodies[i*size:][:size])
	})
	return words
}

// onAllCores is for keys and encryption, which have no session. Workers are numbered below threads.
// It skips the tasks that are left when ctx ends.
func onAllCores(ctx context.Context, threads, tasks int, body func(worker, task int)) {
	par.Reserve(threads)
	_ = par.For(ctx, threads, tasks, 1, func(worker, task, _ int) { body(worker, task) }) // callers check ctx
}

func cores() int { return runtime.GOMAXPROCS(0) }

// addRows is [ntt.AddRows] on the best instruction set.
func addRows[W ntt.Word](dst, rows, weights []W, stride int) {
	ntt.AddRows(cpu.Best(), dst, rows, weights, stride)
}
