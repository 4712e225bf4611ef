package main_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
)

func TestLabelFilesFollowTheModel(t *testing.T) {
	const list, extended = "0 up\r\n1 flat\r\n2 down\r\n", "0 up\r\n1 flat\r\n2 down\r\n3 bent\r\n"
	s := newShell(t).WithStripes()
	honetest.WriteStripeImages(t, s.Path("same"), "down", "flat", "up")
	honetest.WriteStripeImages(t, s.Path("more"), "bent", "flat", "up")
	s.Write("labels.txt", []byte(list))
	s.Write("app/names.txt", []byte(list))
	const train = "train model.tflite --input-range 0:1 --epochs 1 --out tuned.tflite "

	_, notes := s.Run(0, train+"--data same --labels-out same.txt")
	require.Equal(t, list, string(s.Read("same.txt")))
	require.NotContains(t, notes, "no longer fits")

	_, notes = s.Run(0, train+"--data more")
	require.Contains(t, notes, "labels.txt no longer fits the model")
	require.Contains(t, notes, "--labels-out")
	require.Equal(t, list, string(s.Read("labels.txt")))
	s.Run(0, "export tuned.tflite --labels-out plain.txt")
	require.Equal(t, "up\nflat\ndown\nbent\n", string(s.Read("plain.txt")))

	_, notes = s.Run(0, "export model.tflite --classes plain.txt --labels app/names.txt --labels-out app/names.txt")
	require.Equal(t, extended, string(s.Read("app/names.txt")))
	require.NotContains(t, notes, "no longer fits")

	s.Run(0, "train model.tflite --data data.npz --epochs 1 --out tuned.tflite --labels-out kept.txt")
	require.Equal(t, list, string(s.Read("kept.txt")))

	s.Write("same/log.csv", []byte("x,y\n1,2\n"))
	s.Write("same/earlier.txt", []byte(list))
	s.Run(0, train+"--data same --labels-out same/earlier.txt")
	for _, path := range []string{
		"model.tflite", "tuned.tflite", "same/up/2.png", "same/log.csv", "plain.txt --classes plain.txt",
	} {
		_, message := s.Run(1, train+"--data same --labels-out "+path)
		require.Contains(t, message, "would overwrite")
	}
}
