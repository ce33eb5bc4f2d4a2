package tensor_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

type tensors = []*tensor.Tensor

// single is the body of a function with one result.
func single(f func(s *tensor.Session, in tensors) *tensor.Tensor) tensor.Body {
	return func(s *tensor.Session, in tensors) (tensors, error) { return tensors{f(s, in)}, nil }
}

func call(t *testing.T, s *tensor.Session, f *tensor.Function, inputs ...*tensor.Tensor) tensors {
	t.Helper()
	results, err := f.Call(s, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func floats(s *tensor.Session, values ...float32) *tensor.Tensor { return tensor.FromSlice(s, values) }

func increment(t *testing.T, s *tensor.Session, x *tensor.Tensor) {
	t.Helper()
	if _, err := s.Run(incrementOp, nil, x); err != nil {
		t.Fatal(err)
	}
}

func wantCalls(t *testing.T, f *tensor.Function, traces, replays int64) {
	t.Helper()
	if got := f.Stats(); got.Traces != traces || got.Replays != replays {
		t.Errorf("got %+v, want %d traces and %d replays", got, traces, replays)
	}
}

// randomBody is a seeded program on matrices of [rows, cols] and what broadcasts to them.
func randomBody(seed uint64, rows, cols int, weight, bias *tensor.Tensor) tensor.Body {
	return func(s *tensor.Session, in tensors) (results tensors, err error) {
		r, dtype := rand.New(rand.NewPCG(seed, 1)), weight.DType()
		whole, small := tensors{in[0], in[1]}, tensors{bias, in[2], s.Full(nil, dtype, 0.5), s.Scale(bias, 2)}
		for range 5 + r.IntN(25) {
			a, b := whole[max(0, len(whole)-1-r.IntN(3))], whole[r.IntN(len(whole))]
			if r.IntN(2) == 0 {
				b = small[r.IntN(len(small))]
			}
			var y *tensor.Tensor
			switch r.IntN(14) {
			case 0, 1:
				y = s.Add(b, a)
			case 2:
				y = s.Mul(a, b)
			case 3:
				y = s.Sub(b, a)
			case 4:
				y = s.Tanh(a)
			case 5:
				y = s.ReLU(a)
			case 6:
				y = s.Scale(a, r.Float64())
			case 7:
				y = s.ReLU(s.Add(s.MatMul(a, weight), bias))
			case 8:
				y = s.MatMul(a, s.Transpose(weight))
			case 9:
				small = append(small, s.Reshape(s.Sum(a, 1), rows, 1))
			case 10:
				y = s.Reshape(s.Neg(s.Reshape(a, cols, rows)), rows, cols)
			case 11:
				y = s.Neg(a)
				_, err = s.Run(incrementOp, nil, y)
				if dtype != tensor.Float32 {
					y, err = nil, nil
				}
			case 12:
				var out tensors
				out, err = s.Callback(single(func(_ *tensor.Session, in tensors) *tensor.Tensor { return in[len(in)-1] }), b, a)
				y = append(out, nil)[0]
			case 13:
				results = append(results, b)
			}
			if err != nil {
				return nil, err
			}
			if y != nil {
				whole = append(whole, y)
			}
		}
		return append(results, whole[len(whole)-1], whole[r.IntN(len(whole))]), nil
	}
}

func TestReplaysHaveTheBitsOfEagerRuns(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		seeds, dtypes, shapes := 150, []tensor.DType{tensor.Float32, tensor.Float32, tensor.Float64, tensor.BFloat16}, [][2]int{{3, 5}, {1, 7}, {50, 50}, {700, 130}}
		if os.Getenv("KILN_FULL") != "1" {
			seeds = 48
		}
		if s.Backend() != tensor.CPU {
			seeds, dtypes, shapes = 12, []tensor.DType{tensor.Float32, tensor.Float32, tensor.Float16}, shapes[:2]
		}
		var ops, steps int
		var replays int64
		for seed := range uint64(seeds) {
			s, dtype, shape := s.Scope(), dtypes[seed/4%uint64(len(dtypes))], shapes[seed%uint64(len(shapes))]
			rows, cols := shape[0], shape[1]
			body := randomBody(seed, rows, cols, randomTensor(s, 1, dtype, cols, cols), randomTensor(s, 2, dtype, cols))
			f := s.Compile(body)
			for i := range uint64(4) {
				in := tensors{randomTensor(s, 3+i, dtype, rows, cols), randomTensor(s, 9+i, dtype, rows, cols), randomTensor(s, 19+i, dtype, rows, 1)}
				got := call(t, s, f, in...)
				want, err := body(s, in)
				for j := range want {
					a, _ := got[j].Array()
					b, _ := want[j].Array()
					if err != nil || len(b.Data) == 0 || got[j].String() != want[j].String() || !bytes.Equal(a.Data, b.Data) {
						t.Fatalf("seed %d, call %d: result %d is %v, and has not the bits of %v (%v)", seed, i, j, got[j], want[j], err)
					}
				}
			}
			ops, steps, replays = ops+f.Stats().Ops, steps+f.Stats().Steps, replays+f.Stats().Replays
			_ = s.Close()
		}
		if replays < int64(seeds) || steps >= ops {
			t.Errorf("got %d replays of %d functions, with %d steps for %d ops", replays, seeds, steps, ops)
		}
		if stats := s.Stats(); stats.HostBytes+stats.DeviceBytes != 0 {
			t.Errorf("got %+v, want no memory in use", stats)
		}
	})
}

func TestWhatIsFoldedAndFused(t *testing.T) {
	s := optest.Session(t)
	w, b := randomTensor(s, 1, tensor.Float32, 4, 4), randomTensor(s, 2, tensor.Float32, 4)
	f := s.Compile(single(func(s *tensor.Session, in tensors) *tensor.Tensor {
		s.Exp(in[0])
		y := s.ReLU(s.Add(s.MatMul(in[0], s.Transpose(s.Scale(w, 2))), b))
		return s.Mul(s.Sigmoid(s.AddScalar(y, 1)), y)
	}))
	call(t, s, f, w)
	if got := f.Stats(); got.Ops != 9 || got.Steps != 2 {
		t.Errorf("got %+v, want a product and a chain for 9 ops", got)
	}
}

func TestReplaysSeeTensorsChange(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		elements := []float32{100}
		w, wrapped, x := floats(s, 1), tensor.Wrap(s, elements), floats(s, 10)
		f := s.Compile(single(func(s *tensor.Session, in tensors) *tensor.Tensor {
			return s.Add(s.Add(in[0], s.Neg(w)), s.Neg(wrapped))
		}))
		want := float32(-91)
		for range 5 {
			wantValues(t, call(t, s, f, x)[0], want)
			increment(t, s, w)
			elements[0], want = elements[0]+10, want-11
		}
		wantCalls(t, f, 2, 3)
		w.Close()
		w = floats(s, 0)
		wantValues[float32](t, call(t, s, f, x)[0], -140)

		constant := s.Compile(single(func(s *tensor.Session, _ tensors) *tensor.Tensor { return s.Neg(floats(s, 2)) }))
		for range 4 {
			y := call(t, s, constant)[0]
			wantValues[float32](t, y, -2)
			increment(t, s, y)
		}
	})
}

func TestReplaysUpdateInPlace(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		count, x := floats(s, 0), floats(s, 0)
		f := s.Compile(func(s *tensor.Session, in tensors) (tensors, error) {
			before := s.Add(count, in[1])
			increment(t, s, count)
			increment(t, s, in[0])
			return tensors{before, s.Add(count, in[1])}, nil
		})
		for i := float32(0); i < 5; i++ {
			y := call(t, s, f, x, x)
			wantValues(t, y[0], 2*i)
			wantValues(t, y[1], 2*i+2)
		}
		wantCalls(t, f, 1, 4)
	})
}

func TestCallbacksAndAssumptions(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		rate, negate, length := float32(0), false, 1
		f := s.Compile(func(s *tensor.Session, in tensors) (tensors, error) {
			was := negate
			s.Assume(func() bool { return negate == was })
			scaled, err := s.Callback(func(s *tensor.Session, in tensors) (tensors, error) {
				x, err := in[0].Float32s()
				return tensors{s.Full([]int{length}, tensor.Float32, float64(rate*x[0]))}, err
			}, s.AddScalar(in[0], 1))
			if err == nil && negate {
				scaled[0] = s.Neg(scaled[0])
			}
			return scaled, err
		})
		for rate = 1; rate < 4; rate++ {
			wantValues(t, call(t, s, f, floats(s, rate))[0], rate*(rate+1))
		}
		negate = true
		wantValues[float32](t, call(t, s, f, floats(s, 1))[0], -8)
		wantCalls(t, f, 2, 2)
		length = 2
		_, err := f.Call(s, floats(s, 1))
		wantError(t, err, tensor.ErrShape, "Callback", "float32[2]")
	})
}

func TestWhatCannotBeReplayedRunsEagerly(t *testing.T) {
	s := optest.Session(t)
	var last *tensor.Tensor
	for why, body := range map[string]func(*tensor.Session, tensors) *tensor.Tensor{
		"reads a tensor's values": func(s *tensor.Session, in tensors) *tensor.Tensor {
			return floats(s, -optest.Values[float32](t, in[0])[0])
		},
		"another handle": func(_ *tensor.Session, in tensors) *tensor.Tensor { return s.Neg(in[0]) },
		"keeps a tensor": func(s *tensor.Session, in tensors) *tensor.Tensor {
			last = s.Unscoped().Neg(in[0])
			return last
		},
	} {
		f := s.Compile(single(body))
		for i := float32(0); i < 7; i++ {
			wantValues(t, call(t, s, f, floats(s, i))[0], -i)
		}
		if wantCalls(t, f, 7, 0); !strings.Contains(f.Stats().Eager, why) {
			t.Errorf("got %+v, want the reason %q", f.Stats(), why)
		}
	}
}

func TestReplaysCheckTheirInputs(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		table := floats(s, 5, 6, 7)
		f := s.Compile(func(s *tensor.Session, in tensors) (tensors, error) {
			return tensors{s.Gather(table, in[0], 0), s.Gather(table, s.Add(in[0], in[0]), 0)}, nil
		})
		for _, index := range []int32{0, 1, 3, 2, 1} {
			y, err := f.Call(s, tensor.FromSlice(s, []int32{index}))
			if index > 1 || err != nil {
				wantError(t, err, tensor.ErrArgument, "gather")
			}
			if index <= 1 {
				wantValues(t, append(y, nil, nil)[1], float32(5+2*index))
			}
		}
		wantCalls(t, f, 1, 4)
	})
}

func TestGradientsInsideAndThroughAFunction(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		square := s.Compile(single(func(s *tensor.Session, in tensors) *tensor.Tensor { return s.Sum(s.Mul(in[0], in[0])) }))
		slope := s.Compile(func(s *tensor.Session, in tensors) (tensors, error) {
			tape := s.Record()
			return tape.Gradients(call(t, tape, square, in[0])[0], in...)
		})
		for i := float32(0); i < 4; i++ {
			grads := call(t, s, slope, tensor.Wrap(s, []float32{i, 3}), floats(s, 1))
			if wantValues(t, grads[0], 2*i, 6); grads[0].Unreached() || !grads[1].Unreached() {
				t.Errorf("call %v: only the second gradient is unreached", i)
			}
		}
		wantCalls(t, slope, 1, 3)
	})
}

func TestFunctionsAreSafeForConcurrentUse(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		w := floats(s, 2)
		f := s.Compile(single(func(s *tensor.Session, in tensors) *tensor.Tensor { return s.Sum(s.Neg(s.Mul(in[0], s.Neg(w)))) }))
		var group sync.WaitGroup
		for worker := range 4 {
			group.Go(func() {
				for i := range 80 {
					s, n := s.Scope(), 1+i/(worker+2)%20 // more signatures than are kept
					y, err := f.Call(s, s.Full([]int{n}, tensor.Float32, float64(worker)))
					if got, _ := append(y, nil)[0].Float32s(); fmt.Sprint(got) != fmt.Sprint([]int{2 * n * worker}) {
						t.Errorf("got %v and %v for %d times %d", got, err, n, worker)
					}
					_ = s.Close()
				}
			})
		}
		group.Wait()
		f.Close()
		w.Close()
		if stats := s.Stats(); stats.HostBytes+stats.DeviceBytes != 0 || f.Stats().Replays == 0 {
			t.Errorf("got %+v and %+v, want replays and no memory in use", stats, f.Stats())
		}
	})
}

func TestCallsThatFail(t *testing.T) {
	s := optest.Session(t)
	f, x := s.Compile(single(func(s *tensor.Session, in tensors) *tensor.Tensor { return s.Add(in[0], in[1]) })), floats(s, 1, 2)
	call(t, s, f, x, x)
	_, err := f.Call(s, x, floats(s, 1, 2, 3))
	wantError(t, err, tensor.ErrShape, "add")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = f.Call(s.WithContext(ctx), x, x)
	wantError(t, err, context.Canceled)
	_, err = f.Call(optest.Session(t), x, x)
	wantError(t, err, tensor.ErrArgument, "this session")
	_, err = f.Call(s, x, floats(optest.Session(t), 1, 2))
	wantError(t, err, tensor.ErrArgument, "session")
	_, err = s.Compile(nil).Call(s)
	wantError(t, err, tensor.ErrArgument)
	f.Close()
	_, err = f.Call(s, x, x)
	wantError(t, err, tensor.ErrClosed)
}

// fiftyOps is 50 ops, of which no more than three in a row fuse.
func fiftyOps(s *tensor.Session) (*tensor.Function, *tensor.Tensor) {
	w := randomTensor(s, 1, tensor.Float32, 4, 4)
	return s.Compile(single(func(s *tensor.Session, in tensors) *tensor.Tensor {
		x := in[0]
		for range 10 {
			x = s.Softmax(s.Mul(s.Tanh(s.Add(s.MatMul(x, w), x)), x), -1)
		}
		return x
	})), w
}

func TestAReplayAllocatesOnlyItsResults(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector has sync.Pool drop things at random, in some step of nearly every replay")
	}
	s := optest.Session(t)
	f, x := fiftyOps(s)
	least := 1000.0 // of several runs, since a collection empties the pools
	for range 50 {
		least = min(least, testing.AllocsPerRun(1, func() { call(t, s, f, x)[0].Close() }))
	}
	if least > 2 {
		t.Errorf("got %v allocations, want those of a list and a tensor", least)
	}
}

func BenchmarkFiftyTinyOps(b *testing.B) {
	s := optest.Session(b)
	f, x := fiftyOps(s)
	b.ReportAllocs()
	for b.Loop() {
		y, err := f.Call(s, x)
		if err != nil {
			b.Fatal(err)
		}
		y[0].Close()
	}
}
