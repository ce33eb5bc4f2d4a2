package ml_test

import (
	"fmt"
	"log"

	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

func ExampleML_Attention() {
	s := tensor.DefaultSession().Scope()
	defer s.Close()

	// With equal scores, each token gets the mean of the values so far.
	zeros := s.Zeros([]int{1, 1, 3, 1}, tensor.Float32)
	v := tensor.FromSlice(s, []float32{2, 4, 9}, 1, 1, 3, 1)
	y, err := ml.New(s).Attention(zeros, zeros, v, ml.AttentionOptions{Causal: true}).Float32s()
	fmt.Printf("%.2f %v\n", y, err)
	// Output: [2.00 3.00 5.00] <nil>
}

func ExampleKVCache() {
	s := tensor.DefaultSession().Scope()
	defer s.Close()
	m := ml.New(s)

	cache := m.NewKVCache(tensor.Float32, 1, 1, 128, 1)
	zero := s.Zeros([]int{1, 1, 1, 1}, tensor.Float32)
	for _, value := range []float32{2, 4, 9} {
		if err := m.Append(cache, zero, tensor.FromSlice(s, []float32{value}, 1, 1, 1, 1)); err != nil {
			log.Print(err)
			return
		}
		y, err := m.CachedAttention(zero, cache, ml.AttentionOptions{Causal: true}).Float32s()
		fmt.Printf("%d %.2f %v\n", cache.Len(), y, err)
	}
	// Output:
	// 1 [2.00] <nil>
	// 2 [3.00] <nil>
	// 3 [5.00] <nil>
}

func ExampleML_MatMulInt8() {
	s := tensor.DefaultSession().Scope()
	defer s.Close()

	a, b := tensor.FromSlice(s, []int8{127, -128}, 1, 2), tensor.FromSlice(s, []int8{127, 1, -128, 2}, 2, 2)
	fmt.Println(ml.New(s).MatMulInt8(a, b).Int32s())
	// Output: [32513 -129] <nil>
}
