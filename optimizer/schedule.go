package optimizer

import "math"

// WarmCosine is the factor on the rate at a step counted from 0, out of total. It rises over the first tenth
// of the steps, then falls along half a cosine.
func WarmCosine(step, total int) float64 {
	warm := (total + 9) / 10
	if step < warm {
		return float64(step+1) / float64(warm)
	}
	return (1 + math.Cos(math.Pi*float64(step-warm)/float64(total-warm))) / 2
}
