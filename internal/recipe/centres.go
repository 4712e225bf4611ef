package recipe

import "github.com/hone/hone/ir"

// CentreOf returns the mean input, by channel, at which a bias trains, or nil if it is not centred. s may be nil.
func (s *Scaling) CentreOf(bias ir.OperandID) []float32 {
	if s == nil {
		return nil
	}
	if l := s.of[bias]; l != nil && l.centred && l.bias == bias {
		return l.meanInput()
	}
	return nil
}

// Recentre replaces the measured centres, before [Scaling.Centre]. read fills in that of a bias, or reports that it has none.
func (s *Scaling) Recentre(read func(bias ir.OperandID, centre []float32) bool) {
	for _, l := range s.layers {
		l.centre = make([]float32, l.channels[0])
		l.centred = l.bias != ir.None && read(l.bias, l.centre)
	}
}

// Unmeasured sets all centres to zero, and returns s. [Scaling.Centre] then gives a graph of the size that will train.
func (s *Scaling) Unmeasured() *Scaling {
	for _, l := range s.layers {
		l.centre = make([]float32, l.channels[0])
	}
	return s
}

func (l *scaledLayer) meanInput() []float32 {
	if l.centre == nil {
		mean, _ := l.in.describe(true)
		for _, x := range mean {
			l.centre = append(l.centre, float32(x))
		}
	}
	return l.centre
}
