package main

import "github.com/kiln/kiln/tensor"

// rival is a peer in this process, on the CPU. Its program checks its own result.
type rival struct {
	name  string
	start func(*tensor.Session) (program, error)
}

func (r rival) peer() *peer {
	p := &peer{name: r.name}
	host, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
	if err == nil {
		p.inProcess, err = newKilnSide(host, &task{start: r.start}, 1)
	}
	if p.err = err; err == nil {
		_, p.disagreement = p.inProcess.firstResult()
	}
	return p
}
