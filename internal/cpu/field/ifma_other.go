//go:build purego || !amd64

package field

const hasIFMA = false

func (*Field) useIFMA() {}
