package tflite

import (
	"maps"
	"slices"

	"github.com/hone/hone/ir"
)

// keeper carries a model's variables from one run of its graph to the next, for [Options.KeepState].
type keeper struct {
	*ir.KeptState
	// fixed has the variables that nothing changes once CALL_ONCE has set them. They stay constants.
	fixed map[any]bool
	slots []keptVariable
}

// keptVariable is held as integers of the tensor as, if that is quantized.
type keptVariable struct {
	key any
	as  *tensor
}

// keepState imports the model once without, to see which variables change.
func (im *importer) keepState(main *subgraph) {
	trial := newImporter(im.file, im.options)
	check(trial.try(func() { trial.run(main, nil) }))
	im.keeper = &keeper{KeptState: ir.NewKeptState(im.Builder), fixed: map[any]bool{}}
	for key, initial := range trial.initial {
		im.keeper.fixed[key] = trial.state[key].id == initial
	}
}

// firstValue returns what a variable holds as a run begins, given what it holds in the first.
func (im *importer) firstValue(key any, start id, as *tensor) id {
	k := im.keeper
	if k == nil || k.fixed[key] || start == ir.None {
		return start
	}
	k.slots = append(k.slots, keptVariable{key, as})
	return k.Recall(len(k.slots)-1, start)
}

// initialise runs what sets the variables before the first run.
func (im *importer) initialise(run func()) {
	before := maps.Clone(im.state)
	run()
	var names []string
	for key, now := range im.state {
		if name, ok := key.(string); ok && (before[key].id != now.id || before[key].as != now.as) {
			names = append(names, name)
		}
	}
	slices.Sort(names) // so that the graph is the same each time
	for _, name := range names {
		variable := im.state[name]
		variable.id = im.firstValue(name, variable.id, variable.as)
		im.state[name], im.initial[name] = variable, variable.id
	}
}

// attachState returns the number of inputs and outputs that it adds.
func (im *importer) attachState() int {
	if len(im.keeper.slots) > 0 {
		check(im.lost)
	}
	for slot, variable := range im.keeper.slots {
		if last, ok := im.state[variable.key]; ok {
			check(last.err)
			im.keeper.Store(slot, im.recast(last.id, last.as, variable.as))
		}
	}
	return im.keeper.Attach()
}
