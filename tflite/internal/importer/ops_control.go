package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
)

var controlOps = map[string]*opRow{
	"WHILE": controlRow(convertWhile).
		withNote(fmt.Sprintf("Unrolled. A loop that only its data ends may take %d iterations", maxDataIterations)),
	"IF": controlRow(convertIf).withNote("A condition that depends on the data runs both branches"),

	"STABLEHLO_COMPOSITE": controlRow(convertComposite).withNote("Runs its decomposition"),

	"CALL_ONCE":       controlRow(convertCallOnce),
	"VAR_HANDLE":      controlRow(convertVarHandle),
	"READ_VARIABLE":   controlRow(convertReadVariable),
	"ASSIGN_VARIABLE": controlRow(convertAssignVariable),
}

// maxDataIterations is how far a loop is unrolled if nothing that is known at import ends it.
const maxDataIterations = 256

// controlRow is the row of an operator that runs subgraphs or uses variables.
func controlRow(convert converter) *opRow {
	row := newRow(0, unlimited, fixedRanges, convert)
	row.controlFlow = true
	return row
}

func convertComposite(c *call) id {
	return c.setOutputValues(c.inline("decomposition_subgraph", c.in)...)
}

// callee returns the subgraph that an option names.
func (c *call) callee(name string) *model.Subgraph {
	index := c.intOption(name)
	abortUnless(index >= 0 && index < len(c.file.Subgraphs), "the model has no subgraph %d", index)
	return c.file.Subgraphs[index]
}

// inline runs the subgraph that an option names, and returns its outputs.
func (c *call) inline(name string, args []value) []value {
	g := c.callee(name)
	values := c.runSubgraph(g, args)
	c.chargeOperations(len(g.Outputs))
	results := make([]value, len(g.Outputs))
	for i, t := range g.Outputs {
		results[i] = c.read(values, t)
	}
	return results
}

// condition returns, as a scalar, the one truth value that values must hold.
func (c *call) condition(values []value) id {
	abortUnless(len(values) == 1, "its condition is not one value")
	abortOn(values[0].err)
	abortUnless(values[0].id != ir.None, "its condition is not a number")
	return c.Reshape(values[0].id, ir.Shape{})
}

// selectValue returns x where the condition holds, and else y. Values that are not numbers must be the same.
func (c *call) selectValue(condition id, x, y value) value {
	if x.id == ir.None || y.id == ir.None || x.id == y.id {
		x.err = cmp.Or(x.err, y.err)
		if x.err == nil && (x.id != y.id || x.resource != y.resource) {
			x.err = fmt.Errorf("operator %d (%s): what a tensor holds depends on the data", c.op.Index, c.op.Name)
		}
		return x
	}
	bothReal := x.imaginary == ir.None && y.imaginary == ir.None
	abortUnless(c.Shape(x.id).Equal(c.Shape(y.id)) && bothReal,
		"whether a tensor has shape %v or %v depends on the data", c.Shape(x.id), c.Shape(y.id))
	return valueOf(c.Select(condition, x.id, y.id))
}

// copyState copies the variables.
func (c *call) copyState() map[variableKey]variable {
	c.chargeOperations(len(c.state) / 8)
	return maps.Clone(c.state)
}

// selectState keeps the variables as they are where the condition holds, and else takes them from others.
func (c *call) selectState(condition id, others map[variableKey]variable) {
	// In the order of their operands, so that the graph is the same each time.
	keys := slices.Collect(maps.Keys(others))
	sort.Slice(keys, func(i, j int) bool {
		a, b := keys[i], keys[j]
		return cmp.Or(cmp.Compare(others[a].id, others[b].id), cmp.Compare(c.state[a].id, c.state[b].id)) < 0
	})
	for _, key := range keys {
		if own, ok := c.state[key]; ok {
			c.state[key] = variable{c.selectValue(condition, own.value, others[key].value), own.storedAs}
		}
	}
}

// convertWhile unrolls a loop. Once the condition depends on the data, a sample whose loop has ended keeps its
// values, while the static ones, such as the counter, go on.
func convertWhile(c *call) id {
	carried := c.in
	results := slices.Clone(c.in)
	running := ir.None  // whether a sample's loop still runs, once that depends on the data
	dataIterations := 0 // those whose condition had no static part
	for {
		c.staticCondition = false
		goesOn := c.condition(c.inline("cond_subgraph", carried))
		switch {
		case c.isStatic(goesOn) && c.staticValues(goesOn)[0] == 0:
			return c.setOutputValues(results...)
		case c.isStatic(goesOn):
		case running == ir.None:
			running = goesOn
		default:
			running = c.Apply(ir.Minimum, running, goesOn)
		}
		if !c.isStatic(goesOn) && !c.staticCondition {
			dataIterations++
		}
		before := c.copyState()
		next := c.inline("body_subgraph", carried)
		abortUnless(len(next) == len(carried), "its body takes %d values and gives %d", len(carried), len(next))
		if running == ir.None {
			carried = next
			results = slices.Clone(next)
			continue
		}
		// A counter may run past the end of a sequence, where no sample's loop gets.
		failed := slices.ContainsFunc(next, func(v value) bool { return v.err != nil })
		if dataIterations > maxDataIterations || dataIterations > 1 && failed {
			c.state = before
			return c.requireEnded(results, running, dataIterations-1)
		}
		c.selectState(running, before)
		for i, v := range next {
			results[i] = c.selectValue(running, v, results[i])
			if c.dependsOnData(v) {
				next[i] = results[i]
			}
		}
		carried = next
	}
}

// requireEnded makes results the loop's outputs. They fail for a sample whose loop is still running.
func (c *call) requireEnded(results []value, running id, iterations int) id {
	message := fmt.Sprintf("the loop of operator %d did not end in %d iterations", c.op.Index, iterations)
	for i, v := range results {
		if c.dependsOnData(v) {
			results[i].id = c.Apply(ir.Require{Message: message}, v.id, running)
		}
	}
	return c.setOutputValues(results...)
}

// convertIf inlines one branch if the condition is static. Otherwise it inlines both, and selects their results.
func convertIf(c *call) id {
	abortUnless(len(c.in) > 0, "it has no condition")
	taken := c.condition(c.in[:1])
	if c.isStatic(taken) {
		branch := "then_subgraph"
		if c.staticValues(taken)[0] == 0 {
			branch = "else_subgraph"
		}
		return c.setOutputValues(c.inline(branch, c.in[1:])...)
	}
	before := c.copyState()
	otherwise := c.inline("else_subgraph", c.maskBranchInputs(c.Not(taken)))
	otherState := c.state
	c.state = before
	results := c.inline("then_subgraph", c.maskBranchInputs(taken))
	abortUnless(len(results) == len(otherwise), "its branches give %d and %d values", len(results), len(otherwise))
	c.selectState(taken, otherState)
	for i := range results {
		results[i] = c.selectValue(taken, results[i], otherwise[i])
	}
	return c.setOutputValues(results...)
}

// maskBranchInputs returns a branch's inputs. Where the branch is not taken, they are ones for real numbers and zeros
// for indices, so that it makes no NaN.
func (c *call) maskBranchInputs(taken id) []value {
	args := slices.Clone(c.in[1:])
	for i, v := range args {
		if !c.dependsOnData(v) {
			continue
		}
		if c.op.Inputs[1+i].IsReal() {
			args[i].id = c.Select(taken, v.id, c.Scalar(1))
		} else {
			args[i].id = c.Apply(ir.Mask, v.id, taken)
		}
	}
	return args
}

func convertCallOnce(c *call) id {
	if g := c.callee("init_subgraph"); !c.initialized[g] {
		c.initialized[g] = true
		c.initializeState(func() { c.inline("init_subgraph", nil) })
	}
	return c.setOutputValues()
}

func convertVarHandle(c *call) id {
	handle := valueOf(ir.None)
	handle.resource = fmt.Sprintf("%.200q in %.200q", c.stringOption("shared_name"), c.stringOption("container"))
	return c.setOutputValues(handle)
}

// resourceName returns the name of the variable that the first input stands for. Old files number them.
func (c *call) resourceName() string {
	if name := c.value(0).resource; name != "" {
		return name
	}
	return fmt.Sprint(c.staticInt(0))
}

func convertAssignVariable(c *call) id {
	c.state[c.resourceName()] = variable{c.value(1), c.op.Inputs[1]}
	return c.setOutputValues()
}

// convertReadVariable reads the stored integers under its own output's quantization, as LiteRT does.
func convertReadVariable(c *call) id {
	abortOn(c.stateErr)
	current, ok := c.state[c.resourceName()]
	abortUnless(ok && len(c.op.Outputs) == 1,
		"the variable %s is read before anything gives it a value", c.resourceName())
	if current.id != ir.None {
		t := c.op.Outputs[0]
		current.id = c.fakeQuantize(c.reinterpret(current.id, current.storedAs, t), t)
	}
	return c.setOutputValues(current.value)
}
