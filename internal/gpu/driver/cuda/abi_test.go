//go:build !kiln_nocuda && linux && !android && (amd64 || arm64)

package cuda

import (
	"strings"
	"testing"
	"unsafe"

	"github.com/kiln/kiln/internal/testing/gputest/cc"
)

// signatures says how the driver calls each function.
var signatures = map[string]string{
	"cuInit":                       "4:4",
	"cuDriverGetVersion":           "4:p",
	"cuGetErrorName":               "4:4p",
	"cuGetErrorString":             "4:4p",
	"cuDeviceGetCount":             "4:p",
	"cuDeviceGet":                  "4:p4",
	"cuDeviceGetName":              "4:p44",
	"cuDeviceGetAttribute":         "4:p44",
	"cuDeviceTotalMem_v2":          "4:p4",
	"cuDevicePrimaryCtxRetain":     "4:p4",
	"cuDevicePrimaryCtxRelease_v2": "4:4",
	"cuCtxSynchronize":             "4:",
	"cuCtxPushCurrent_v2":          "4:p",
	"cuCtxPopCurrent_v2":           "4:p",
	"cuStreamCreate":               "4:p4",
	"cuStreamWaitEvent":            "4:pp4",
	"cuEventCreate":                "4:p4",
	"cuEventRecord":                "4:pp",
	"cuEventQuery":                 "4:p",
	"cuEventElapsedTime":           "4:ppp",
	"cuEventDestroy_v2":            "4:p",
	"cuMemGetInfo_v2":              "4:pp",
	"cuFuncSetAttribute":           "4:p44",
	"cuStreamDestroy_v2":           "4:p",
	"cuMemAlloc_v2":                "4:p8",
	"cuMemFree_v2":                 "4:8",
	"cuMemHostAlloc":               "4:p84",
	"cuMemFreeHost":                "4:p",
	"cuMemcpyHtoDAsync_v2":         "4:8p8p",
	"cuMemcpyDtoHAsync_v2":         "4:p88p",
	"cuModuleLoadDataEx":           "4:pp4pp",
	"cuModuleGetFunction":          "4:ppp",
	"cuModuleUnload":               "4:p",
	"cuFuncGetAttribute":           "4:p4p",
	"cuGraphCreate":                "4:p4",
	"cuGraphAddKernelNode":         "4:ppp8p",
	"cuGraphInstantiateWithFlags":  "4:pp8",
	"cuGraphDestroy":               "4:p",
	"cuGraphLaunch":                "4:pp",
	"cuGraphExecDestroy":           "4:p",
	"cuLaunchKernel":               "4:p4444444ppp",
}

func TestBindingMatchesHeader(t *testing.T) {
	var h cc.Header
	for name := range new(library).procs() {
		h.Signature(name, signatures[name])
		// The header maps each plain name to the newest entry point. Drivers
		// before CUDA 12.8 and 12.0 have only the first forms of these.
		if name != "cuEventElapsedTime" && name != "cuGraphAddKernelNode" {
			h.Expands(strings.TrimSuffix(name, "_v2"), name)
		}
	}
	for name, value := range map[string]int{
		"CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK":             attributeMaxThreadsPerBlock,
		"CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": attributeMaxSharedMemoryPerBlockOptIn,
		"CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT":              attributeMultiprocessorCount,
		"CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES":       functionMaxDynamicSharedSizeBytes,
		"CUDA_ERROR_NOT_READY":                                  errorNotReady,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR":          attributeComputeCapabilityMajor,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR":          attributeComputeCapabilityMinor,
		"CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK":               functionMaxThreadsPerBlock,
		"CU_JIT_ERROR_LOG_BUFFER":                               jitErrorLogBuffer,
		"CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES":                    jitErrorLogBufferSizeBytes,
		"CU_STREAM_NON_BLOCKING":                                streamNonBlocking,
		"CUDA_ERROR_OUT_OF_MEMORY":                              errorOutOfMemory,
		"CUDA_SUCCESS":                                          0,
		"sizeof(CUjit_option)":                                  4,
	} {
		h.Assert("%s == %d", name, value)
	}
	for i, name := range strings.Fields(`DEINITIALIZED ECC_UNCORRECTABLE NVLINK_UNCORRECTABLE CONTAINED
		ILLEGAL_ADDRESS LAUNCH_TIMEOUT CONTEXT_IS_DESTROYED ASSERT HARDWARE_STACK_ERROR ILLEGAL_INSTRUCTION
		MISALIGNED_ADDRESS INVALID_ADDRESS_SPACE INVALID_PC LAUNCH_FAILED TENSOR_MEMORY_LEAK
		MPS_CLIENT_TERMINATED EXTERNAL_DEVICE`) {
		h.Assert("CUDA_ERROR_%s == %d", name, stickyErrors[i])
	}
	var params kernelNodeParams
	for field, offset := range map[string]uintptr{
		"gridDimX": unsafe.Offsetof(params.grid), "blockDimX": unsafe.Offsetof(params.block), "sharedMemBytes": unsafe.Offsetof(params.sharedMemBytes),
		"kernelParams": unsafe.Offsetof(params.kernelParams), "extra": unsafe.Offsetof(params.extra),
	} {
		h.Assert("__builtin_offsetof(CUDA_KERNEL_NODE_PARAMS_v1, %s) == %d", field, offset)
	}
	h.Assert("sizeof(CUDA_KERNEL_NODE_PARAMS_v1) == %d", unsafe.Sizeof(params))
	h.Check(t, "KILN_CUDA_INCLUDE", "cuda.h")
}
