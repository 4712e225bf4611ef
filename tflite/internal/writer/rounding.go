package writer

import "github.com/hone/hone/tflite/internal/model"

// IsQuantized reports whether [Save] rounds the named constant to narrow integers, with scales that follow its own
// values alone.
func IsQuantized(file *model.File, name string) bool {
	c := file.Constants[name]
	if c == nil {
		return false
	}
	_, err := file.Decode(c)
	return err == nil && ownsQuantization(c)
}

// RoundingError returns new values of a constant less those that [Save] would store. It is nil unless the constant
// [IsQuantized] and has that many values.
func RoundingError(file *model.File, name string, values []float32) []float32 {
	c := file.Constants[name]
	if !IsQuantized(file, name) || len(values) != c.Size() {
		return nil
	}
	storage := *c.Storage
	storage.Quantization = storage.Quantization.Fit(values)
	data := make([]byte, storage.Bytes())
	storage.Write(data, values)
	difference := storage.Read(data, len(values))
	for i, x := range values {
		difference[i] = x - difference[i]
	}
	return difference
}

// GridOf returns the values that [Save] can store for a constant with new values. It is nil unless the constant
// [IsQuantized], is dense and has that many values.
func GridOf(file *model.File, name string, values []float32) *model.Grid {
	c := file.Constants[name]
	if !IsQuantized(file, name) || len(values) != c.Size() || c.Positions != nil {
		return nil
	}
	return model.NewGrid(c.Storage, values)
}
