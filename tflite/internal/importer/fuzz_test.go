package importer_test

import (
	"bytes"
	"encoding/gob"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/internal/filetest"
	"github.com/hone/hone/tflite/schema"
)

// validModels are small, and have every operator between them.
var validModels = sync.OnceValue(func() []*model {
	models := []*model{filetest.AwkwardModel(false), filetest.AwkwardModel(true), filetest.TwoSignatures(), spectrum(),
		listLoop(3, 2, lstmCell(2)),
		filetest.IntegerModel("int8", nil), filetest.IntegerModel("int8", []float32{0, 0}),
		filetest.IntegerModel("int16", []float32{2, 3})}
	for _, c := range opCases() {
		m, _ := c.model()
		// A constant in front gives the operator a gradient to pass.
		for _, input := range m.Inputs {
			if position := slices.Index(m.Operators[0].Inputs, input); position >= 0 && m.Tensors[input].Type == "" {
				m.Operators[0].Inputs[position] = m.Op("MUL", nil, input, m.Add(scalar(0.5)))
				slices.Reverse(m.Operators)
				break
			}
		}
		models = append(models, m)
	}
	control, storage := controlCases(), filetest.StorageCases()
	for _, name := range slices.Sorted(maps.Keys(control)) {
		models = append(models, control[name].model)
	}
	for _, name := range slices.Sorted(maps.Keys(storage)) {
		models = append(models, storage[name].Model())
	}
	return append(models, tiedInBlocks())
})

// tiedInBlocks looks a token up in a table of int4 blocks, and multiplies the result by that table.
func tiedInBlocks() *model {
	m := &model{}
	table := m.Blockwise(tensor{Name: "w", Type: "int4", Shape: dims{2, 2}, Data: ramp(4), Scales: ramp(2)})
	row := m.Op("EMBEDDING_LOOKUP", nil, m.As(m.Input("id", 1), "int32", 0, 0), table)
	m.Output(m.Op("FULLY_CONNECTED", nil, row, table))
	return m
}

var operatorNames = sync.OnceValue(func() (names []string) {
	for _, op := range tflite.Operators() {
		names = append(names, op.Name)
	}
	return slices.Sorted(slices.Values(names))
})

// mutator reads its choices from a script. Past the end of that, they are all the first.
type mutator struct{ script []byte }

func (u *mutator) below(count int) int {
	if len(u.script) == 0 || count == 0 {
		return 0
	}
	choice := int(u.script[0]) % count
	u.script = u.script[1:]
	return choice
}

func choose[T any](u *mutator, list ...T) T { return list[u.below(len(list))] }

func (u *mutator) integer() int {
	return choose(u, 1, 2, 3, 4, 5, 0, 0, -1, -1, -2, 7, 16, 17, 64, 255, 1<<16, 1<<24, 1<<27, 1<<28, 1<<30,
		math.MaxInt32, math.MinInt32)
}

func (u *mutator) float() float32 {
	return choose(u, float32(u.integer()), 0.5, 1e-3, 1e-40, 3e38, float32(math.Inf(1)), float32(math.NaN()))
}

// altered changes, inserts or drops one element of a copy.
func altered[T any](u *mutator, list []T, element T) []T {
	list, at := slices.Clone(list), u.below(len(list))
	switch way := u.below(4); {
	case len(list) == 0 || way == 2:
		return slices.Insert(list, u.below(len(list)+1), element)
	case way == 3:
		return slices.Delete(list, at, at+1)
	}
	list[at] = element
	return list
}

// refill keeps a constant's data in step with a small shape.
func refill(t *tensor) {
	shape := ir.Shape(t.Shape)
	small := shape.Check() == nil && shape.Size() <= 1<<12
	if small && len(t.Data) > 0 && t.Sparsity == nil {
		t.Data = slices.Repeat(t.Data, shape.Size()/len(t.Data)+1)[:shape.Size()]
	}
}

func (u *mutator) tensor(t *tensor) {
	switch u.below(8) {
	case 0, 1:
		t.Shape = altered(u, t.Shape, u.integer())
		refill(t)
	case 2, 3:
		if len(t.Data) > 0 {
			t.Data[u.below(len(t.Data))] = choose(u, float32(u.integer()), u.float())
		}
	case 4:
		t.Type = choose(u, schema.Types...)
	case 5:
		t.Type = choose(u, "int8", "uint8", "int16", "int32", t.Type)
		t.Scales = altered(u, t.Scales, choose(u, 0.5, u.float()))
		t.ZeroPoint = choose(u, 0, u.integer())
		t.QuantizedDimension = u.integer()
	case 6:
		t.Variable = u.below(2) == 1
		t.Buffer = choose(u, "", "shared")
		t.Signature = altered(u, t.Shape, -1)
	default:
		if b := t.Blocks; b != nil {
			*choose(u, &b.Size, &b.Scales, &b.ZeroPoints) = u.integer()
			return
		}
		if t.Sparsity == nil {
			t.Data = choose(u, nil, ramp(1))
			refill(t)
			return
		}
		level := &t.Sparsity.Levels[u.below(len(t.Sparsity.Levels))]
		list := choose(u, &t.Sparsity.Order, &t.Sparsity.Blocked, &level.Segments, &level.Indices)
		*list = altered(u, *list, u.integer())
		level.Size = choose(u, level.Size, u.integer())
	}
}

func (u *mutator) option(option schema.Field) any {
	switch option.Kind {
	case schema.Float:
		return choose(u, float32(u.integer()), 0.5, 1e-40, 3e38)
	case schema.Bool:
		return u.below(2) == 1
	case schema.Choice:
		return choose(u, option.Enum...)
	case schema.Ints, schema.Floats:
		return altered(u, dims{u.integer()}, u.integer())
	case schema.Byte:
		return u.below(256)
	case schema.Text, schema.Data:
		return "other"
	}
	return u.integer()
}

func (u *mutator) graph(g *model) {
	if len(g.Operators) == 0 {
		return
	}
	op := &g.Operators[u.below(len(g.Operators))]
	t := u.below(len(g.Tensors))
	switch way := u.below(16); way {
	case 0:
		op.Op = choose(u, operatorNames()...)
		op.Options = nil
	case 1:
		op.Inputs = altered(u, op.Inputs, choose(u, t, t, -1))
	case 2:
		list := choose(u, &op.Outputs, &g.Inputs, &g.Outputs)
		*list = altered(u, *list, t)
	case 3: // a constant becomes an input
		g.Tensors[t].Data = nil
		g.Inputs = append(g.Inputs, t)
	case 4: // one more operator, on a result
		name := choose(u, operatorNames()...)
		inputs := append(slices.Clone(g.Outputs), t)
		g.Outputs = []int{g.Op(name, nil, inputs[:1+u.below(len(inputs))]...)}
	case 5, 6: // a dimension changes wherever it occurs, which leaves many models valid
		from, to := 1+u.below(4), u.integer()
		for i := range g.Tensors {
			if t := &g.Tensors[i]; t.Type != "int32" && slices.Contains(t.Shape, from) {
				t.Shape[choose(u, slices.Index(t.Shape, from), len(t.Shape)-1)] = to
				refill(t)
			}
		}
	case 7, 8, 9:
		if fields := schema.Options[op.Op].Fields; fields != nil {
			field, all := choose(u, fields...), options{}
			maps.Copy(all, op.Options)
			all[field.Name] = u.option(field)
			op.Options = all
		} else {
			op.Custom = altered(u, op.Custom, byte(u.below(256)))
		}
	default:
		u.tensor(&g.Tensors[t])
	}
}

// mutant returns a valid model with a few changes.
func (u *mutator) mutant(t testing.TB) []byte {
	var copied bytes.Buffer
	m, models := &model{}, validModels()
	require.NoError(t, gob.NewEncoder(&copied).Encode(models[(u.below(256)+256*u.below(256))%len(models)]))
	require.NoError(t, gob.NewDecoder(&copied).Decode(m))
	for range 1 + u.below(4) {
		if which := u.below(len(m.Subgraphs) + 1); which > 0 {
			u.graph(&m.Subgraphs[which-1])
		} else {
			u.graph(m)
		}
	}
	return m.Bytes(t)
}

// FuzzModel takes a file, or else a script for a mutator.
func FuzzModel(f *testing.F) {
	for i, m := range validModels() {
		f.Add([]byte{byte(i), byte(i >> 8), 1, 0, 1, 2, 5, 1, 1, 0, 0, 3, 9, 0, 1, 1}, false)
		if i%16 == 0 {
			f.Add(m.Bytes(f), true)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, isFile bool) {
		if !isFile {
			data = (&mutator{data}).mutant(t)
		}
		exercise(t, data)
	})
}

func TestMutants(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	count, trained := 4000, 0
	if testing.Short() {
		count = 400
	}
	for range count {
		script := make([]byte, 64)
		_, _ = random.Read(script) // it never fails
		if exercise(t, (&mutator{script}).mutant(t)) {
			trained++
		}
	}
	require.Greater(t, trained, count/10, "most mutants must not be refused out of hand")
}

// Every truncation, and several values for every byte, reach more offsets than a short fuzz run does.
func TestDamagedFiles(t *testing.T) {
	good := filetest.AwkwardModel(false).Bytes(t)
	stride := 1
	if testing.Short() {
		stride = 13
	}
	for i := 0; i < len(good); i += stride {
		exercise(t, good[:i:i])
		for _, damage := range []byte{0xff, good[i] + 4, good[i] - 1} {
			bad := slices.Clone(good)
			bad[i] = damage
			exercise(t, bad)
		}
	}
}

// exercise takes any bytes as far as they go, and reports whether they trained. What is saved must load again.
func exercise(t *testing.T, data []byte) bool {
	opened, err := hone.OpenBytes(data)
	if err != nil {
		return false
	}
	opened.Summary()
	const samples = 2
	config := hone.Config{Optimizer: hone.SGD, Loss: hone.MSE, Train: "match:", BatchSize: samples, Threads: 1,
		MemoryLimit: 32 << 20}
	if crc32.ChecksumIEEE(data)%2 == 0 { // these kernels check their bounds
		config.ISA = "portable"
	}
	trainer, err := hone.NewTrainer(opened, config)
	if err != nil {
		return false
	}
	defer trainer.Close()
	inputs := ones(trainer.Inputs(), samples)
	targets := ones(trainer.Outputs(), samples)
	if inputs == nil || targets == nil {
		_, _ = trainer.Usage() // it compiles
		return false
	}
	_, errStep := trainer.Step(inputs, targets)
	_, _ = trainer.Predict(inputs)
	saved, err := trainer.Bytes()
	if err != nil {
		return false
	}
	opened, err = hone.OpenBytes(saved)
	require.NoError(t, err)
	if errStep != nil {
		return false
	}
	again, err := hone.NewTrainer(opened, config)
	require.NoError(t, err)
	require.NoError(t, again.Close())
	return true
}

// ones fills tensors, or is nil if they are large.
func ones(tensors []hone.Tensor, samples int) (filled [][]float32) {
	for _, t := range tensors {
		if t.Size() > 1<<20 {
			return nil
		}
		filled = append(filled, slices.Repeat([]float32{1}, samples*t.Size()))
	}
	return filled
}
