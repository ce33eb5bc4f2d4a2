// Package private holds the functions that one of kiln's public packages lends to
// another, and that are no part of the API.
//
// The lender sets each in its init. They have no types here, since this package is
// below those that declare the types. A borrower asserts the type in a package
// variable, so a mismatch stops every program and test as it starts.
package private

var (
	// KernelTemplate returns the program of a kernel.Kernel.
	KernelTemplate any
	// SessionOwns reports whether a tensor is of a session.
	SessionOwns any
	// TensorIsWrapped reports whether a tensor's elements are a caller's memory.
	TensorIsWrapped any
	// BatchNormFused runs an nn.BatchNorm with a residual and a ReLU.
	BatchNormFused any
	// BatchNormFolded returns an nn.BatchNorm as a scale and a shift.
	BatchNormFolded any
	// IndexArrays returns a knn.Index as arrays, to store inside another file.
	IndexArrays any
	// IndexFromArrays is the reverse of IndexArrays.
	IndexFromArrays any
	// Cross is package knn's step between two shards of an exact graph.
	Cross any
)
