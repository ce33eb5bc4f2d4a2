package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

func measureParts(m *machine) []part {
	first, second := m.cuda, m.webgpu
	if first.absent != "" {
		first, second = second, first
	}
	var parts, scaling, slow, others []part
	for _, j := range jobs {
		if j.slowPeer {
			slow = append(slow, m.measure(first, j))
			continue
		}
		parts = append(parts, m.measure(first, j))
		if j.wgmma {
			parts = append(parts, m.measure(m.withWgmma(), j))
		}
		if j.scaled {
			scaling = append(scaling, m.measure(cpu, j))
		}
		if j.checked || strings.HasPrefix(j.name, "peak-") {
			others = append(others, m.measure(second, j))
		}
	}
	if m.noPeers() != "" {
		parts = slices.Insert(parts, 0, part{name: first.backend + "/peers", backend: first.backend, skip: m.noPeers()})
	}
	return slices.Concat(parts, slow[:1], scaling, slow[1:], optional(others))
}

// noPeers returns why a GPU's jobs have no peers, or "".
func (m *machine) noPeers() string {
	if m.torch == "cpu" && !m.rehearse {
		return "PyTorch has no GPU"
	}
	return m.noTorch
}

// measure times a job, beside its peers if PyTorch has the same kind of device.
func (m *machine) measure(d device, j job) part {
	p := m.job(d, j, measuring)
	p.command = append(p.command, "--out", m.out)
	switch {
	case d.backend == "cpu" && m.torch != "":
		p.command = append(p.command, "--python", m.python, "--peer-device", "cpu")
	case m.noPeers() == "":
		p.command = append(p.command, "--python", m.python, "--peer-device", m.torch)
	case j.slowPeer:
		p.skip = m.noPeers()
	}
	return p
}

func (m *machine) job(d device, j job, purpose string) part {
	size := m.size()
	if d.backend == "cpu" {
		size = min(size, forCPU)
	}
	p := m.part(d, "job/"+j.name, cmp.Or(j.timeout, 75*time.Second),
		carried("card"), "job", "--name", j.name, "--backend", d.backend, "--for", purpose, "--size", fmt.Sprint(size))
	if j.fullSize && d.backend == "cuda" && m.rehearse && !m.hasCard {
		p.skip = "it is too slow for the stand-in"
	}
	return p
}

func (m *machine) size() size {
	if m.rehearse {
		return forRehearsal
	}
	return forGPU
}
