package tensor_test

import (
	"errors"
	"fmt"

	"github.com/kiln/kiln/tensor"
)

func Example() {
	s := tensor.DefaultSession().Scope()
	defer s.Close()
	a := tensor.FromSlice(s, []float32{1, 2, 3, -4, -5, -6}, 2, 3)
	fmt.Println(s.ReLU(s.MatMul(a, s.Ones([]int{3, 2}, tensor.Float32))).Float32s())

	// The first error of a chain arrives with the read.
	_, err := s.ReLU(s.MatMul(a, a)).Float32s()
	fmt.Println(errors.Is(err, tensor.ErrShape))
	// Output:
	// [6 6 0 0] <nil>
	// true
}

func ExampleSession_Gradients() {
	tape := tensor.DefaultSession().Record()
	defer tape.Close()
	x := tensor.FromSlice(tape, []float32{1, 2, 3})
	grads, err := tape.Gradients(tape.Sum(tape.Mul(x, x)), x)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(grads[0].Float32s())
	// Output: [2 4 6] <nil>
}
