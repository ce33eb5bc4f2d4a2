package main

// #include "support.h"
import "C"

import (
	"slices"
	"strings"
	"sync"

	"github.com/kiln/kiln/internal/app/attrs"
	"github.com/kiln/kiln/tensor"
)

//export go_op_list
func go_op_list(out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		var list []map[string]any
		for _, op := range tensor.Ops() {
			names := []string{}
			for _, a := range op.Attrs {
				names = append(names, a.Name)
			}
			list = append(list, map[string]any{
				"name": op.Name, "doc": op.Doc, "inputs": append([]string{}, op.Inputs...), "optional": op.Optional, "variadic": op.Variadic,
				"updates": append([]int{}, op.Updates...), "outputs": append([]string{}, op.Outputs...), "attrs": names, "internal": op.Internal,
			})
		}
		return jsonBuffer(list)
	})
}

type opCall struct {
	op    *tensor.Op
	attrs tensor.Attrs
}

// parsed keeps recent calls by their name and options, since parsing takes longer than a small op.
var parsed = struct {
	sync.RWMutex
	calls map[string]opCall
}{calls: map[string]opCall{}}

func opCallOf(name *C.const_char, list *C.option) opCall {
	const mostCalls = 1024
	key := append(make([]byte, 0, 128), view("name", name)...)
	for setting := range eachSetting(list) {
		key = append(append(key, 0), setting...)
	}
	parsed.RLock()
	c, known := parsed.calls[string(key)]
	parsed.RUnlock()
	if known {
		return c
	}
	words := strings.Split(string(key), "\x00")
	c.op = must(tensor.Lookup(words[0]))
	c.attrs = must(attrs.Parse(c.op, words[1:]))
	parsed.Lock()
	defer parsed.Unlock()
	if len(parsed.calls) == mostCalls {
		clear(parsed.calls)
	}
	parsed.calls[string(key)] = c
	return c
}

// run returns outputs that borrow no input.
func (c opCall) run(s *session, inputs []*tensor.Tensor) []*tensor.Tensor {
	made := must(s.Run(c.op, c.attrs, inputs...))
	for i, t := range made {
		if t.IsWrapped() { // an op that had nothing to do
			made[i] = s.FromArray(must(t.View()))
			t.Close()
		}
		check(made[i].Err())
	}
	return made
}

//export go_op_run
func go_op_run(sh *C.kiln_session, name *C.const_char, list *C.option, inputs *C.tensor_input, inputCount C.size_t, outputs **C.kiln_tensor, capacity C.size_t, n *C.size_t) C.kiln_status {
	return guard(func() {
		s, c := sessionOf(sh), opCallOf(name, list)
		*result("count", n) = C.size_t(len(c.op.Outputs))
		// The outputs' array may be the inputs' too.
		given, results := slices.Clone(borrow[uintptr]("inputs", inputs, inputCount)), output[uintptr]("outputs", outputs, capacity, len(c.op.Outputs))
		clear(results)
		in := make([]*tensor.Tensor, len(given))
		for i, h := range given {
			if h != 0 {
				in[i] = get[*tensorHandle]("an input", h).Tensor
			}
		}
		for i, t := range c.run(s, in) {
			put(&results[i], newTensor(t))
		}
	})
}

//export go_op_run_arrays
func go_op_run_arrays(sh *C.kiln_session, name *C.const_char, list *C.option, inputs *C.const_array, inputCount C.size_t, outputs *C.kiln_array, capacity C.size_t, n *C.size_t) C.kiln_status {
	return guard(func() {
		s, c := sessionOf(sh), opCallOf(name, list)
		*result("count", n) = C.size_t(len(c.op.Outputs))
		given, results := borrow[C.kiln_array]("inputs", inputs, inputCount), output[C.kiln_array]("outputs", outputs, capacity, len(c.op.Outputs))
		in, out := make([]tensor.Array, 0, 4), make([]tensor.Array, 0, 2)
		for i := range results {
			r := &results[i]
			*number(&r.owner) = 0
			shape := borrow[int]("shape", &r.shape[0], tensor.MaxRank)
			out = append(out, tensor.Array{Spec: tensor.Spec{Shape: shape}, Data: borrow[byte]("an output's data", (*byte)(r.data), r.size)})
		}
		for i := range given {
			var x tensor.Array
			if a := &given[i]; a.dtype != 0 {
				x = arrayOf(a.dtype, &a.shape[0], a.rank, a.data, a.size)
			}
			in = append(in, x)
		}
		large := must(s.RunArrays(out, c.op, c.attrs, in...))
		for i, a := range out {
			r := &results[i]
			r.dtype, r.rank, r.size = C.kiln_dtype(a.DType), C.size_t(len(a.Shape)), C.size_t(len(a.Data))
			if large != nil && large[i] != nil {
				owner := &tensorHandle{Tensor: large[i]}
				owner.lend(a.Data, &r.data, &r.size)
				put(&r.owner, owner)
			}
		}
	})
}
