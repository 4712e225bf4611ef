package main

import (
	"fmt"

	"github.com/hone/hone"
)

// detectionRecord scores a detector.
type detectionRecord struct {
	MAP50   float64       `json:"map50"`
	MAP     float64       `json:"map"`
	Classes []classRecord `json:"classes"`
}

// classRecord scores one of a detector's classes. What the data cannot show is nil.
type classRecord struct {
	Label     string   `json:"label"`
	Boxes     int      `json:"boxes"`
	Found     int      `json:"found"`
	AP50      *float64 `json:"ap50"`
	AP        *float64 `json:"ap"`
	Precision *float64 `json:"precision"`
	Recall    *float64 `json:"recall"`
}

// newDetectionRecord returns nil for any other model.
func newDetectionRecord(m *hone.DetectionMetrics) *detectionRecord {
	if m == nil {
		return nil
	}
	record := &detectionRecord{MAP50: m.MAP50, MAP: m.MAP, Classes: []classRecord{}}
	for _, c := range m.Classes {
		class := classRecord{Label: c.Label, Boxes: c.Boxes, Found: c.Found}
		if c.Boxes > 0 {
			class.AP50, class.AP, class.Recall = &c.AP50, &c.AP, &c.Recall
		}
		if c.Found > 0 {
			class.Precision = &c.Precision
		}
		record.Classes = append(record.Classes, class)
	}
	return record
}

// jsonMAP returns a detector's two means for a record, or nil twice.
func jsonMAP(m hone.Metrics) (at50, overall *float64) {
	if m.Detection == nil {
		return nil, nil
	}
	return &m.Detection.MAP50, &m.Detection.MAP
}

// mapText formats a detector's two means, each after two spaces and with a prefix to its name.
func mapText(prefix string, m *hone.DetectionMetrics) string {
	if m == nil {
		return ""
	}
	return fmt.Sprintf("  %smap50 %.4f  %smap %.4f", prefix, m.MAP50, prefix, m.MAP)
}

// detectionText is the table of a detector's classes, after a line break.
func detectionText(m *hone.DetectionMetrics) string {
	if m == nil || m.Classes == nil {
		return ""
	}
	rows := []string{"class\tboxes\tfound\tprecision\trecall\tap50\tap"}
	for _, c := range newDetectionRecord(m).Classes {
		row := fmt.Sprintf("%s\t%d\t%d", oneLine(c.Label), c.Boxes, c.Found)
		for _, figure := range []*float64{c.Precision, c.Recall, c.AP50, c.AP} {
			if figure == nil {
				row += "\t-"
			} else {
				row += fmt.Sprintf("\t%.4f", *figure)
			}
		}
		rows = append(rows, row)
	}
	return "\n" + table(rows)
}
