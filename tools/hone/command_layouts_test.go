package main_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
)

func TestSplitsWithBadFiles(t *testing.T) {
	s := newShell(t).WithStripes()
	for _, split := range []string{"train", "valid", "test"} {
		honetest.WriteStripeImages(t, s.Path("set/"+split), "rows", "columns")
		s.Write("set/"+split+"/rows/empty.png", nil)
	}
	const train = "train model.tflite --data set --input-range 0:1 --epochs 1 --out tuned.tflite --report run.html"
	_, refusal := s.Run(1, train)
	require.Contains(t, refusal, "--skip-bad")
	require.Equal(t, 3, strings.Count(refusal, "empty.png: the file is empty"))
	_, notes := s.Run(0, train, "--skip-bad")
	require.Equal(t, 3, strings.Count(notes, "empty.png: the file is empty"))

	records := s.Records(train, "--skip-bad")
	done := records[len(records)-1]
	require.Equal(t, []any{"columns", "rows"}, done["labels"])
	scored := s.Records("eval tuned.tflite --data set --skip-bad")[0]
	require.Equal(t, done["test_samples"], scored["samples"])
	require.Equal(t, done["samples"], scored["samples"], "none is held out of the training split")
	require.InDelta(t, done.Number("test_loss"), scored.Number("loss"), 1e-4)
	require.Len(t, s.Records("predict tuned.tflite --data set --skip-bad"), 3*int(scored.Number("samples")))

	_, refusal = s.Run(2, "eval tuned.tflite --data set --window-step 2")
	require.Contains(t, refusal, "--window-step is for a table")
}
