package dataset

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hone/hone/internal/atomicfile"
)

// LabelsBeside returns the path of the list of classes that lies beside a model's file, or "" if there is none. For
// m.tflite it is m_labels.txt, labels.txt or labelmap.txt.
func LabelsBeside(model string) string {
	stem := strings.TrimSuffix(filepath.Base(model), filepath.Ext(model))
	for _, name := range []string{stem + "_labels.txt", "labels.txt", "labelmap.txt"} {
		path := filepath.Join(filepath.Dir(model), name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path
		}
	}
	return ""
}

// WriteLabels writes a class's name on each line, and replaces a file whole or not at all. If like is not empty, it
// is the path of a list for [ReadLabels], whose heading, numbering and line ends the new one gets. A line break in a
// name becomes a space.
func WriteLabels(path string, labels []string, like string) error {
	form := labelList{lineEnd: "\n"}
	if like != "" {
		var err error
		form, err = readLabelList(like)
		if err != nil {
			return err
		}
	}
	var text strings.Builder
	for _, line := range form.above {
		text.WriteString(line + form.lineEnd)
	}
	for class, label := range labels {
		line := strings.NewReplacer("\r\n", " ", "\r", " ", "\n", " ").Replace(label)
		if form.gap != "" {
			line = fmt.Sprint(class, form.gap, line)
		}
		if extension(path) == ".csv" {
			line = asCell(line)
		}
		text.WriteString(line + form.lineEnd)
	}
	return atomicfile.Write(path, []byte(text.String()))
}

// asCell quotes a table's cell if it needs that.
func asCell(text string) string {
	var row strings.Builder
	_ = csv.NewWriter(&row).WriteAll([][]string{{text}}) // a builder takes all
	return strings.TrimSuffix(row.String(), "\n")
}
