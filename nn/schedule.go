package nn

import "math"

// Schedule gives the factor on the learning rate at each step, counted from 0.
type Schedule func(step int) float64

// Cosine falls from 1 to final along half a cosine over so many steps, and stays there.
func Cosine(steps int, final float64) Schedule {
	return func(step int) float64 {
		return final + (1-final)*(1+math.Cos(math.Pi*min(1, float64(step)/float64(max(1, steps)))))/2
	}
}

// StepDecay multiplies by factor after every so many steps.
func StepDecay(every int, factor float64) Schedule {
	return func(step int) float64 { return math.Pow(factor, float64(step/max(1, every))) }
}

// Warmup rises evenly to 1 over so many steps, and then follows another
// schedule from its start, or stays at 1 if that is nil.
func Warmup(steps int, then Schedule) Schedule {
	return func(step int) float64 {
		if step < steps {
			return float64(step+1) / float64(steps)
		}
		return then.at(step - steps)
	}
}

func (s Schedule) at(step int) float64 {
	if s == nil {
		return 1
	}
	return s(step)
}
