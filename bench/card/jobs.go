package main

import (
	"time"

	"github.com/kiln/kiln/tensor"
)

// job is a headline workload. To add one, write its task and list it in [jobs].
type job struct {
	name string
	task func(*maker) (*task, error)
	// peers name functions of the Python modules in peers, each with its arguments. cpuPeers, if set, replace them on the CPU.
	peers, cpuPeers []string

	checked  bool // check runs it, for its domain
	profiled bool // tune runs it under ncu
	scaled   bool // measure also times it on the CPU, on more and more threads
	wgmma    bool // measure also times it with the kernels that use that
	slowPeer bool // its peer compiles for long, so it runs late, and only with that peer
	fullSize bool // it has no small case, and takes minutes on an interpreter
	timeout  time.Duration
}

const copyJob = "peak-copy"

// jobs is in the order of value, after the peak rates that the others are judged by.
var jobs = append([]job{
	{name: copyJob, task: copyTask, peers: []string{"products.negate", "products.copy"}},
	{name: "peak-float32", task: floatPeakTask},
	{name: "peak-uint32", task: integerPeakTask},
	{name: "matmul-float32", task: matmulTask(tensor.Float32, 4096), peers: matmulPeers, profiled: true, scaled: true},
	{name: "matmul-bfloat16", task: matmulTask(tensor.BFloat16, 4096), wgmma: true, peers: matmulPeers, checked: true, profiled: true},
	{
		name: "attention-causal", task: attentionTask(false), wgmma: true, checked: true, profiled: true, scaled: true,
		peers: attentionPeers, cpuPeers: []string{"attention.forced FLASH_ATTENTION"},
	},
	{name: "attention-rounded", task: attentionTask(true), wgmma: true, peers: attentionPeers, profiled: true},
	{name: "attention-decode", task: decodeTask, peers: attentionPeers, profiled: true},
	{name: "matvec-q4", task: quantizedTask(4, 1), peers: []string{"products.int4", "products.dequantized"}, checked: true, profiled: true},
	{name: "matvec-q8", task: quantizedTask(8, 1), peers: []string{"products.int8", "products.dequantized"}, profiled: true},
	{name: "unet-inference", task: unetTask(false), wgmma: true, peers: unetPeers, cpuPeers: []string{"unet.tuned_pairs"}, checked: true, scaled: true},
	{name: "unet-training", task: unetTask(true), wgmma: true, peers: []string{"unet.training tables"}, checked: true},
	{name: "knn", task: searchTask, wgmma: true, peers: searchPeers, cpuPeers: searchPeers[:2], checked: true, profiled: true, scaled: true},
	{name: "umap", task: umapTask, checked: true, profiled: true, scaled: true},
	{name: "msm-20", task: msmTask(20, false), checked: true, profiled: true, scaled: true},
	{name: "ckks-multiply", task: ckksTask, checked: true, profiled: true, scaled: true},
	{name: "tfhe-bootstrap", task: tfheTask, fullSize: true, checked: true, profiled: true, scaled: true},
	{name: "mlp-step", task: mlpTask, peers: []string{"mlp_step.eager", "mlp_step.graph"}, cpuPeers: []string{"mlp_step.eager"}, checked: true, scaled: true},
	{name: "onnx-resnet", task: resNetTask, peers: []string{"resnet.eager", "resnet.graph contiguous_format", "resnet.graph channels_last"}, checked: true},
	{name: "text-embedding", task: embeddingTask, peers: []string{"embedding.mean_pooled"}, checked: true},
	{name: "text-generation", task: generationTask, peers: []string{"generation.generate", "generation.graph"}, checked: true},
	{name: "groth16", task: proofTask, checked: true},
	{name: "ckks-bootstrap", task: bootstrapTask, checked: true},
	{name: "msm-20-resident", task: msmTask(20, true)},
	{name: "msm-24", task: msmTask(24, false)},
	{name: "msm-24-resident", task: msmTask(24, true)},
	{name: "peak-bfloat16", task: matmulTask(tensor.BFloat16, 8192), wgmma: true, peers: matmulPeers},
	{name: "matmul-int8", task: int8Task, peers: []string{"products.int_mm"}},
	{name: "prefill-q4", task: quantizedTask(4, 512), peers: []string{"products.int4", "products.dequantized"}},
	{name: "sparse-conv", task: convTask, wgmma: true, peers: []string{"unet.convolution"}, profiled: true},
	{name: "fft-20", task: fftTask, profiled: true},
	{name: "bls-batch", task: blsTask, checked: true},
	{name: "spconv-inference", task: unetTask(false), peers: []string{"unet.inference spconv"}, slowPeer: true, timeout: 2 * time.Minute},
	{name: "spconv-training", task: unetTask(true), peers: []string{"unet.training spconv"}, slowPeer: true, timeout: 3 * time.Minute},
}, everydayJobs()...)

var (
	matmulPeers    = []string{"products.matmul"}
	attentionPeers = []string{"attention.forced FLASH_ATTENTION", "attention.forced CUDNN_ATTENTION", "attention.forced EFFICIENT_ATTENTION", "attention.forced MATH"}
	searchPeers    = []string{"search.top_k", "search.by_groups float32", "search.by_groups float16"}
	unetPeers      = []string{"unet.inference tables", "unet.pairs index", "unet.pairs bag"}
)
