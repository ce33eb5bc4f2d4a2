package ground

import "github.com/kiln/kiln/internal/app/survey"

// Kappa returns Cohen's measure of how well two lists of classes agree on which points are ground.
func Kappa(a, b []int32) float64 {
	var inA, inB, same float64
	for i := range a {
		if a[i] == survey.Ground {
			inA++
		}
		if b[i] == survey.Ground {
			inB++
		}
		if (a[i] == survey.Ground) == (b[i] == survey.Ground) {
			same++
		}
	}
	n := float64(len(a))
	chance := (inA*inB + (n-inA)*(n-inB)) / (n * n)
	return (same/n - chance) / (1 - chance)
}
