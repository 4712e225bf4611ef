package delimited

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hone/hone/internal/colname"
)

// This file knows the columns that hold a time or an ID, and sees in them where a recording ends.

var (
	// timeWords and idWords mark such a column wherever they stand in a heading.
	timeWords = strings.Fields("time timestamp timestamps datetime date elapsed uptime millis micros epoch unix " +
		"zeit zeitstempel tiempo")
	idWords = strings.Fields("id idx")
	// countWords may as well name a reading, such as that of an index finger.
	countWords = strings.Fields("index seq sequence counter tick ticks temps")

	// The others mark one only in a heading that has no other words: "t_ms" is a time, and "acc_ms" is not.
	unitWords = strings.Fields("t ts s ms us µs ns sec secs second seconds msec milliseconds " +
		"microseconds nanoseconds")
	numberWords = strings.Fields("n no nr num number sample row line frame packet step record")
	sourceWords = strings.Fields("subject user participant session trial recording")
)

// headingWords are those of a heading, less any unit in brackets.
type headingWords struct {
	words    []string
	numbered bool // as the sensors t1 and s2 are
}

func wordsOf(heading string) headingWords {
	if unit := strings.IndexAny(heading, "(["); unit > 0 {
		heading = heading[:unit]
	}
	return headingWords{words: colname.Words(heading), numbered: strings.ContainsAny(heading, "0123456789")}
}

func (h headingWords) hasAny(list []string) bool {
	return slices.ContainsFunc(h.words, func(word string) bool { return slices.Contains(list, word) })
}

func (h headingWords) hasOnly(lists ...[]string) bool {
	isOther := func(word string) bool { return !slices.Contains(slices.Concat(lists...), word) }
	return len(h.words) > 0 && !h.numbered && !slices.ContainsFunc(h.words, isOther)
}

// namesSource reports whether the column says who or what was recorded.
func (h headingWords) namesSource() bool {
	return h.hasAny(sourceWords) && h.hasOnly(sourceWords, idWords, numberWords)
}

// isCounter reports whether a column's heading is that of a time or an ID. The rows must bear a doubtful one out.
func (t *Table) isCounter(data []row, column int) bool {
	h := wordsOf(t.heading(column))
	isSure := h.hasAny(timeWords) || h.hasAny(idWords) || h.namesSource()
	isDoubtful := h.hasAny(countWords) || h.hasOnly(unitWords, numberWords)
	return isSure || isDoubtful && seldomFalls(t.stepsOf(data, column))
}

// readTime returns a number, or the seconds of a time such as 2024-01-31 23:59:59.5.
func (t *Table) readTime(cell string) (float64, bool) {
	if !strings.Contains(cell, ":") {
		switch t.mark { // less any thousands separators
		case point:
			cell = strings.ReplaceAll(cell, ",", "")
		case comma:
			cell = strings.ReplaceAll(cell, ".", "")
		}
		return readPlain(strings.Replace(cell, ",", ".", 1))
	}
	for _, layout := range []string{time.DateTime, time.TimeOnly, time.RFC3339, "2006-01-02T15:04:05"} {
		if moment, err := time.Parse(layout, cell); err == nil {
			return float64(moment.Unix()) + float64(moment.Nanosecond())/1e9, true
		}
	}
	return 0, false
}

// stepsOf returns, sorted, how a column grows from each row to the next. It is nil if some row has no time or number.
func (t *Table) stepsOf(data []row, column int) (steps []float64) {
	var last float64
	for i, r := range data {
		value, ok := t.readTime(r.cell(column))
		if !ok {
			return nil
		}
		if i > 0 {
			steps = append(steps, value-last)
		}
		last = value
	}
	slices.Sort(steps)
	return steps
}

func seldomFalls(steps []float64) bool { return len(steps) == 0 || steps[len(steps)/10] >= 0 }

// rises reports whether a column grows in every row, over more rows than chance allows.
func rises(steps []float64) bool {
	const leastSteps = 7
	return len(steps) >= leastSteps && steps[0] > 0
}

// marker is a column that shows where one recording ends and the next starts.
type marker struct {
	column int
	// maxStep is how far a time may move within a recording. It is zero for a column that must not change at all.
	maxStep  float64
	lastCell string
	lastTime float64
}

// findMarkers finds the columns of times, and those that name a subject or a session.
func (t *Table) findMarkers(data []row) {
	// A step that is ten times as long as nine in ten is no jitter, nor the pause between a radio's packets.
	const jumpSteps = 10
	for column, role := range t.roles {
		h := wordsOf(t.heading(column))
		switch {
		case role == target:
		case h.namesSource():
			t.markers = append(t.markers, marker{column: column})
		case h.hasAny(timeWords), h.hasOnly(unitWords), column == 0 && t.header == nil:
			steps := t.stepsOf(data, column)
			forward := slices.DeleteFunc(slices.Clone(steps), func(step float64) bool { return step <= 0 })
			isTime := 10*len(forward) >= 9*len(steps) || h.hasAny(timeWords) && seldomFalls(steps)
			if isTime && len(forward) > 0 {
				t.markers = append(t.markers, marker{column: column, maxStep: jumpSteps * forward[len(forward)*9/10]})
			}
		}
	}
}

// jumpsAt takes in the next row, and reports whether it starts another recording.
func (t *Table) jumpsAt(m *marker, r row) bool {
	cell, before := r.cell(m.column), *m
	if cell == "" || cell == m.lastCell {
		return false
	}
	m.lastCell = cell
	if m.maxStep == 0 {
		return before.lastCell != ""
	}
	m.lastTime, _ = t.readTime(cell) // what is no time is a jump
	return before.lastCell != "" && math.Abs(m.lastTime-before.lastTime) > m.maxStep
}
