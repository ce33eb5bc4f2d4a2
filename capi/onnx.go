package main

// #include "support.h"
import "C"

import (
	"github.com/kiln/kiln/internal/app/onnxinfo"
	"github.com/kiln/kiln/onnx"
	"github.com/kiln/kiln/tensor"
)

func onnxOptions(list *C.option) (chosen onnx.Options) {
	o := optionsOf(list)
	take(o, "precision", func(name string) { chosen.Precision = must(tensor.ParseDType(name)) })
	o.done()
	return chosen
}

//export go_onnx_load
func go_onnx_load(s *C.kiln_session, path *C.const_char, list *C.option, out **C.kiln_onnx) C.kiln_status {
	return create(out, func() any { return must(onnxOptions(list).Load(sessionOf(s).Session, text("path", path))) })
}

//export go_onnx_decode
func go_onnx_decode(s *C.kiln_session, bytes C.kiln_bytes, list *C.option, out **C.kiln_onnx) C.kiln_status {
	return create(out, func() any { return must(onnxOptions(list).FromBytes(sessionOf(s).Session, bytesOf("bytes", bytes))) })
}

//export go_onnx_describe
func go_onnx_describe(h *C.kiln_onnx, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any { return jsonBuffer(onnxinfo.Describe(get[*onnx.Model]("model", h).Info())) })
}

//export go_onnx_inspect
func go_onnx_inspect(path *C.const_char, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any { return jsonBuffer(onnxinfo.Describe(must(onnx.Inspect(text("path", path))))) })
}

func inputsOf(model *onnx.Model, list *C.tensor_input, n C.size_t) map[string]*tensor.Tensor {
	wanted, named := model.Info().Inputs, map[string]*tensor.Tensor{}
	if n != C.size_t(len(wanted)) {
		fail(C.KILN_ERR_ARGUMENT, "got %d inputs, want %q", n, wanted)
	}
	for i, t := range tensorsOf("inputs", list, n) {
		named[wanted[i].Name] = t
	}
	return named
}

//export go_onnx_run
func go_onnx_run(sh *C.kiln_session, h *C.kiln_onnx, inputs *C.tensor_input, n C.size_t, outputs **C.kiln_tensor, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, model := sessionOf(sh), get[*onnx.Model]("model", h)
		results := output[uintptr]("outputs", outputs, capacity, len(model.Info().Outputs))
		named, scope := inputsOf(model, inputs, n), s.Scope()
		defer scope.Close()
		clear(results)
		tensors := must(model.Run(scope, named))
		for i, t := range tensors {
			if t.IsWrapped() { // an input that passes through must not borrow the caller's memory
				tensors[i] = scope.FromArray(must(t.View()))
				check(tensors[i].Err())
			}
		}
		for i, t := range tensors {
			put(&results[i], newTensor(s.Keep(t)))
		}
	})
}

//export go_onnx_profile
func go_onnx_profile(s *C.kiln_session, h *C.kiln_onnx, inputs *C.tensor_input, n C.size_t, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		model := get[*onnx.Model]("model", h)
		return jsonBuffer(onnxinfo.Profile(must(model.Profile(sessionOf(s).Session, inputsOf(model, inputs, n)))))
	})
}

//export go_onnx_free
func go_onnx_free(h *C.kiln_onnx) C.kiln_status { return free(h, (*onnx.Model).Close) }
