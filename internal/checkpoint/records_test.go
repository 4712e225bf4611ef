package checkpoint

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
)

// version1 has every name of the first format's state, each with a value that is not zero.
const version1 = `{
"Identity": {"Model": "m", "Weights": "w", "Data": "d", "Validation": "v", "Recipe": {"seed": "5"},
	"Defaults": {"epochs": 10}},
"Steps": 1, "OptimizerSteps": 2, "Threads": 3, "ISA": "neon",
"Strategy": {"MicroBatch": 4, "Arenas": 5, "Shards": 6, "Lean": true, "Segments": 7},
"Generator": {"Seed": 8, "Offset": 9}, "Clamps": {"1": [10, 11]},
"Fit": {
	"History": {
		"Epochs": [{"Number": 1, "StepTime": 12,
			"Train": {"Samples": 13, "Loss": 0.5, "Accuracy": 0.25, "Classifies": true},
			"Validation": {"Samples": 14, "Loss": 1.5, "Accuracy": 0.75, "Classifies": true}}],
		"Kept": 1,
		"Before": {"Samples": 15, "Loss": 2.5, "Accuracy": 0.125, "Classifies": true},
		"Saved": {"Samples": 16, "Loss": 3.5, "Accuracy": 0.375, "Classifies": true}},
	"Taken": 17, "Samples": 18, "Loss": 4.5, "Elapsed": 19, "Best": 5.5, "BestEpoch": 6.5, "Waited": 20,
	"Halvings": 21, "Epochs": 22, "Hits": [[23, 24]], "Held": "AvA=", "HeadOnly": true,
	"Unmirrored": true, "Result": "r", "Later": true},
"Stream": {"Losses": ["cce"], "Labels": ["cat"], "Halvings": 25, "Afresh": true, "Kept": 26, "Offered": 27,
	"Draws": {"Seed": 28, "Offset": 29}}
}`

func TestTheRecordsHaveTheNamesOfVersion1(t *testing.T) {
	var state State
	require.NoError(t, json.Unmarshal([]byte(version1), &state))
	written, err := json.Marshal(state)
	require.NoError(t, err)
	require.JSONEq(t, version1, string(written))

	names := []string{WeightPrefix, BestPrefix, CentrePrefix, ChangedPrefix, MomentName(2, "w"), ReplayName(1)}
	require.Equal(t, []string{"weight/", "best/", "centre/", "changed/", "moment2/w", "kept/1"}, names)
}

// A field that had no tag, or a type of another package, would change the format when it is renamed.
func TestEveryStoredNameIsSpelledOut(t *testing.T) {
	var check func(record reflect.Type)
	check = func(record reflect.Type) {
		switch record.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			check(record.Elem())
		case reflect.Struct:
			require.Equal(t, reflect.TypeFor[State]().PkgPath(), record.PkgPath())
			for field := range record.Fields() {
				require.NotEmpty(t, field.Tag.Get("json"), "%s.%s", record.Name(), field.Name)
				check(field.Type)
			}
		}
	}
	check(reflect.TypeFor[State]())
}
