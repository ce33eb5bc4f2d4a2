// Package private holds the functions that one of kiln's public packages lends to
// another, and that are no part of the API.
//
// The lender sets each in its init. They have no types here, since this package is
// below those that declare the types. A borrower asserts the type in a package
// variable, so a mismatch stops every program and test as it starts.
package private

var (
	// KernelTemplate, from package kernel, returns a kernel's program.
	KernelTemplate any
	// SessionOwns and TensorIsWrapped are from package tensor.
	SessionOwns, TensorIsWrapped any
	// BatchNormFused and BatchNormFolded, from package nn, let a convolution fuse with a norm.
	BatchNormFused, BatchNormFolded any
	// IndexArrays and IndexFromArrays, from package knn, store an index inside another file.
	IndexArrays, IndexFromArrays any
	// Cross, from package knn, is the step between two shards of an exact graph.
	Cross any
)
