// Package text runs pretrained language models: it embeds, reranks and generates text.
//
// A model is a folder as transformers or sentence-transformers saves it, with safetensors weights
// and a tokenizer.json, or the name of one on the Hugging Face hub. A decoder may also be a GGUF file.
// A name is fetched into the cache that Python's tools use, by the same HF_* variables, and a folder opens no connection.
//
// An architecture or a step that this package lacks gives [errors.ErrUnsupported], with its name.
// A model's weights belong to the scope of the session that loads it, and their file stays mapped
// until that closes. A model is safe for concurrent use.
package text

// Precision is how a model's matrices are held and multiplied.
type Precision string

// The precisions. The zero value is Float32, whatever floats the file holds.
const (
	Float32  Precision = "float32"
	BFloat16 Precision = "bfloat16"
	Int8     Precision = "int8" // GGML's Q8_0
	Int4     Precision = "int4" // GGML's Q4_0, with the tokens' vectors in Q8_0
)

// Options says how to load a model.
type Options struct {
	Precision Precision
	// Download, if not nil, is told how many of a file's bytes have arrived.
	Download func(file string, done, total int64)
}
