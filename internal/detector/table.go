package detector

import "github.com/hone/hone/ir"

// table is an operand read as a row for each prediction: [1, rows, columns], or [1, columns, rows] if it is transposed.
type table struct {
	operand       ir.OperandID
	rows, columns int
	transposed    bool
}

// tableOf reads an operand as a table with its columns last.
func (t *tracer) tableOf(id ir.OperandID) table {
	shape := t.Shape(id)
	return table{operand: id, rows: shape.Size() / shape.Last(), columns: shape.Last()}
}

func (t table) transpose() table { return table{t.operand, t.columns, t.rows, !t.transposed} }

// at returns one of the table's elements.
func (t table) at(row, column int) element {
	if t.transposed {
		return element{t.operand, column*t.rows + row}
	}
	return element{t.operand, row*t.columns + column}
}

// slice takes some columns from x, which has the table's shape. The result is [rows, end - start].
func (t table) slice(b *ir.Builder, x ir.OperandID, start, end int) ir.OperandID {
	if t.transposed {
		return b.Transpose(b.Slice(b.Reshape(x, ir.Shape{t.columns, t.rows}), 0, start, end), 1, 0)
	}
	return b.Slice(b.Reshape(x, ir.Shape{t.rows, t.columns}), 1, start, end)
}

// scoreTable is a table whose last columns, from first on, are the classes' scores.
type scoreTable struct {
	table
	first int
	// background says that the column before those is a background's.
	background bool
	// activation is the sigmoid or the softmax that has made the scores, or nil if they are logits.
	activation ir.Op
}

func (s scoreTable) classes() int { return s.columns - s.first }

// best returns a row's best class and its score.
func (s scoreTable) best(values []float32, row int) (class int, score float32) {
	score = values[s.at(row, s.first).index]
	for column := s.first + 1; column < s.columns; column++ {
		if x := values[s.at(row, column).index]; x > score {
			class, score = column-s.first, x
		}
	}
	return class, score
}

// logits turns x, the table before its activation, into [rows, classes] whose sigmoids are the scores.
func (s scoreTable) logits(b *ir.Builder, x ir.OperandID) ir.OperandID {
	if !isSoftmax(s.activation) {
		return s.slice(b, x, s.first, s.columns)
	}
	logScores := b.Apply(ir.LogSoftmax{}, s.slice(b, x, 0, s.columns))
	return logOdds(b, b.Slice(logScores, 1, s.first, s.columns))
}

// logOdds turns log p into log(p / (1 - p)).
func logOdds(b *ir.Builder, logScores ir.OperandID) ir.OperandID {
	const justAboveOne = 1 + 1e-6 // keeps the logarithm finite
	rest := b.Apply(ir.Sub, b.Scalar(justAboveOne), b.Apply(ir.Exp, logScores))
	return b.Apply(ir.Sub, logScores, b.Apply(ir.Log, rest))
}
