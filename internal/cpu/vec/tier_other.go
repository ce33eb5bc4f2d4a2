package vec

import "github.com/kiln/kiln/internal/cpu"

func lookup(cpu.Tier) *tier { return &portable }
