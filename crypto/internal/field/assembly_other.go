//go:build purego || !amd64

package field

func (*Field) useIFMA() {}

func (*Field) withLimbs() *Field { return nil }

func prefetchRows(_, _ *uint64, _ *uint32, _, _ int) {}
