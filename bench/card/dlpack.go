package main

import (
	"os/exec"
	"time"
)

// dlpack runs peers/sharing.py, which has kiln's Python package beside it. In a rehearsal PyTorch may have no GPU.
func (m *machine) dlpack() part {
	p := m.part(m.cuda, "dlpack", 90*time.Second, m.python, "-B", carried("peers/sharing.py"))
	if m.rehearse {
		p.command = append(p.command, "--rehearse")
	}
	const find = "from importlib.util import find_spec; assert find_spec('numpy') and find_spec('torch')"
	if p.skip == "" && exec.Command(m.python, "-c", find).Run() != nil {
		p.skip = m.python + " lacks PyTorch or NumPy"
	}
	return p
}
