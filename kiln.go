// Package kiln is accelerated compute for Go, with no cgo: one session runs on
// CPU vector units, CUDA, Metal or WebGPU, and gives the same answer on each.
//
// This package is a front door. The core is package [tensor], and each domain,
// such as package [sparse], takes the [tensor.Session] that a [Session] embeds.
// Importing kiln registers the ops of every domain.
package kiln

import (
	"context"

	"github.com/kiln/kiln/ml"
	_ "github.com/kiln/kiln/nn"     // registers its ops
	_ "github.com/kiln/kiln/sparse" // registers its ops
	"github.com/kiln/kiln/tensor"
	_ "github.com/kiln/kiln/umap" // registers its ops, and those of knn
)

// Version is the release of kiln that this is, or that it leads to.
const Version = "0.1.0"

// Session runs ops on one back end. It has every method of [tensor.Session].
type Session struct{ *tensor.Session }

// DefaultSession returns the process's shared session. See [tensor.DefaultSession].
func DefaultSession() *Session { return &Session{tensor.DefaultSession()} }

// NewSession returns a session of its own. See [tensor.NewSession].
func NewSession(options ...Option) (*Session, error) {
	s, err := tensor.NewSession(options...)
	if err != nil {
		return nil, err
	}
	return &Session{s}, nil
}

// Scope returns a handle that closes its tensors when it is closed. See [tensor.Session.Scope].
func (s *Session) Scope() *Session { return &Session{s.Session.Scope()} }

// Record returns a scope that records its ops for gradients. See [tensor.Session.Record].
func (s *Session) Record() *Session { return &Session{s.Session.Record()} }

// Unrecorded returns a handle in the same scope whose ops are not recorded.
func (s *Session) Unrecorded() *Session { return &Session{s.Session.Unrecorded()} }

// Unscoped returns a handle that is in no scope. See [tensor.Session.Unscoped].
func (s *Session) Unscoped() *Session { return &Session{s.Session.Unscoped()} }

// WithContext returns a handle whose ops stop when ctx is done.
func (s *Session) WithContext(ctx context.Context) *Session {
	return &Session{s.Session.WithContext(ctx)}
}

// ML returns attention, low-precision products and quantised weights on s. See [ml.ML].
func (s *Session) ML() *ml.ML { return ml.New(s.Session) }

// AvailableBackends lists every back end, and for one that is missing, why.
func AvailableBackends() []BackendInfo { return tensor.AvailableBackends() }

// FromSlice returns a tensor that holds a copy of values. See [tensor.FromSlice].
func FromSlice[T tensor.Element](s *Session, values []T, shape ...int) *Tensor {
	return tensor.FromSlice(s.Session, values, shape...)
}

// WithBackend chooses a back end, unless KILN_BACKEND or LUX_GPU_BACKEND names one.
func WithBackend(b Backend) Option { return tensor.WithBackend(b) }

// RequireBackend chooses a back end, whatever the environment says.
func RequireBackend(b Backend) Option { return tensor.RequireBackend(b) }

// WithDevice chooses among several GPUs of a back end.
func WithDevice(index int) Option { return tensor.WithDevice(index) }

// WithThreads sets how many threads one CPU op may use.
func WithThreads(n int) Option { return tensor.WithThreads(n) }

// WithMemoryLimit bounds the bytes in the session's tensors.
func WithMemoryLimit(bytes int64) Option { return tensor.WithMemoryLimit(bytes) }

// WithStrict makes a round trip through the host an error.
func WithStrict(strict bool) Option { return tensor.WithStrict(strict) }

type (
	// Tensor is an n-dimensional array, or the error that kept one from being made.
	Tensor = tensor.Tensor
	// DType is the type of a tensor's elements.
	DType = tensor.DType
	// Option is a setting of [NewSession].
	Option = tensor.Option
	// Backend names a kind of device.
	Backend = tensor.Backend
	// BackendInfo says whether a back end can be used on this machine.
	BackendInfo = tensor.BackendInfo
	// DeviceInfo describes a device.
	DeviceInfo = tensor.DeviceInfo
)

// The back ends.
const (
	Auto   = tensor.Auto
	CPU    = tensor.CPU
	CUDA   = tensor.CUDA
	Metal  = tensor.Metal
	WebGPU = tensor.WebGPU
	Dawn   = tensor.Dawn
)

// The element types.
const (
	Float32  = tensor.Float32
	Float64  = tensor.Float64
	Float16  = tensor.Float16
	BFloat16 = tensor.BFloat16
	Int8     = tensor.Int8
	Uint8    = tensor.Uint8
	Int32    = tensor.Int32
	Int64    = tensor.Int64
	Uint32   = tensor.Uint32
	Uint64   = tensor.Uint64
	Bool     = tensor.Bool
)
