//go:build linux && !android && (amd64 || arm64) && !kiln_nocuda

package gputest

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/kiln/kiln/internal/gpu/driver/cuda"
	"github.com/kiln/kiln/internal/gpu/driver/native"
	"github.com/kiln/kiln/internal/testing/gputest/cc"
	"github.com/kiln/kiln/internal/testing/testenv"
)

//go:embed testdata/cuda testdata/msl
var sources embed.FS

var libcuda = sync.OnceValues(func() ([]byte, error) {
	files, err := cc.ReadDir(sources, "testdata/cuda")
	if err != nil {
		return nil, err
	}
	path, err := cc.Library(files, "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fvisibility=hidden", "-fno-gnu-unique")
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
})

// NewCUDA returns a GPU of architecture sm, such as 90, with 1 GiB of memory
// and a driver for CUDA 12.8. Each call loads its own copy of the stand-in, so
// a fault in one test does not reach another.
func NewCUDA(t testing.TB, sm int) *CUDA {
	t.Helper()
	testenv.Tool(t, cc.Compiler)
	image, err := libcuda()
	if err != nil {
		t.Fatal(err)
	}
	// The loader knows a library by its path, which a later test may be given again.
	path := filepath.Join(t.TempDir(), fmt.Sprintf("libcuda-%d.so", copies.Add(1)))
	if err := os.WriteFile(path, image, 0o600); err != nil {
		t.Fatal(err)
	}
	var configure, lose, hang, live, start, profile native.Proc
	if _, err := native.Load([]string{path}, func(lib *native.Library) error {
		return lib.Bind(map[string]*native.Proc{
			"standinConfigure": &configure, "standinLose": &lose, "standinHang": &hang, "standinLiveObjects": &live,
			"standinStartProfile": &start, "standinProfile": &profile,
		})
	}); err != nil {
		t.Fatal(err)
	}
	c := &CUDA{
		Driver:  Driver{fmt.Sprintf("sm_%d", sm), "cuda", cuda.New(path, true)},
		Library: path,
		Configure: func(m Machine) {
			unless := map[bool]uintptr{false: 1}
			configure.Call(uintptr(sm), uintptr(cmp.Or(m.Version, 12080)), uintptr(cmp.Or(m.Memory, 1<<30)), unless[m.NoGPU], unless[m.NoJIT],
				uintptr(cmp.Or(m.Speed, 1<<40)))
		},
		Lose:        func() { lose.Call() },
		Hang:        func() { hang.Call() },
		LiveObjects: func() int { return int(live.Call()) },
		Profile: func(mode Mode, work func()) (p Profile) {
			start.Call(uintptr(mode))
			defer start.Call(uintptr(Calls))
			work()
			text := make([]byte, profile.Call(0, 0))
			profile.Call(uintptr(unsafe.Pointer(&text[0])), uintptr(len(text)))
			if err := json.Unmarshal(text, &p); err != nil {
				t.Fatal(err)
			}
			return p
		},
	}
	c.Configure(Machine{})
	return c
}

var copies atomic.Int64
