// Package edgeimpulse reads the files of an Edge Impulse export: info.labels, and samples in JSON.
package edgeimpulse

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// LabelsName is the name of the file that labels the others.
const LabelsName = "info.labels"

// maxBytes bounds a file, which is parsed whole.
const maxBytes = 128 << 20

func parse(content *io.SectionReader, into any) error {
	if content.Size() > maxBytes {
		return fmt.Errorf("it is over the limit of %d MiB for JSON", maxBytes>>20)
	}
	text, err := io.ReadAll(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("it is not Edge Impulse's JSON: %w", err)
	}
	return nil
}

// File is an entry of info.labels.
type File struct {
	Path     string `json:"path"`     // from the folder of info.labels
	Category string `json:"category"` // such as "training"
	Label    struct {
		Type  string `json:"type"`
		Label string `json:"label"` // empty unless the type is "label"
	} `json:"label"`
}

// ChangesLabel reports whether the file has labels for stretches of its time, and none as a whole.
func (f File) ChangesLabel() bool { return f.Label.Type == "multi-label" }

// ReadLabels parses info.labels.
func ReadLabels(content *io.SectionReader) ([]File, error) {
	var labels struct {
		Files []File `json:"files"`
	}
	err := parse(content, &labels)
	return labels.Files, err
}

// IsSample reports whether a JSON file starts like a sample.
func IsSample(start []byte) bool {
	return bytes.Contains(start, []byte(`"protected"`)) || bytes.Contains(start, []byte(`"payload"`))
}

// Sample is a recording of some sensors.
type Sample struct {
	Sensors []string
	Rows    [][]float32 // [readings, sensors]
}

// reading is the values at one time. That of a single sensor may be a bare number.
type reading []float32

func (r *reading) UnmarshalJSON(text []byte) error {
	if bytes.Contains(text, []byte("null")) {
		return errors.New("a value is missing")
	}
	if bytes.HasPrefix(text, []byte("[")) {
		return json.Unmarshal(text, (*[]float32)(r))
	}
	*r = make(reading, 1)
	return json.Unmarshal(text, &(*r)[0])
}

// ReadSample parses a file in the data acquisition format.
func ReadSample(content *io.SectionReader) (Sample, error) {
	var file struct {
		Payload struct {
			Sensors []struct {
				Name string `json:"name"`
			} `json:"sensors"`
			Values []reading `json:"values"`
		} `json:"payload"`
	}
	if err := parse(content, &file); err != nil {
		return Sample{}, err
	}
	var sample Sample
	for _, sensor := range file.Payload.Sensors {
		sample.Sensors = append(sample.Sensors, sensor.Name)
	}
	if len(sample.Sensors) == 0 || len(file.Payload.Values) == 0 {
		return Sample{}, errors.New("it lacks payload.sensors or payload.values, which an Edge Impulse sample has")
	}
	for i, values := range file.Payload.Values {
		if len(values) != len(sample.Sensors) {
			return Sample{}, fmt.Errorf("reading %d has %d values, but there are %d sensors",
				i+1, len(values), len(sample.Sensors))
		}
		sample.Rows = append(sample.Rows, values)
	}
	return sample, nil
}
