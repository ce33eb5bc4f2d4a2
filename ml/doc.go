// Package ml holds the ops of model inference that go beyond package tensor:
// attention, matrix products in low precision, and quantised weights.
//
// An [ML] runs them on a session. Like the session's own ops, its methods return
// values that carry the first error of their chain.
package ml
