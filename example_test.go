package kiln_test

import (
	"errors"
	"fmt"

	"github.com/kiln/kiln"
	"github.com/kiln/kiln/tensor"
)

func Example() {
	sess := kiln.DefaultSession()
	a := kiln.FromSlice(sess, []float32{1, 2, 3, -4, -5, -6}, 2, 3)
	c := sess.ReLU(sess.MatMul(a, sess.Ones([]int{3, 2}, kiln.Float32)))
	values, err := c.Float32s() // the first error of the chain arrives here
	fmt.Println(c.Shape(), values, err)
	// Output: [2 2] [6 6 0 0] <nil>
}

func ExampleNewSession() {
	sess, err := kiln.NewSession(kiln.RequireBackend(kiln.CPU), kiln.WithMemoryLimit(1<<20))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer sess.Close()

	scope := sess.Scope()
	defer scope.Close()
	err = scope.ReLU(scope.Zeros([]int{1024, 1024}, kiln.Float32)).Err()
	fmt.Println(sess.Backend(), errors.Is(err, tensor.ErrOutOfMemory))
	// Output: cpu true
}
