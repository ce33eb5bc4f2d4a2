//go:build purego || !amd64

package cpu

func widenBrain(Tier, []float32, []uint16) int  { return 0 }
func narrowBrain(Tier, []uint16, []float32) int { return 0 }
