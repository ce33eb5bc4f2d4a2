package gpu

import (
	"errors"
	"testing"
	"time"

	"github.com/kiln/kiln/internal/testing/gputest"
)

func TestAnIdleDeviceGivesItsCacheBack(t *testing.T) {
	defer func(d time.Duration) { idleAfter = d }(idleAfter)
	idleAfter = 20 * time.Millisecond
	cuda := gputest.NewCUDA(t, 90)
	d, err := Open(cuda, 0, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	kept, keptErr := d.Upload(t.Context(), []byte{1, 2, 3})
	freed, freedErr := d.Alloc(t.Context(), 1<<20)
	table, tableErr := d.Alloc(t.Context(), 1<<10)
	_, droppedErr := d.Alloc(t.Context(), 1<<20)
	if err := errors.Join(keptErr, freedErr, tableErr, droppedErr); err != nil {
		t.Fatal(err)
	}
	freed.Free()
	d.KeepConstant("table", table, nil)
	d.ReleaseConstant("table")
	waiting := func() bool { // not by InUse, whose look at a dropped buffer would keep it through a collection
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.idle.timer != nil
	}
	for start := time.Now(); waiting() && time.Since(start) < time.Minute; {
		time.Sleep(5 * time.Millisecond)
	}
	if inUse, cached := d.InUse(); inUse != 3 || cached != 0 {
		t.Fatalf("got %d bytes in use and %d cached, want 3 and 0", inUse, cached)
	}
	got := make([]byte, 3)
	if err := kept.Read(t.Context(), got, 0); err != nil || got[2] != 3 {
		t.Errorf("got %v, %v from the buffer that was kept", got, err)
	}
}

func TestClosingFreesAConstantThatIsBeingRead(t *testing.T) {
	d, err := Open(gputest.NewCUDA(t, 90), 0, 0)
	if err != nil {
		t.Fatal(err)
	}
	table, err := d.Alloc(t.Context(), 1<<10)
	if err != nil {
		t.Fatal(err)
	}
	d.KeepConstant("table", table, nil)
	if err := d.Close(); err != nil {
		t.Fatal(err)
	}
	d.ReleaseConstant("table")
	if inUse, cached := d.InUse(); inUse != 0 || cached != 0 {
		t.Errorf("got %d bytes in use and %d cached, want none", inUse, cached)
	}
}
