package modelfile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network/networktest"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

func TestVariantsAreImportedOnceAndFewAreKept(t *testing.T) {
	model := networktest.New(t, networktest.Identity(2)).Model
	withRows := func(rows int) *modelfile.Variant {
		v, err := model.Variant(modelfile.Layout{Shapes: []ir.Shape{{rows, 2}}})
		require.NoError(t, err)
		return v
	}
	base, first := model.Base(), withRows(2)
	require.Equal(t, ir.Shape{2, 2}, first.OutputShape(0))
	require.Same(t, first, withRows(2))
	for rows := 3; rows < 10; rows++ {
		withRows(rows)
	}
	require.NotSame(t, first, withRows(2))
	require.Same(t, base, model.Base())

	head, found := base.Head(0)
	require.True(t, found && head.Linear)
	require.Equal(t, "w", base.NameOf(head.Filter))
	head, _ = first.Head(0)
	require.False(t, head.Linear, "it has two rows of features")
}

func TestAPathChoosesTheDestination(t *testing.T) {
	file := networktest.New(t, networktest.Identity(2)).Model.File()
	dir := t.TempDir()
	for name, want := range map[string]tflite.Format{"a.CIRCLE": tflite.Circle, "a.bin": tflite.TFLite} {
		path := filepath.Join(dir, name)
		destination, err := file.DestinationFor(path)
		require.NoError(t, err)
		require.Equal(t, modelfile.Destination{Path: path, Format: want}, destination)
	}
	destination, err := file.DestinationFor(dir + string(os.PathSeparator))
	require.NoError(t, err)
	require.NotNil(t, destination.Package)
}
