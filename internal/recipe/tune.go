package recipe

import (
	"os"
	"strconv"
	"sync"
)

var tuned sync.Map

func tune(name string, x float64) float64 {
	if v, ok := tuned.Load(name); ok {
		return v.(float64)
	}
	if v, err := strconv.ParseFloat(os.Getenv("T_"+name), 64); err == nil {
		x = v
	}
	tuned.Store(name, x)
	return x
}

// Tune is temporary.
func Tune(name string, x float64) float64 { return tune(name, x) }
