package cpu

import "testing"

//go:noinline
func growStack(depth int) byte {
	var frame [512]byte
	if depth == 0 {
		return frame[0]
	}
	return growStack(depth-1) + frame[depth]
}

func TestOnStackFollowsAStackThatMoves(t *testing.T) {
	var values [4]int
	hidden := OnStack(values[:])
	growStack(400)
	values[1] = 7
	if hidden[1] != 7 {
		t.Errorf("got %d through the hidden slice, want 7", hidden[1])
	}
}
