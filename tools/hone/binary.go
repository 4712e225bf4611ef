package main

import (
	"fmt"

	"github.com/hone/hone"
)

// binaryRecord scores a model that says yes or no. What the data cannot show is nil.
type binaryRecord struct {
	decisionRecord
	AUC           *number          `json:"auc,omitempty"`
	NegativeHours float64          `json:"negative_hours,omitempty"`
	Suggested     *suggestedRecord `json:"suggested,omitempty"`
}

// decisionRecord scores it at one threshold.
type decisionRecord struct {
	Precision          float64 `json:"precision"`
	Recall             *number `json:"recall,omitempty"`
	FalseAlarms        *int    `json:"false_alarms,omitempty"`
	FalseAlarmsPerHour *number `json:"false_alarms_per_hour,omitempty"`
}

type suggestedRecord struct {
	Threshold float32 `json:"threshold"`
	decisionRecord
}

// newBinaryRecord returns nil for any other model.
func newBinaryRecord(b hone.BinaryMetrics) *binaryRecord {
	if b.Positives+b.Negatives == 0 {
		return nil
	}
	record := &binaryRecord{decisionRecord: newDecisionRecord(b, b.Decisions), NegativeHours: b.NegativeHours}
	if b.HasBoth() {
		record.AUC = new(number(b.AUC))
		record.Suggested = &suggestedRecord{float32(b.Threshold), newDecisionRecord(b, b.AtThreshold)}
	}
	return record
}

func newDecisionRecord(b hone.BinaryMetrics, d hone.Decisions) decisionRecord {
	record := decisionRecord{Precision: d.Precision}
	if b.Positives > 0 {
		record.Recall = new(number(d.Recall))
	}
	if b.Negatives > 0 {
		record.FalseAlarms = new(d.FalseAlarms)
	}
	if b.NegativeHours > 0 {
		record.FalseAlarmsPerHour = new(number(d.FalseAlarmsPerHour))
	}
	return record
}

// decisionsText formats the recall and the false alarms, each after two spaces and with a prefix to its name.
func decisionsText(prefix string, b hone.BinaryMetrics, d hone.Decisions) (text string) {
	if b.Positives > 0 {
		text += fmt.Sprintf("  %srecall %.4f", prefix, d.Recall)
	}
	if b.Negatives > 0 {
		text += fmt.Sprintf("  %sfalse_alarms %d/%d", prefix, d.FalseAlarms, b.Negatives)
	}
	return text
}

// binaryText has the lines that follow the scores of a model that says yes or no, each after a line break.
func binaryText(b hone.BinaryMetrics) (text string) {
	perHour := func(d hone.Decisions) string {
		return fmt.Sprintf("%.4g false alarms an hour", d.FalseAlarmsPerHour)
	}
	if b.NegativeHours > 0 {
		text += fmt.Sprintf("\n%s, in %.3g hours of long recordings", perHour(b.Decisions), b.NegativeHours)
	}
	if !b.HasBoth() {
		return text
	}
	text += fmt.Sprintf("\nprecision %.4f  auc %.4f\nsuggested threshold %.6g:%s",
		b.Precision, b.AUC, b.Threshold, decisionsText("", b, b.AtThreshold))
	if b.NegativeHours > 0 {
		text += "  " + perHour(b.AtThreshold)
	}
	return text
}
