package ir

import (
	"errors"
	"fmt"
	"slices"
)

// maxScanTurns bounds the turns of a [Scan].
const maxScanTurns = 1 << 16

// Scan is a loop over chunks of sequences. It is unrolled as it is built, so it trains like any other nodes.
type Scan struct {
	// Carry has the values that the first turn starts from.
	Carry []OperandID
	// Inputs must all give the same number of turns.
	Inputs []ScanInput
	// Outputs says how to join each of Body's results.
	Outputs []ScanOutput
	// Body emits one turn, and returns the carry of the next. It may use any other operand whole.
	Body func(carry, chunks []OperandID) (next, results []OperandID)
}

// ScanInput is a sequence that each turn takes Chunk elements of, along Axis. A negative Chunk starts from the end.
// A short last chunk is filled with zeros, on the side where the sequence ran out.
type ScanInput struct {
	Sequence    OperandID
	Axis, Chunk int
}

// ScanOutput joins the turns' results along Axis, Backwards if the first turn's comes last.
// A Length other than zero cuts off what the last turns gave beyond it.
type ScanOutput struct {
	Axis, Length int
	Backwards    bool
}

// Scan emits the loop, and returns the last carry and the joined results.
func (b *Builder) Scan(s Scan) (carry, joined []OperandID) {
	turns, err := s.turns(b)
	carry = slices.Clone(s.Carry)
	pieces := make([][]OperandID, len(s.Outputs))
	for turn := 0; turn < turns && err == nil && b.err == nil; turn++ {
		chunks := make([]OperandID, len(s.Inputs))
		for i, in := range s.Inputs {
			chunks[i] = in.chunk(b, turn)
		}
		var results []OperandID
		carry, results = s.Body(carry, chunks)
		if err = s.checkTurn(b, carry, results); err == nil {
			for i, result := range results {
				pieces[i] = append(pieces[i], result)
			}
		}
	}
	if err != nil {
		b.Fail(fmt.Errorf("Scan: %w", err)) //nolint:staticcheck // it is the op's name
	}
	if b.err != nil {
		return slices.Repeat([]OperandID{None}, len(s.Carry)), slices.Repeat([]OperandID{None}, len(s.Outputs))
	}
	for i, out := range s.Outputs {
		joined = append(joined, out.join(b, pieces[i]))
	}
	return carry, joined
}

func (s Scan) turns(b *Builder) (turns int, err error) {
	if len(s.Inputs) == 0 || s.Body == nil {
		return 0, errors.New("it needs a sequence and a body")
	}
	for i, in := range s.Inputs {
		length, size := b.Dim(in.Sequence, in.Axis), max(in.Chunk, -in.Chunk)
		if length == 0 || size < 1 || size > MaxElements {
			return 0, fmt.Errorf("cannot take chunks of %d along axis %d of %v", in.Chunk, in.Axis, b.Shape(in.Sequence))
		}
		own := (length + size - 1) / size
		if i > 0 && own != turns {
			return 0, fmt.Errorf("one sequence gives %d turns, and another %d", turns, own)
		}
		turns = own
	}
	if turns > maxScanTurns {
		return 0, fmt.Errorf("%d turns are past the limit of %d", turns, maxScanTurns)
	}
	return turns, nil
}

func (s Scan) checkTurn(b *Builder, next, results []OperandID) error {
	if err := b.checkCarried(s.Carry, next); err != nil {
		return err
	}
	if len(results) != len(s.Outputs) {
		return fmt.Errorf("its body gives %d results for %d outputs", len(results), len(s.Outputs))
	}
	for i, out := range s.Outputs {
		if b.Dim(results[i], out.Axis) == 0 || out.Length < 0 {
			return fmt.Errorf("cannot join results of shape %v as %+v", b.Shape(results[i]), out)
		}
	}
	return nil
}

// checkCarried checks that next can take the place of the values that were carried so far.
func (b *Builder) checkCarried(values, next []OperandID) error {
	if slices.Contains(values, None) || slices.Contains(next, None) || !slices.EqualFunc(b.Shapes(values), b.Shapes(next), Shape.Equal) {
		return fmt.Errorf("it carries shapes %v, and goes on with %v", b.Shapes(values), b.Shapes(next))
	}
	return nil
}

func (in ScanInput) chunk(b *Builder, turn int) OperandID {
	length, size := b.Dim(in.Sequence, in.Axis), max(in.Chunk, -in.Chunk)
	start := turn * size
	if in.Chunk < 0 {
		start = length - start - size
	}
	from, to := max(start, 0), min(start+size, length)
	return b.PadAlong(b.Slice(in.Sequence, in.Axis, from, to), in.Axis, from-start, start+size-to)
}

func (out ScanOutput) join(b *Builder, pieces []OperandID) OperandID {
	if out.Backwards {
		slices.Reverse(pieces)
	}
	whole := b.Concat(out.Axis, pieces...)
	switch length := b.Dim(whole, out.Axis); {
	case out.Length == 0:
		return whole
	case out.Backwards:
		return b.Slice(whole, out.Axis, length-out.Length, length)
	default:
		return b.Slice(whole, out.Axis, 0, out.Length)
	}
}
