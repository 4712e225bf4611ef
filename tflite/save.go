package tflite

import (
	"maps"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
	"github.com/hone/hone/tflite/internal/writer"
)

// Changes is what training did to a model.
type Changes struct {
	// Signature is the entry point that trained. The others follow it where they share its weights' data.
	Signature string
	// Values has new row-major values, by [Constant.Name].
	Values map[string][]float32
	// Computed has more, and takes the place of Values where both have a name. Saving may call each function several
	// times, and keeps one result at a time, so the values of a large model need never exist all at once.
	Computed map[string]func() []float32
	// Ranges has new bounds, by the index in [Graph.Ranges].
	Ranges map[int]ir.Clamp
	// Format converts the file, and Training makes it circle+. By default both stay as they are.
	Format   Format
	Training *Training
	// Metadata has new data for entries of the model's list of metadata, by name. Nil removes one.
	Metadata map[string][]byte
}

// Save returns a new file with the changes, stored in the file's own types. Biases are requantized to suit.
// All else is kept, such as metadata and fields that hone does not know, and with no change so is every byte.
func (f *File) Save(changes Changes) ([]byte, error) {
	values := map[string]func() []float32{}
	for name, given := range changes.Values {
		values[name] = func() []float32 { return given }
	}
	maps.Copy(values, changes.Computed)
	return writer.Save(f.parsed(), writer.Changes{
		Signature: changes.Signature,
		Values:    values,
		Ranges:    changes.Ranges,
		Format:    model.Format(changes.Format),
		Training:  (*model.Training)(changes.Training),
		Metadata:  changes.Metadata,
	})
}

// NewClass stands, among the rows of [File.WithHead], for a class whose weights start at zero.
const NewClass = writer.NewClass

// WithHead returns a copy of the file with other classes. Each of rows is the old class that it continues, or NewClass.
// A model that ends in an embedding gets a dense layer and a softmax added, in its output's type.
func (f *File) WithHead(signature string, rows []int) ([]byte, error) {
	return writer.WithHead(f.parsed(), signature, rows)
}

// Export writes a forward graph as a model of floats. Its weights, and no other constants, train when it is imported.
// Dropout stays in it as an operator of hone's own, which [File.Save] takes out.
func Export(g *ir.Graph) ([]byte, error) { return writer.Export(g) }
