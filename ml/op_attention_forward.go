package ml

import (
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/ml/internal/attention"
	"github.com/kiln/kiln/ml/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// attentionForwardOp also gives what the backward pass needs: a key's weight is
// exp(score - lse) / total. total is about 1, unless the scores are so large that
// rounding lse loses the logarithm of their number. A query that sees no key has
// an lse of 0 and a total of 1.
var attentionForwardOp = tensor.MustRegister(&tensor.Op{
	Name: "ml.attention_forward", Internal: true, Doc: "attention, each query's log-sum-exp of scores, and its total of exp(score - lse)",
	Inputs: []string{"q", "k", "v", "mask"}, Optional: 1, Outputs: []string{"y", "lse", "total"}, Attrs: attentionAttrs, Constants: []int{3},
	Shape: func(p *tensor.Plan) error {
		if err := checkAttention(p, attentionTypes, kernelMaskTypes); err != nil {
			return err
		}
		p.Output(p.In[0].DType, p.In[0].Shape...)
		p.Output(tensor.Float32, p.In[0].Shape[:3]...)
		p.Output(tensor.Float32, p.In[0].Shape[:3]...)
		return nil
	},
	Reference: attentionReference,
	Bound:     attentionBound,
	CPU:       attentionOnCPU,
	GPU:       attentionOnGPU,
	Kernels:   gpu.AttentionForwardKernels(),
	Gradient:  attentionGradient,
	Cases:     attentionForwardCases,
})

func attentionFloats(a tensor.Array) attention.Floats {
	if a.DType == tensor.Float32 {
		return attention.Floats{F32: tensor.Elements[float32](a)}
	}
	return attention.Floats{Half: mem.Cast[uint16](a.Data), BFloat16: a.DType == tensor.BFloat16}
}

func attentionInputs(c *tensor.Call) attention.Inputs {
	mask := c.In[len(c.In)-1]
	return attention.Inputs{
		Problem: attentionProblem(c.Attrs, c.In[0].Shape, c.In[1].Shape, mask.Shape), Tier: cpu.Tier(c.InstructionSet()),
		Q: attentionFloats(c.In[0]), K: attentionFloats(c.In[1]), V: attentionFloats(c.In[2]),
		Visible: tensor.Elements[bool](mask), Bias: tensor.Elements[float32](mask),
	}
}

func attentionOnCPU(c *tensor.Call) error {
	a := &attention.Forward{
		Inputs: attentionInputs(c),
		Y:      attentionFloats(c.Out[0]), LSE: tensor.Elements[float32](c.Out[1]), Total: tensor.Elements[float32](c.Out[2]),
	}
	tasks, merges, scratch, partial := a.Plan()
	a.Scratch, a.Partial = tensor.Scratch[float32](c, min(tasks, c.Threads())*scratch), tensor.Scratch[float32](c, partial)
	c.ParallelFor(tasks, 1, func(worker, task, _ int) { a.Attend(worker, task) })
	c.ParallelFor(merges, 1, func(worker, task, _ int) { a.Merge(worker, task) })
	return nil
}

func attentionCall(c *tensor.GPUCall) *gpu.AttentionCall[tensor.Buffer] {
	q, k, v, mask := c.In[0], c.In[1], c.In[2], c.In[len(c.In)-1]
	return &gpu.AttentionCall[tensor.Buffer]{
		Problem: attentionProblem(c.Attrs, q.Shape, k.Shape, mask.Shape), Q: q, K: k, V: v, Mask: mask,
		DType: q.DType, MaskType: mask.DType, RoundWeights: c.Attrs.Bool("round_weights"),
	}
}

func attentionOnGPU(c *tensor.GPUCall) error {
	gpu.AttentionForward(c, attentionCall(c), c.Out[0], c.Out[1], c.Out[2])
	return nil
}
