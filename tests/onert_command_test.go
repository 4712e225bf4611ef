package tests

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/tflite"
)

func TestCommandTakesOnertsFiles(t *testing.T) {
	s := newShell(t)
	inputs, classes := stripeBatch(9)
	targets := make([]float32, 27)
	for sample, class := range classes[0] {
		targets[3*sample+int(class)] = 1
	}
	s.write("x.bin", must(binary.Append(nil, binary.LittleEndian, inputs[0]))(t))
	s.write("y.bin", must(binary.Append(nil, binary.LittleEndian, targets))(t))
	s.write("plain.tflite", stripes().Bytes(t))
	s.write("plus.circle", circlePlus(t, tflite.Training{Optimizer: "sgd", LearningRate: 0.25, Loss: "mse", Reduction: "mean", Epochs: 2, BatchSize: 4, Operators: []int{3, 4}}))
	const data = " --data x.bin --targets y.bin --val-split 0"

	want := s.records("train plain.tflite --optimizer sgd --lr 0.25 --loss mse --epochs 2 --batch-size 4 --train head --out a.circle" + data)
	got := s.records("train plus.circle --out package/" + data)
	require.Len(t, got, 3)
	require.Equal(t, want[1].number("loss"), got[1].number("loss"))
	require.Equal(t, "CIR0", string(s.read("a.circle")[4:8]))

	summed := s.records("train plus.circle --reduction sum --lr 0.03125 --batch-size 9 --out c.circle" + data)
	averaged := s.records("train plus.circle --lr 0.28125 --batch-size 9 --out c.circle" + data)
	require.InEpsilon(t, averaged[1].number("loss"), summed[1].number("loss"), 1e-6)

	_, notes := s.run(0, "train package --epochs 1 --optimizer adam --out b.tflite"+data)
	require.Contains(t, notes, "own training settings: learning rate 0.25, loss mse, reduction mean, batch size 4, train last-ops:2\n")
	require.Equal(t, "TFL3", string(s.read("b.tflite")[4:8]))

	m, _ := circleCases()["rms"].build()
	s.write("rms.circle", m.Bytes(t))
	s.write("rows.bin", s.read("x.bin")[:96])
	stdout, message := s.run(1, "train rms.circle --data rows.bin --targets rows.bin --out c.tflite --json")
	require.Contains(t, message, "RMS_NORM")
	require.Empty(t, stdout)
}
