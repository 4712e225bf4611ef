package delimited

import (
	"slices"
	"strings"

	"github.com/hone/hone/internal/colname"
)

var (
	// counterWords mark a time or an ID wherever they stand in a heading.
	counterWords = strings.Fields("time timestamp timestamps datetime date elapsed uptime millis micros epoch unix " +
		"id idx index seq sequence counter tick ticks zeit zeitstempel temps tiempo")
	// weakCounterWords do so only in a heading that has no other words: "t_ms" is a time, and "acc_ms" is not.
	weakCounterWords = strings.Fields("t ts s ms us µs ns sec secs second seconds msec milliseconds microseconds " +
		"nanoseconds n no nr num number sample row line frame packet step record subject user session trial")
)

// namesCounter reports whether a heading is that of a time or an ID.
func namesCounter(heading string) bool {
	if unit := strings.IndexAny(heading, "(["); unit > 0 {
		heading = heading[:unit]
	}
	words := colname.Words(heading)
	isOther := func(word string) bool { return !slices.Contains(weakCounterWords, word) }
	numbered := strings.ContainsAny(heading, "0123456789") // as the sensors t1 and s2 are
	onlyWeak := len(words) > 0 && !numbered && !slices.ContainsFunc(words, isOther)
	return onlyWeak || slices.ContainsFunc(words, func(word string) bool { return slices.Contains(counterWords, word) })
}

// rises reports whether a column's number grows from each row to the next, over more rows than chance allows.
func rises(data []row, column int) bool {
	const leastRows = 8
	var last float64
	for i, r := range data {
		if column >= len(r.cells) {
			return false
		}
		value, ok := readPlain(strings.Replace(r.cells[column], ",", ".", 1))
		if !ok || i > 0 && value <= last {
			return false
		}
		last = value
	}
	return len(data) >= leastRows
}
