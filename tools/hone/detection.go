package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
)

func maxDetectionsFlag(command *cobra.Command, config *hone.Config) {
	countFlag(command.Flags(), &config.Detection.MaxDetections, "max-detections",
		"at most `N` detections a photo, in the place of the limit in a detector's file")
}

func minScoreFlag(command *cobra.Command, config *hone.Config) {
	parsedFlag(command.Flags(), &config.Detection.MinScore, parseMinScore, "min-score",
		"`SCORE` from which a detector's boxes count (default 0.25, or 0.5 for FOMO)")
}

// parseMinScore reads zero, which a Config would take for the default, as the least score above it.
func parseMinScore(text string) (float64, error) {
	const least = 1e-30
	score, err := parseFloat64(text)
	if inRange := score >= 0 && score <= 1; err != nil || !inRange {
		return 0, errors.New("it must be a number from 0 to 1")
	}
	return max(score, least), nil
}

// detects reports whether a trainer's model is to be taken for a detector, before any data is known.
func detects(trainer *hone.Trainer) bool {
	task := trainer.Config().Task
	mayDetect := task == hone.AutoTask && trainer.MaskClasses() == nil || task == hone.ObjectDetection
	return mayDetect && trainer.ObjectClasses() != nil
}
