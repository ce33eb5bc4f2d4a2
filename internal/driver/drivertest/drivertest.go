// Package drivertest checks a GPU driver against the contract in package
// driver, with hand-written kernels so that no renderer is involved.
package drivertest

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/mem"
)

// Run runs the whole suite on the first device of a driver.
func Run(t *testing.T, drv driver.Driver) {
	t.Run("listing", func(t *testing.T) { testListing(t, drv) })
	t.Run("two_devices", func(t *testing.T) { testTwoDevices(open(t, drv), open(t, drv)) })
	for _, c := range []struct {
		name string
		run  func(*fixture)
	}{
		{"copies", testCopies},
		{"large_copy", testLargeCopy},
		{"launch", testLaunch},
		{"workgroup_memory", testWorkgroupMemory},
		{"long_grid", testLongGrid},
		{"long_queue", testLongQueue},
		{"writes_between_launches", testWritesBetweenLaunches},
		{"free_while_queued", testFreeWhileQueued},
		{"compile_error", testCompileError},
		{"any_thread", testAnyThread},
		{"close_while_queued", testCloseWhileQueued},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(open(t, drv)) })
	}
}

// RunLost checks a device of drv after lose has made it fail with a launch
// queued, and that a new one then works.
func RunLost(t *testing.T, drv driver.Driver, lose func(driver.Device)) {
	t.Run("lost", func(t *testing.T) {
		f := open(t, drv)
		p, x := f.compile(tally), f.upload(ramp(64))
		f.launch(p, 1, []driver.Buffer{x})
		lose(f.Device)
		if err := f.Wait(); !errors.Is(err, driver.ErrDeviceLost) {
			t.Fatalf("Wait: got %v, want ErrDeviceLost", err)
		}
		_, allocErr := f.Alloc(256)
		_, compileErr := f.Compile(tally.source(f.Info().Target.Language))
		for name, err := range map[string]error{
			"Alloc": allocErr, "Compile": compileErr, "Wait": f.Wait(),
			"Write": f.Write(x, 0, make([]byte, 4)), "Read": f.Read(make([]byte, 4), x, 0),
			"Launch": f.Launch(p, 1, []driver.Buffer{x}, nil),
		} {
			if !errors.Is(err, driver.ErrDeviceLost) {
				t.Errorf("%s: got %v, want ErrDeviceLost", name, err)
			}
		}
	})
	t.Run("reopened", func(t *testing.T) { testLaunch(open(t, drv)) })
}

// fixture is an open device whose helpers end the test on an error.
type fixture struct {
	driver.Device
	t       *testing.T
	buffers []driver.Buffer
}

func open(t *testing.T, drv driver.Driver) *fixture {
	t.Helper()
	dev, err := drv.Open(0)
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{Device: dev, t: t}
	t.Cleanup(func() {
		f.freeAll()
		if err := dev.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) freeAll() {
	for _, b := range f.buffers {
		f.Free(b)
	}
	f.buffers = nil
}

func (f *fixture) upload(values []uint32) driver.Buffer {
	f.t.Helper()
	b, err := f.Alloc((4*len(values) + 255) &^ 255)
	f.must(err)
	f.buffers = append(f.buffers, b)
	f.must(f.Write(b, 0, mem.Cast[byte](values)))
	return b
}

func (f *fixture) compile(k kernel) driver.Program {
	f.t.Helper()
	p, err := f.Compile(k.source(f.Info().Target.Language))
	f.must(err)
	return p
}

func (f *fixture) launch(p driver.Program, groups int, buffers []driver.Buffer, words ...uint32) {
	f.t.Helper()
	f.must(f.Launch(p, groups, buffers, words))
	clear(buffers) // the driver may not keep either slice
	clear(words)
}

// expect compares a buffer, from the element at index first, with want.
func (f *fixture) expect(b driver.Buffer, first int, want []uint32) {
	f.t.Helper()
	got := make([]uint32, len(want))
	f.must(f.Read(mem.Cast[byte](got), b, 4*first))
	for i := range want {
		if got[i] != want[i] {
			f.t.Fatalf("element %d: got %d, want %d", first+i, got[i], want[i])
		}
	}
}

func ramp(n int) []uint32 {
	values := make([]uint32, n)
	for i := range values {
		values[i] = uint32(i) + 1
	}
	return values
}

func testListing(t *testing.T, drv driver.Driver) {
	infos, err := drv.Devices()
	if err != nil || len(infos) == 0 {
		t.Fatalf("Devices: got %v, %v, want at least one", infos, err)
	}
	for _, info := range infos {
		if info.Name == "" || info.Driver == "" || info.MaxBuffer < 1<<27 ||
			info.Target.MaxGroupSize < 256 || info.Target.SharedBytes < 16<<10 {
			t.Errorf("got %+v, want names, and at least WebGPU's default limits", info)
		}
	}
	if got := open(t, drv).Info(); got != infos[0] {
		t.Errorf("Info: got %+v, want %+v as listed", got, infos[0])
	}
	for _, index := range []int{-1, len(infos)} {
		if _, err := drv.Open(index); !errors.Is(err, driver.ErrUnavailable) {
			t.Errorf("Open(%d): got %v, want ErrUnavailable", index, err)
		}
	}
}

func testTwoDevices(f, g *fixture) {
	x, y := f.upload([]uint32{10}), g.upload([]uint32{20})
	f.launch(f.compile(tally), 1, []driver.Buffer{x})
	g.launch(g.compile(tally), 1, []driver.Buffer{y})
	f.expect(x, 0, []uint32{11})
	g.expect(y, 0, []uint32{21})
}

func testCopies(f *fixture) {
	want := ramp(128)
	b := f.upload(want)
	patch := []uint32{7, 8, 9}
	f.must(f.Write(b, 4*61, mem.Cast[byte](patch)))
	copy(want[61:], patch)
	clear(patch)
	f.must(f.Write(b, 4*128, nil))
	f.expect(b, 128, nil)
	f.expect(b, 127, want[127:])
	f.expect(b, 59, want[59:66])
	f.expect(b, 0, want)
}

// testLargeCopy is larger than the drivers' staging buffers.
func testLargeCopy(f *fixture) {
	want := ramp(8<<20 + 3)
	f.expect(f.upload(want), 1, want[1:])
}

func testLaunch(f *fixture) {
	const n = 2*groupSize + 1
	want := make([]uint32, n+1)
	dst, x := f.upload(want), f.upload(ramp(n))
	f.launch(f.compile(affine), 3, []driver.Buffer{dst, x, x}, n, 3, 1<<31)
	for i, v := range ramp(n) {
		want[i] = 4*v + 1<<31
	}
	f.expect(dst, 0, want)
}

func testWorkgroupMemory(f *fixture) {
	want := ramp(3 * groupSize)
	x := f.upload(want)
	f.launch(f.compile(reverse), 3, []driver.Buffer{f.upload(ramp(1)), x})
	for part := range slices.Chunk(want, groupSize) {
		slices.Reverse(part)
	}
	f.expect(x, 0, want)
}

// testLongGrid has more workgroups than one dimension of WebGPU's grid holds.
func testLongGrid(f *fixture) {
	const groups = 65537
	counts := f.upload(make([]uint32, groups+2))
	f.launch(f.compile(tally), groups, []driver.Buffer{counts})
	f.expect(counts, 0, append(slices.Repeat([]uint32{1}, groups), 0, 0))
}

// testLongQueue chains launches, each with its own words, over many batches.
func testLongQueue(f *fixture) {
	p, count := f.compile(affine), f.compile(tally)
	x, y, zero := f.upload([]uint32{1}), f.upload([]uint32{0}), f.upload([]uint32{0})
	want := uint32(1)
	for i := range uint32(1000) {
		f.launch(p, 1, []driver.Buffer{y, x, zero}, 1, 3, i)
		x, y, want = y, x, 3*want+i
		if i%7 == 0 {
			f.launch(count, 1, []driver.Buffer{x})
			want++
		}
	}
	f.expect(x, 0, []uint32{want})
}

func testWritesBetweenLaunches(f *fixture) {
	p := f.compile(affine)
	x, y, term := f.upload([]uint32{0}), f.upload([]uint32{0}), f.upload([]uint32{0})
	var want uint32
	value := make([]uint32, 1)
	for i := range uint32(100) {
		value[0] = i * i
		f.must(f.Write(term, 0, mem.Cast[byte](value)))
		f.launch(p, 1, []driver.Buffer{y, x, term}, 1, 5, 0)
		x, y, want = y, x, 5*want+i*i
	}
	// A write also follows a launch that writes the same place.
	f.launch(p, 1, []driver.Buffer{y, x, term}, 1, 5, 0)
	f.must(f.Write(y, 0, mem.Cast[byte](value)))
	f.expect(x, 0, []uint32{want})
	f.expect(y, 0, value)
}

func testFreeWhileQueued(f *fixture) {
	p, x := f.compile(affine), f.upload([]uint32{21})
	f.buffers = nil
	dst := f.upload([]uint32{0})
	f.launch(p, 1, []driver.Buffer{dst, x, x}, 1, 1, 0)
	f.Free(x)
	// This one may take the place of x.
	y, next := f.upload([]uint32{50}), f.upload([]uint32{0})
	f.launch(p, 1, []driver.Buffer{next, y, y}, 1, 1, 0)
	f.expect(dst, 0, []uint32{42})
	f.expect(next, 0, []uint32{100})
}

func testCompileError(f *fixture) {
	lang := f.Info().Target.Language
	x := f.upload([]uint32{1})
	f.launch(f.compile(tally), 1, []driver.Buffer{x})
	if _, err := f.Compile(broken.source(lang)); !errors.Is(err, driver.ErrCompile) || !strings.Contains(err.Error(), "nonesuch") {
		f.t.Errorf("a broken kernel: got %v, want ErrCompile with a log that names nonesuch", err)
	}
	misnamed := tally.source(lang)
	misnamed.Entry = "absent"
	if _, err := f.Compile(misnamed); !errors.Is(err, driver.ErrCompile) {
		f.t.Errorf("a missing entry point: got %v, want ErrCompile", err)
	}
	f.expect(x, 0, []uint32{2})
	testLaunch(f)
}

func testAnyThread(f *fixture) {
	var (
		p driver.Program
		x driver.Buffer
	)
	got := make([]uint32, 1)
	for _, step := range []func() error{
		func() (err error) { x, err = f.Alloc(256); return err },
		func() (err error) { p, err = f.Compile(tally.source(f.Info().Target.Language)); return err },
		func() error { return f.Write(x, 0, mem.Cast[byte]([]uint32{5})) },
		func() error { return f.Launch(p, 1, []driver.Buffer{x}, nil) },
		func() error { return f.Launch(p, 1, []driver.Buffer{x}, nil) },
		f.Wait,
		func() error { return f.Read(mem.Cast[byte](got), x, 0) },
		func() error { f.Free(x); return nil },
	} {
		done := make(chan error)
		go func() {
			// Keep the thread until the test ends, so that no two steps share one.
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			done <- step()
			<-f.t.Context().Done()
		}()
		f.must(<-done)
	}
	if got[0] != 7 {
		f.t.Errorf("got %d, want 7", got[0])
	}
}

// testCloseWhileQueued leaves work for the fixture's Close, which must succeed.
func testCloseWhileQueued(f *fixture) {
	f.launch(f.compile(tally), 64, []driver.Buffer{f.upload(ramp(64))})
}
