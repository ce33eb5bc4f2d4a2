//go:build !purego

package cpu

// widenBrain and narrowBrain convert the first elements between bfloat16 and
// float32, and return how many they have done.
func widenBrain(name Tier, dst []float32, src []uint16) int {
	done := brainVectors(name, len(src))
	if done > 0 {
		avx2WidenBrain(dst[:done:len(dst)], src[:done])
	}
	return done
}

func narrowBrain(name Tier, dst []uint16, src []float32) int {
	done := brainVectors(name, len(src))
	if done > 0 {
		avx2NarrowBrain(dst[:done:len(dst)], src[:done])
	}
	return done
}

func brainVectors(name Tier, n int) int {
	if name == Portable || len(tiers) == 1 {
		return 0
	}
	return n &^ 15
}
