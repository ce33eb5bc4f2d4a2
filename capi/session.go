package main

// #include "support.h"
import "C"

import (
	"context"
	"slices"

	_ "github.com/kiln/kiln" // registers every op
	"github.com/kiln/kiln/tensor"
)

// session is a handle's view of a session: one that stops when the handle is cancelled.
type session struct {
	*tensor.Session
	root   *tensor.Session // with no context, for what outlives the handle
	ctx    context.Context
	cancel context.CancelFunc
	owned  *tensor.Session // what ends with the handle: the session, a tape, or nil
}

func newSession(root, owned *tensor.Session) *session {
	ctx, cancel := context.WithCancel(context.Background())
	return &session{root.WithContext(ctx), root, ctx, cancel, owned}
}

func sessionOf(h *C.kiln_session) *session {
	s := get[*session]("session", h)
	check(s.Err())
	return s
}

//export go_version
func go_version(version **C.const_char) C.kiln_status {
	return guard(func() { *result("version", version) = C.support_version() })
}

//export go_session_create
func go_session_create(list *C.option, out **C.kiln_session) C.kiln_status {
	return create(out, func() any {
		o, chosen := optionsOf(list), []tensor.Option(nil)
		pass(o, &chosen, "backend", func(name string) tensor.Option { return tensor.RequireBackend(must(tensor.ParseBackend(name))) })
		pass(o, &chosen, "device", tensor.WithDevice)
		pass(o, &chosen, "threads", tensor.WithThreads)
		pass(o, &chosen, "memory_limit", func(bytes uint64) tensor.Option { return tensor.WithMemoryLimit(int64(min(bytes, 1<<62))) })
		pass(o, &chosen, "strict", tensor.WithStrict)
		o.done()
		root := must(tensor.NewSession(chosen...))
		return newSession(root, root)
	})
}

//export go_session_derive
func go_session_derive(h *C.kiln_session, out **C.kiln_session) C.kiln_status {
	return create(out, func() any {
		parent := get[*session]("session", h)
		s := newSession(parent.root, nil)
		if parent.Recording() {
			s.Session = parent.WithContext(s.ctx)
		}
		return s
	})
}

//export go_session_cancel
func go_session_cancel(h *C.kiln_session) C.kiln_status {
	return guard(func() { get[*session]("session", h).cancel() })
}

//export go_session_sync
func go_session_sync(h *C.kiln_session) C.kiln_status {
	return guard(func() { check(sessionOf(h).Sync()) })
}

//export go_session_free
func go_session_free(h *C.kiln_session) C.kiln_status {
	return free(h, func(s *session) { check(s.owned.Close()) })
}

//export go_backend_available
func go_backend_available(name *C.const_char, available *C.int32_t) C.kiln_status {
	return guard(func() {
		backend := must(tensor.ParseBackend(text("name", name)))
		if result("available", available); backend == tensor.Auto || backend == tensor.CPU ||
			slices.ContainsFunc(tensor.AvailableBackends(), func(b tensor.BackendInfo) bool { return b.Name == backend && b.Available }) {
			*available = 1
		}
	})
}

//export go_backend_list
func go_backend_list(out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		var list []map[string]any
		for _, b := range tensor.AvailableBackends() {
			devices := []string{}
			for _, d := range b.Devices {
				devices = append(devices, d.Name)
			}
			list = append(list, map[string]any{"name": b.Name, "available": b.Available, "reason": b.Reason, "devices": devices})
		}
		return jsonBuffer(list)
	})
}

//export go_session_set_backend
func go_session_set_backend(h *C.kiln_session, name *C.const_char) C.kiln_status {
	return guard(func() { check(sessionOf(h).SetBackend(must(tensor.ParseBackend(text("name", name))))) })
}

//export go_session_describe
func go_session_describe(h *C.kiln_session, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		s := sessionOf(h)
		d, stats := s.DeviceInfo(), s.Stats()
		return jsonBuffer(map[string]any{
			"backend": d.Backend, "device": d.Name, "driver": d.Driver, "instruction_set": d.InstructionSet, "threads": s.Threads(),
			"host_bytes": stats.HostBytes, "device_bytes": stats.DeviceBytes, "host_fallbacks": stats.HostFallbacks,
		})
	})
}
