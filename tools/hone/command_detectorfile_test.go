package main_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/detector/detectortest"
)

func TestInspectDescribesADetector(t *testing.T) {
	s := newShell(t)
	s.Write("ssd.tflite", detectortest.Spec{Family: detectortest.SSD, Labels: []string{"cat", "dog"}}.Bytes(t))
	printed, _ := s.Run(0, "inspect ssd.tflite")
	require.Regexp(t, `family +SSD\s+classes +2\s+max detections +10\s+Labels\s+cat, dog`, printed)
}

func TestADetectorsLabelMapKeepsItsBackgroundLine(t *testing.T) {
	s := newShell(t)
	s.Write("app/detect.tflite", detectortest.Spec{Family: detectortest.SSD, Classes: 2}.Bytes(t))
	s.Write("app/labelmap.txt", []byte("???\r\ncat\r\ndog\r\n"))
	s.Write("classes.txt", []byte("dog\nowl\n"))
	const export = "export app/detect.tflite --classes classes.txt --labels-out new.txt"
	for _, flags := range []string{"", " --labels app/labelmap.txt"} {
		s.Run(0, export+flags)
		require.Equal(t, "???\r\ncat\r\ndog\r\nowl\r\n", string(s.Read("new.txt")))
	}
	_, message := s.Run(1, export+" --labels new.txt")
	require.Contains(t, message, "there are 4 labels, but the detector has 2 classes")
}
