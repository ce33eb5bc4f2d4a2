package nn

import (
	"cmp"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// CrossEntropy returns the mean of −log softmax(logits)[label], for logits
// [..., classes] and int32 or int64 labels [...]. A label that is no class is an error.
func CrossEntropy(s *tensor.Session, logits, labels *tensor.Tensor) *tensor.Tensor {
	if err := cmp.Or(logits.Err(), labels.Err()); err != nil {
		return tensor.Failed(err)
	}
	if logits.Rank() == 0 || !slices.Equal(logits.Shape()[:logits.Rank()-1], labels.Shape()) {
		return tensor.Failed(errorf("CrossEntropy", tensor.ErrShape, "labels: got shape %v, want one for each row of logits %v", labels.Shape(), logits.Shape()))
	}
	scope := s.Scope()
	defer scope.Close()
	picked := scope.GatherAlong(scope.LogSoftmax(logits, -1), scope.Reshape(labels, append(labels.Shape(), 1)...), -1)
	return s.Neg(scope.Mean(picked))
}

// MSE returns the mean squared difference of two tensors of one shape.
func MSE(s *tensor.Session, got, want *tensor.Tensor) *tensor.Tensor {
	if err := cmp.Or(got.Err(), want.Err()); err != nil {
		return tensor.Failed(err)
	}
	if !slices.Equal(got.Shape(), want.Shape()) { // broadcasting [n 1] against [n] would be a silent mistake
		return tensor.Failed(errorf("MSE", tensor.ErrShape, "got the shapes %v and %v, want equal ones", got.Shape(), want.Shape()))
	}
	scope := s.Scope()
	defer scope.Close()
	difference := scope.Sub(got, want)
	return s.Mean(scope.Mul(difference, difference))
}
