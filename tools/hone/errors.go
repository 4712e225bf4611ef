package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/hone/hone"
)

// flagOf has the flag for each setting that the library's errors name.
var flagOf = map[string]string{
	"Config.Classes":                 "--classes",
	"Config.Detection.MaxDetections": "--max-detections",
	"Config.Detection.MinScore":      "--min-score",
	"Config.Loss":                    "--loss",
	"Config.Frontend":                "--frontend",
	"Config.Head":                    "--head",
	"Config.InputRange":              "--input-range",
	"Config.Labels":                  "--labels",
	"Config.Mean":                    "--mean",
	"Config.Outputs":                 "--output",
	"Config.Positive":                "--positive",
	"Config.Resize":                  "--resize",
	"Config.SampleRate":              "--sample-rate",
	"Config.Std":                     "--std",
	"Config.Task":                    "--task",
	"dataset.Columns":                "--columns",
	"dataset.Decimal":                "--decimal",
	"dataset.LabelColumn":            "--label-column",
	"dataset.Separator":              "--separator",
	"dataset.SkipBad":                "--skip-bad",
	"dataset.WindowStep":             "--window-step",
}

// withFlags returns an error's message, with a flag in the place of each setting that it names.
func withFlags(err error) string {
	message := err.Error()
	for {
		named, ok := errors.AsType[*hone.SettingError](err)
		if !ok {
			return message
		}
		message = strings.Replace(message, named.Error(), named.Describe(asFlag), 1)
		err = named.Unwrap()
	}
}

// asFlag writes a setting as it is given on the command line: the flag, once for each value.
func asFlag(s hone.Setting) string {
	flag := cmp.Or(flagOf[s.Name], s.Name)
	if len(s.Values) == 0 {
		return flag
	}
	return flag + " " + strings.Join(s.Values, " "+flag+" ")
}
