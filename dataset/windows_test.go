package dataset

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// logOf returns a table whose row i has i and -i, and the i-th letter as its label. A space makes a blank line.
func logOf(labels string) string {
	var text strings.Builder
	text.WriteString("up,down,label\n")
	row := 0
	for _, label := range labels {
		if label != ' ' {
			fmt.Fprintf(&text, "%d,%d,%c", row, -row, label)
			row++
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func openTable(t *testing.T, name, text string, options ...Option) Table {
	source, err := Open(writeFile(t, name, []byte(text)), options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source.(Table)
}

func TestWindowsStayWithinALabelAndARecording(t *testing.T) {
	for _, c := range []struct {
		labels        string
		step          int
		starts, class []float32
	}{
		{"aaaaaaabbb", 0, []float32{0, 3, 7}, []float32{0, 0, 1}},
		{"aaaabbcccc", 1, []float32{0, 1, 6, 7}, []float32{0, 0, 1, 1}},
		{"aaa aa aaa aaaa", 0, []float32{0, 5, 8}, []float32{0, 0, 0}},
		{"aaaa aaaaa", 0, []float32{0, 3, 6}, []float32{0, 0, 0}},
		{"a a a a a a", 0, []float32{0, 3}, []float32{0, 0}},
		{"7777333", 0, []float32{0, 4}, []float32{7, 3}},
	} {
		table := openTable(t, "log.csv", logOf(c.labels), WindowStep(c.step))
		windows, err := table.Windows(Window{Columns: []int{1, 0}, Rows: 3, Shape: []int{3, 2}})
		require.NoError(t, err)
		var want []float32
		for _, start := range c.starts {
			want = append(want, -start, start, -start-1, start+1, -start-2, start+2)
		}
		require.InDeltaSlice(t, want, readAll(t, windows, 0), 0, c.labels)
		require.Len(t, want, 6*windows.Len())
		require.Equal(t, c.class, readAll(t, windows, 1), c.labels)
	}
}

func TestWindowsEndWhereTheTimeJumpsOrTheSubjectChanges(t *testing.T) {
	const rows, second = 40, 22 // the row that starts the second recording
	parted, whole := []float32{0, 10, 22}, []float32{0, 10, 20, 30}
	thousands := func(n int) string { return strings.TrimPrefix(fmt.Sprintf("%d,%03d", n/1000, n%1000), "0,") }
	for _, c := range []struct {
		heading string
		cell    func(row, recording int) any
		starts  []float32
	}{
		{"timestamp", func(row, n int) any { return 1_700_000_000_000 + int64(10*row+500*n) }, parted},
		{"t (ms)", func(row, n int) any { return 20 * (row - second*n) }, parted},
		{"Time", func(row, n int) any { return fmt.Sprintf("2024-01-31 10:0%d:00.%02d", n, row) }, parted},
		{"subject_id", func(_, n int) any { return n }, parted},
		{"user", func(_, n int) any { return []string{"ann", "bob"}[n] }, parted},
		{"time", func(row, _ int) any { return row / 7 }, whole},
		{"time", func(row, _ int) any { return row + row/4*100 }, whole},
		{"time", func(row, _ int) any { return fmt.Sprintf(`"%s.0"`, thousands(978+row)) }, whole},
		{"userAcceleration", func(_, n int) any { return n }, whole},
		{"trial", func(row, _ int) any { return row / 3 }, whole},
	} {
		log := c.heading + ",row\n"
		for row := range rows {
			log += fmt.Sprintf("%v,%d\n", c.cell(row, row/second), row)
		}
		windows, err := openTable(t, "log.csv", log, Columns("row")).
			Windows(Window{Columns: []int{0}, Rows: 10, Shape: []int{10}})
		require.NoError(t, err)
		var starts []float32
		for window := range slices.Chunk(readAll(t, windows, 0), 10) {
			starts = append(starts, window[0])
		}
		require.Equal(t, c.starts, starts, log)
	}
}

func TestWindowsByColumnAndOfQuantities(t *testing.T) {
	table := openTable(t, "log.csv", logOf("1234"))
	window := Window{Columns: []int{0, 1}, Rows: 2, Shape: []int{2, 2}, ByColumn: true}
	_, err := table.Windows(window)
	require.ErrorContains(t, err, "takes 2 rows of 2 columns at once, but at most 1")
	window.Measured = true
	windows, err := table.Windows(window)
	require.NoError(t, err)
	require.Equal(t, []float32{2, 3, -2, -3}, readAll(t, windows, 0)[4:])
	require.Equal(t, []float32{2, 4}, readAll(t, windows, 1))
	require.Equal(t, "lines 4-5", windows.(Named).Name(1))
}

func TestWindowsCrossTheBlocksOfALongLog(t *testing.T) {
	const rows, size = 30_000, 700
	windows, err := openTable(t, "log.csv", logOf(strings.Repeat("a", rows))).
		Windows(Window{Columns: []int{0}, Rows: size, Shape: []int{size}})
	require.NoError(t, err)
	require.Equal(t, ramp(rows/size*size, 0, rows), readAll(t, windows, 0))
}

func TestWindowsStayWithinAFile(t *testing.T) {
	const sample = `{"protected": {}, "payload": {"sensors": [{"name": "x"}], "values": %s}}`
	source, err := layoutCase{texts: map[string]string{
		"idle.1.json": fmt.Sprintf(sample, "[1, 2.5, 3]"), "idle.2.json": fmt.Sprintf(sample, "[[4], [5e-9]]"),
	}}.tryOpen(t)
	require.NoError(t, err)
	windows, err := source.(Table).Windows(Window{Columns: []int{0}, Rows: 2, Shape: []int{2}})
	require.NoError(t, err)
	require.Equal(t, []float32{1, 2.5, 4, 5e-9}, readAll(t, windows, 0))
	require.Equal(t, "idle.2.json readings 1-2", windows.(Named).Name(1))
	require.Contains(t, strings.Join(windows.(Noted).Notes(), "\n"), "left out 1 of the 5 rows")
}

func TestTableOptions(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		options []Option
		want    []float32
	}{
		"columns":          {"a,gps,b\n1,,2\n3,NaN,4", []Option{Columns("B", "1")}, []float32{2, 1, 4, 3}},
		"expected":         {"a,g,b\n1,5,2\n3,?,4", []Option{Expect([]string{"b", "a"}, "")}, []float32{2, 1, 4, 3}},
		"expected numbers": {"1,5,2\n3,6,4", []Option{Expect([]string{"3", "1"}, "")}, []float32{2, 1, 4, 3}},
		"expected label":   {"a,sign\n1,5", []Option{Expect(nil, "sign")}, []float32{1}},
		"unexpected":       {"a,b\n1,2", []Option{Expect([]string{"c"}, "sign")}, []float32{1, 2}},
		"colons":           {"1:2\n3:4", []Option{Separator(":")}, []float32{1, 2, 3, 4}},
		"thousands":        {"1,234\t2", []Option{Decimal(".")}, []float32{1234, 2}},
		"decimal commas":   {"1,234\t2", []Option{Separator("tab"), Decimal(",")}, []float32{1.234, 2}},
		"one column":       {"1,5\n2,5", []Option{Decimal(",")}, []float32{1.5, 2.5}},
		"quoted":           {`"1,5",2`, []Option{Decimal(",")}, []float32{1.5, 2}},
		"monitor's spaces": {"10:15:01.000 -> 1.5 2", nil, []float32{1.5, 2}},
	} {
		require.Equal(t, c.want, readAll(t, openTable(t, "t.csv", c.text, c.options...), 0), name)
	}
	path := writeFile(t, "t.csv", []byte("a,b,label\n1,2,on"))
	for want, option := range map[string]Option{
		`no column is named "c"`:  Columns("a", "c"),
		`is named twice`:          Columns("a", "1"),
		`holds the labels`:        Columns("label"),
		`dataset.Separator must`:  Separator("ab"),
		`dataset.Decimal must`:    Decimal(";"),
		`dataset.WindowStep must`: WindowStep(-1),
	} {
		_, err := Open(path, option)
		require.ErrorContains(t, err, want)
	}
}

func TestTimesAndIDsAreKnown(t *testing.T) {
	const counters, readings = "timestamp,Time (s),t_ms,sampleID,millis,#", "acc_ms,t1,s2,humidity,x"
	row := strings.Repeat("1,", 11)
	for i, column := range openTable(t, "t.csv", counters+" n,"+readings+"\n"+row).Header().Columns {
		require.Equal(t, i < 6, column.Counter, column.Name)
	}
	for _, column := range openTable(t, "t.csv", "thumb,index,t\n1,5,21\n2,3,20\n1,4,21").Header().Columns {
		require.False(t, column.Counter, column.Name)
	}
	var rising strings.Builder
	for i := range 10 {
		fmt.Fprintf(&rising, "%d,%d\n", 1_700_000_000_000+int64(i), i)
	}
	columns := openTable(t, "t.csv", rising.String()).Header().Columns
	require.Equal(t, []Column{{Number: 1, Counter: true}, {Number: 2}}, columns)
}
