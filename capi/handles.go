package main

// #include "support.h"
import "C"

import (
	"encoding"
	"encoding/json"
	"runtime"
	"sync"
	"unsafe"

	"github.com/kiln/kiln/internal/mem"
)

// A handle is a number that is never used again, in the place of a pointer to an
// incomplete C type. Go never follows such a pointer.
var handles = struct {
	sync.RWMutex
	last    uintptr
	objects map[uintptr]any
}{last: 1 << 20, objects: map[uintptr]any{}}

func number[H any](h *H) *uintptr { return (*uintptr)(unsafe.Pointer(h)) }

// put gives the caller a handle on an object.
func put[H any](h *H, object any) {
	handles.Lock()
	defer handles.Unlock()
	handles.last += 16
	handles.objects[handles.last], *number(h) = object, handles.last
}

// create is guard for an export whose result is one handle.
func create[H any](h *H, build func() any) C.kiln_status {
	return guard(func() { put(result("the result's address", h), build()) })
}

func lookup[T any](name string, id uintptr) T {
	object, live := handles.objects[id]
	value, ok := object.(T)
	switch {
	case id == 0:
		fail(C.KILN_ERR_HANDLE, "%s is NULL", name)
	case !live:
		fail(C.KILN_ERR_HANDLE, "%s has been freed, or is no handle", name)
	case !ok:
		fail(C.KILN_ERR_HANDLE, "%s is a handle of another kind", name)
	}
	return value
}

// get returns a handle's object.
func get[T, H any](name string, h H) T {
	handles.RLock()
	defer handles.RUnlock()
	return lookup[T](name, *number(&h))
}

// free ends a handle, and then hands its object to any release.
func free[T, H any](h H, release func(T)) C.kiln_status {
	return guard(func() {
		id := *number(&h)
		if id == 0 {
			return
		}
		object := func() T {
			handles.Lock()
			defer handles.Unlock()
			object := lookup[T]("the handle", id)
			delete(handles.objects, id)
			return object
		}()
		if release != nil {
			release(object)
		}
	})
}

// pins keeps Go memory in place while the caller has its address.
type pins struct {
	mu     sync.Mutex
	pinner runtime.Pinner
	last   *byte
	ended  bool
}

func (p *pins) lend(data []byte, address *unsafe.Pointer, size *C.size_t) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		fail(C.KILN_ERR_HANDLE, "the handle has been freed")
	}
	if start := unsafe.SliceData(data); start != p.last {
		p.last = start
		p.pinner.Pin(start)
	}
	*result("size", size) = C.size_t(len(data))
	*number(result("data", address)) = uintptr(unsafe.Pointer(p.last))
}

func (p *pins) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
	p.pinner.Unpin()
}

type buffer struct {
	pins
	data []byte
}

func newBuffer[T any](values []T) *buffer {
	data := mem.Cast[byte](values)
	return &buffer{data: append(mem.Cast[byte](make([]uint64, len(data)/8+1))[:0], data...)}
}

func jsonBuffer(value any) *buffer { return newBuffer(must(json.Marshal(value))) }

// encode is the whole of an export that gives an object's stored form.
func encode[T encoding.BinaryMarshaler, H any](name string, h H, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any { return newBuffer(must(get[T](name, h).MarshalBinary())) })
}

//export go_buffer_data
func go_buffer_data(h *C.kiln_buffer, data *unsafe.Pointer, size *C.size_t) C.kiln_status {
	return guard(func() {
		b := get[*buffer]("buffer", h)
		b.lend(b.data, data, size)
	})
}

//export go_buffer_free
func go_buffer_free(h *C.kiln_buffer) C.kiln_status { return free(h, (*buffer).release) }
