//go:build !kiln_nocuda && (linux || windows) && !android && (amd64 || arm64)

package cuda

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/kiln/kiln/internal/gpu/driver"
	"github.com/kiln/kiln/internal/gpu/driver/native"
)

// Values from cuda.h. A test compares them, and the functions, with it.
const (
	attributeMaxThreadsPerBlock           = 1
	attributeMultiprocessorCount          = 16
	attributeMaxSharedMemoryPerBlockOptIn = 97
	attributeComputeCapabilityMajor       = 75
	attributeComputeCapabilityMinor       = 76

	functionMaxThreadsPerBlock        = 0
	functionMaxDynamicSharedSizeBytes = 8

	jitErrorLogBuffer          = 5
	jitErrorLogBufferSizeBytes = 6

	streamNonBlocking = 1

	errorOutOfMemory = 2
	errorNotReady    = 600
)

// stickyErrors are the results after which a context does no more work.
var stickyErrors = []uint32{4, 214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}

// library is the part of the driver API that this package calls.
type library struct {
	init                    native.Proc
	driverGetVersion        native.Proc
	getErrorName            native.Proc
	getErrorString          native.Proc
	deviceGetCount          native.Proc
	deviceGet               native.Proc
	deviceGetName           native.Proc
	deviceGetAttribute      native.Proc
	deviceTotalMem          native.Proc
	devicePrimaryCtxRetain  native.Proc
	devicePrimaryCtxRelease native.Proc
	ctxPushCurrent          native.Proc
	ctxSynchronize          native.Proc
	ctxPopCurrent           native.Proc
	streamCreate            native.Proc
	streamWaitEvent         native.Proc
	eventCreate             native.Proc
	eventRecord             native.Proc
	eventQuery              native.Proc
	eventElapsedTime        native.Proc
	eventDestroy            native.Proc
	memGetInfo              native.Proc
	streamDestroy           native.Proc
	memAlloc                native.Proc
	memFree                 native.Proc
	memHostAlloc            native.Proc
	memFreeHost             native.Proc
	memcpyHtoDAsync         native.Proc
	memcpyDtoHAsync         native.Proc
	moduleLoadDataEx        native.Proc
	moduleGetFunction       native.Proc
	moduleUnload            native.Proc
	funcGetAttribute        native.Proc
	funcSetAttribute        native.Proc
	launchKernel            native.Proc
	graphCreate             native.Proc
	graphAddKernelNode      native.Proc
	graphInstantiate        native.Proc
	graphDestroy            native.Proc
	graphLaunch             native.Proc
	graphExecDestroy        native.Proc
}

func (l *library) procs() map[string]*native.Proc {
	return map[string]*native.Proc{
		"cuInit":                       &l.init,
		"cuDriverGetVersion":           &l.driverGetVersion,
		"cuGetErrorName":               &l.getErrorName,
		"cuGetErrorString":             &l.getErrorString,
		"cuDeviceGetCount":             &l.deviceGetCount,
		"cuDeviceGet":                  &l.deviceGet,
		"cuDeviceGetName":              &l.deviceGetName,
		"cuDeviceGetAttribute":         &l.deviceGetAttribute,
		"cuDeviceTotalMem_v2":          &l.deviceTotalMem,
		"cuDevicePrimaryCtxRetain":     &l.devicePrimaryCtxRetain,
		"cuDevicePrimaryCtxRelease_v2": &l.devicePrimaryCtxRelease,
		"cuCtxSynchronize":             &l.ctxSynchronize,
		"cuCtxPushCurrent_v2":          &l.ctxPushCurrent,
		"cuCtxPopCurrent_v2":           &l.ctxPopCurrent,
		"cuStreamCreate":               &l.streamCreate,
		"cuStreamWaitEvent":            &l.streamWaitEvent,
		"cuEventCreate":                &l.eventCreate,
		"cuEventRecord":                &l.eventRecord,
		"cuEventQuery":                 &l.eventQuery,
		"cuEventElapsedTime":           &l.eventElapsedTime,
		"cuEventDestroy_v2":            &l.eventDestroy,
		"cuMemGetInfo_v2":              &l.memGetInfo,
		"cuStreamDestroy_v2":           &l.streamDestroy,
		"cuMemAlloc_v2":                &l.memAlloc,
		"cuMemFree_v2":                 &l.memFree,
		"cuMemHostAlloc":               &l.memHostAlloc,
		"cuMemFreeHost":                &l.memFreeHost,
		"cuMemcpyHtoDAsync_v2":         &l.memcpyHtoDAsync,
		"cuMemcpyDtoHAsync_v2":         &l.memcpyDtoHAsync,
		"cuModuleLoadDataEx":           &l.moduleLoadDataEx,
		"cuModuleGetFunction":          &l.moduleGetFunction,
		"cuModuleUnload":               &l.moduleUnload,
		"cuFuncGetAttribute":           &l.funcGetAttribute,
		"cuFuncSetAttribute":           &l.funcSetAttribute,
		"cuLaunchKernel":               &l.launchKernel,
		"cuGraphCreate":                &l.graphCreate,
		"cuGraphAddKernelNode":         &l.graphAddKernelNode,
		"cuGraphInstantiateWithFlags":  &l.graphInstantiate,
		"cuGraphDestroy":               &l.graphDestroy,
		"cuGraphLaunch":                &l.graphLaunch,
		"cuGraphExecDestroy":           &l.graphExecDestroy,
	}
}

// check returns the error for the CUresult of a call, or nil.
func (l *library) check(doing string, result uintptr) error {
	code := uint32(result)
	if code == 0 {
		return nil
	}
	var name, text uintptr
	l.getErrorName.Call(uintptr(code), uintptr(unsafe.Pointer(&name)))
	l.getErrorString.Call(uintptr(code), uintptr(unsafe.Pointer(&text)))
	message := fmt.Sprintf("cuda: %s: error %d", doing, code)
	if name != 0 {
		message = fmt.Sprintf("cuda: %s: %s (%s)", doing, native.GoString(text), native.GoString(name))
	}
	switch {
	case code == errorOutOfMemory:
		return fmt.Errorf("cuda: %s: %w", doing, driver.ErrOutOfMemory)
	case slices.Contains(stickyErrors, code):
		return fmt.Errorf("%s; CUDA needs a new process after that: %w", message, driver.ErrDeviceLost)
	}
	return errors.New(message)
}
