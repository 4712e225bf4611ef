package recipe

import (
	"errors"
	"slices"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/incremental"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
)

// This file keeps a Fit from forgetting the classes of which its data has too few samples.

// protection is the part of a run's state that serves that.
type protection struct {
	// scarce lists those classes.
	scarce []int
	// earlier has the statistics that the head will be solved from, and merged those that it has been. Both may be nil.
	earlier, merged *incremental.Statistics
	// lost estimates the accuracy that the scarce classes have lost. It is nil where nothing shows that.
	lost *float64
}

// Absence is what a run knows of the classes that its data lacks, or has only a stray sample of.
type Absence struct {
	Classes int
	// Validated says that the validation data has enough samples of each.
	Validated bool
	// Lost, if not nil, estimates the accuracy that they have lost.
	Lost *float64
}

// scarceClasses lists the classes that a model knows, and that it would forget if all of it trained on some data.
// earlier may be nil.
func scarceClasses(h task.Histogram, earlier *incremental.Statistics, isSigmoid bool) (scarce []int) {
	if h.Empty() {
		return nil
	}
	commonest := slices.Max(h.Counts)
	addsClass := h.Untrained != nil
	for class, count := range h.Counts {
		isStray := count <= maxStrays && commonest >= strayRatio*count
		isOutnumbered := commonest >= scarceRatio*count
		isFew := addsClass && count <= maxFewSamples
		var isScarce bool
		switch {
		case h.IsUntrained(class):
		case count == 0:
			isScarce = true
		case isSigmoid:
			isScarce = isStray && earlier != nil
		case isStray || isFew && isOutnumbered:
			isScarce = true
		case isFew || isOutnumbered:
			isScarce = earlier != nil && 2*count < earlier.Count(class)
		}
		if isScarce {
			scarce = append(scarce, class)
		}
	}
	return scarce
}

// planProtection decides whether to rehearse the classes that are absent from the data.
func (r *Run) planProtection(byDefault bool) {
	loader := r.train.Loader
	isSigmoid := loader.Variant.IsOneSigmoid(0)
	if loader.Losses[0].IsCrossEntropy() {
		r.protection.scarce = scarceClasses(r.histogram, r.network.Statistics(), isSigmoid)
	}
	canForget := r.histogram.Absent() > 0 && loader.Losses[0].IsCrossEntropy() && !isSigmoid
	r.protects = canForget && r.options.Protect.or(byDefault)
}

// planHeadOnly freezes all but the head where classes are scarce, unless the user has chosen other weights and the data
// has more than half of the classes. It comes after [Run.planProtection].
func (r *Run) planHeadOnly(byDefault bool) {
	n, selection := r.network, r.options.Selection
	if r.protection.scarce == nil || !r.options.Protect.or(byDefault) {
		return
	}
	isSigmoid := r.train.Loader.Variant.IsOneSigmoid(0)
	absent, classes := r.histogram.Absent(), len(r.histogram.Counts)
	mostlyAbsent := 2*absent > classes || isSigmoid && absent > 0
	if headSuffices := selection.IsAll() || selection.IsHead() || mostlyAbsent; !headSuffices {
		return
	}
	if _, solvable := solvableHead(r.train.Loader); solvable {
		r.protection.earlier = n.Statistics()
	}
	r.histogram.Remembered = r.protection.earlier != nil
	_, probeable := r.probeableHead()
	r.headOnly = r.histogram.Remembered || probeable && !isSigmoid
}

// solves reports whether the head comes from statistics.
func (r *Run) solves() bool { return r.headOnly && r.protection.earlier != nil }

// rehearses reports whether the run has synthetic samples.
func (r *Run) rehearses() bool { return (r.protects || r.headOnly) && !r.solves() }

// isProtected reports whether a class's row must be kept out of the linear probe.
func (r *Run) isProtected(class int) bool {
	if r.headOnly {
		return slices.Contains(r.protection.scarce, class)
	}
	return r.protects && r.histogram.IsAbsent(class)
}

// lesson returns the training samples as one, and whether the head can take it.
func (r *Run) lesson() (*lesson, bool) {
	head, solvable := solvableHead(r.train.Loader)
	return &lesson{
		network: r.network, head: head, samples: r.train.Unaugmented(), untrained: r.histogram.Untrained,
		classOf: func(sample int32) int { return int(r.histogram.Classes[sample]) },
	}, solvable && !r.histogram.Empty()
}

// imprints reports whether the run adds rows to a head of which there are no statistics.
func (r *Run) imprints() bool {
	_, solvable := r.lesson()
	return r.headOnly && solvable && !r.solves() && r.histogram.Untrained != nil
}

// fitHead does all the training of a head-only run, and otherwise the linear probe, whose multiplier it returns.
func (r *Run) fitHead(control loop.Control) (multiplier float32, err error) {
	r.noteProtection()
	l, solvable := r.lesson()
	if !r.headOnly || !solvable {
		return r.linearProbe(control)
	}
	r.network.Engine.MakeRoom(r.lessonBytes())
	isa, p := r.network.Engine.ISA(), &r.protection
	before := l.currentHead()
	var standIns incremental.Samples
	switch {
	case r.solves():
		err = l.solve(control, p.earlier)
		p.merged = r.network.Statistics()
		if l.head.Outputs > 1 { // Gaussian stand-ins would favour a solved head over one that has trained
			before = p.earlier.Solve(isa, before, p.earlier)
		}
		r.network.Engine.MakeRoom(r.lessonBytes())
		standIns = p.earlier.Draw(isa, before, p.scarce)
	case r.imprints():
		var others incremental.Matrix
		others, err = l.imprint(control, r.train.Loader.Listed(r.rehearsal.samples()))
		standIns = before.Label(isa, others)
	default:
		standIns, err = r.probeWithCare(control, l, before)
	}
	if err != nil {
		return notProbed, err
	}
	l.untrained = r.network.UntrainedClasses()
	if standIns.Classes != nil {
		p.lost = new(incremental.Loss(isa, before, l.currentHead(), standIns, p.scarce))
	}
	return notProbed, nil
}

// probeWithCare fits the rows of the classes that the data has, and keeps as much of that change as is worth what it
// takes from the others. It returns their stand-ins.
func (r *Run) probeWithCare(control loop.Control, l *lesson, before incremental.Head) (incremental.Samples, error) {
	if _, err := r.linearProbe(control); err != nil {
		return incremental.Samples{}, err
	}
	samples, err := l.features(control)
	if err != nil {
		return incremental.Samples{}, err
	}
	isa, scarce := r.network.Engine.ISA(), r.protection.scarce
	standIns := before.Mirror(samples, scarce)
	return standIns, l.setHead(incremental.Temper(isa, before, l.currentHead(), samples, standIns, scarce))
}

// lessonBytes bounds the memory of the run's lesson: that of a head-only run, or the one that takes statistics.
func (r *Run) lessonBytes() int64 {
	l, solvable := r.lesson()
	switch {
	case r.solves():
		return lessonBytes(l.head, incremental.StandIns/2)
	case r.headOnly && solvable:
		return lessonBytes(l.head, incremental.StandIns/2+min(r.train.Count, 2*maxHeldSamples))
	case r.takesStatistics():
		return lessonBytes(l.head, statisticsBlock)
	}
	return 0
}

// takesStatistics reports whether the run ends by summing up its samples, which are of all classes.
func (r *Run) takesStatistics() bool {
	n := r.network
	l, solvable := r.lesson()
	hasAllClasses := !r.headOnly && r.histogram.Absent() == 0 && !n.Weights.Imported()
	return solvable && hasAllClasses && n.KeepsStatistics() && l.head.Width*l.head.Outputs <= maxStatisticsValues
}

func (r *Run) noteProtection() {
	note, scarce := r.network.Note, len(r.protection.scarce)
	switch {
	case r.solves():
		note("protecting the classes that the data lacks (%d): the head is solved from the model's class statistics "+
			"and the new samples", scarce)
	case r.headOnly:
		note("protecting the classes that the data lacks (%d): the model has no class statistics, so their rows of "+
			"the head stay as they are. If they are not needed, %v or %v learns more",
			scarce, setting.Config("Head", "replace"), setting.Config("Protect", string(Off)))
	case r.protects:
		note("protecting the classes that the data lacks (%d), by pseudo-rehearsal on synthetic samples",
			r.histogram.Absent())
	}
}

// keepStatistics gives the network statistics of its final weights, if the run has seen all classes one way or another.
func (r *Run) keepStatistics(control loop.Control) error {
	n := r.network
	if r.solves() {
		n.SetStatistics(r.protection.merged)
		return nil
	}
	if !r.takesStatistics() {
		return nil
	}
	if err := r.ReleaseBestWeights(); err != nil { // they are the current ones, and the program needs their room
		return err
	}
	l, _ := r.lesson()
	bytes := r.lessonBytes()
	release := n.Engine.Hold(bytes)
	defer release()
	n.Engine.MakeRoom(bytes)
	statistics, err := l.summarize(control, nil)
	if tight, ok := errors.AsType[*engine.MemoryError](err); ok {
		n.Note("class statistics are not saved: %v", tight)
		return nil
	}
	if err == nil {
		n.SetStatistics(statistics.WithErrorRate(likelyErrorRate(r.position.Saved)))
	}
	return err
}

// likelyErrorRate draws the error rate of few validation samples, or of none, towards a usual one.
func likelyErrorRate(validation feed.Scores) float64 {
	const usual, worth = 0.1, 5 // samples
	samples := float64(validation.Samples)
	return ((1-validation.Metrics[feed.Accuracy])*samples + usual*worth) / (samples + worth)
}

// absence describes the scarce classes, given the outcomes of the validation samples.
func (r *Run) absence(outcomes []feed.Outcome) Absence {
	validated := map[int]int{}
	for _, outcome := range outcomes {
		validated[outcome.Wanted]++
	}
	isUnchecked := func(class int) bool { return validated[class] < minValidated }
	p := &r.protection
	return Absence{Classes: len(p.scarce), Validated: !slices.ContainsFunc(p.scarce, isUnchecked), Lost: p.lost}
}
