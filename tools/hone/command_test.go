package main_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tools/hone/demo"
)

// newShell runs the test binary, which TestMain turns into the command.
func newShell(t *testing.T) honetest.Shell { return honetest.NewShell(t, os.Executable) }

func TestDemo(t *testing.T) {
	s := newShell(t)
	records := s.Records("demo")
	require.Less(t, records[0].Number("accuracy"), 0.4)
	require.Greater(t, records[len(records)-1].Number("accuracy"), 0.88)
	s.Write("test.npz", demo.Test)
	saved := s.Records("eval demo-tuned.tflite --data test.npz")
	require.InDelta(t, records[len(records)-1].Number("loss"), saved[0].Number("loss"), 1e-5)
}

func TestTrainEvalPredict(t *testing.T) {
	s := newShell(t).WithStripes()
	const train = "train model.tflite --data data.npz "
	records := s.Records(train + "--val data.npz --optimizer adam --lr 0.01 --epochs 12 --out tuned.tflite")
	require.Len(t, records, 13)
	for _, key := range []string{"epoch", "loss", "accuracy", "val_loss", "val_accuracy", "step_ms"} {
		require.Positive(t, records[11].Number(key), key)
	}
	require.Equal(t, "done", records[12]["event"])
	score := s.Records("eval tuned.tflite --data data.npz")[0]
	require.InDelta(t, 40, score.Number("samples"), 0)
	require.InDelta(t, 1, score.Number("accuracy"), 0)
	require.InDelta(t, records[12].Number("val_loss"), score.Number("loss"), 1e-6)

	text, _ := s.Run(0, "predict tuned.tflite --data data.npz")
	require.Contains(t, text, "\n38: class 2 (")
	s.Run(0, "predict tuned.tflite --data data.npz --out scores.npz")
	scores := honetest.OpenData(t, s.Path("scores.npz"))
	require.Equal(t, []dataset.Field{{Name: "y0", Shape: []int{3}, Type: "float32"}}, scores.Fields())
	last := honetest.Rows(t, scores, "y0")[39]
	require.InDeltaSlice(t, s.Records("predict tuned.tflite --data data.npz")[39]["y0"], last, 1e-7)

	_, progress := s.Run(0, train+"--val-split 0 --epochs 1 --out model.tflite")
	const plainLines = `^head: kept, with its 3 classes\ntask: classify, with the loss cce\n` +
		`epoch 1/1  loss \S+  accuracy \S+  \S+ ms/step\n$`
	require.Regexp(t, plainLines, progress, "plain lines away from a terminal")
	require.NotEqual(t, honetest.Stripes().Bytes(t), s.Read("model.tflite"))
}

func TestInspectAndBench(t *testing.T) {
	s := newShell(t).WithStripes()
	text, _ := s.Run(0, "inspect model.tflite --train last:1")
	for _, want := range []string{
		`float32 +\[1,8,8,1\] +image`,
		`CONV_2D +2`,
		`frozen +second`,
		`trains +head bias`,
		`predict +cpu +2 Conv2D`,
		`train +cpu +.*\d`,
		`51 values train`,
	} {
		require.Regexp(t, want, text)
	}
	odd := &modeltest.Model{}
	odd.Output(odd.Op("WHERE", nil, odd.Input("\x1b[2J", 1)))
	s.Write("odd.tflite", odd.Bytes(t))
	text, _ = s.Run(0, "inspect odd.tflite")
	require.Regexp(t, "cannot train: .*WHERE", text)
	require.NotContains(t, text, "\x1b")

	t.Setenv("HONE_ISA", "portable")
	bench := s.Records("bench model.tflite --steps 4 --profile")[0]
	require.Equal(t, "portable", bench["isa"])
	require.InDelta(t, 4, bench.Number("steps"), 0)
	require.Contains(t, fmt.Sprint(bench["profile"]), "Conv2DGrad")
}

func TestCommandsPassWeightsOn(t *testing.T) {
	s := newShell(t).WithStripes()
	s.Write("classes.txt", []byte("rows\ncolumns\nplain\nunseen\n"))
	const model = " model.tflite --head replace --classes classes.txt "
	s.Run(0, "export"+model+"--weights-out first.npz")
	s.Run(0, "train"+model+"--data data.npz --weights-in first.npz --weights-out last.npz --out board.tflite")
	s.Run(0, "export"+model+"--weights-in last.npz --out server.tflite")
	require.Equal(t, s.Read("board.tflite"), s.Read("server.tflite"))
	unsaved, _ := s.Run(0, "eval"+model+"--data data.npz --weights-in last.npz")
	saved, _ := s.Run(0, "eval server.tflite --data data.npz")
	require.Equal(t, saved, unsaved)

	_, message := s.Run(1, "export model.tflite --weights-in last.npz --out other.tflite")
	require.Contains(t, message, "other classes")
	_, message = s.Run(2, "export model.tflite --head replace --out other.tflite")
	require.Contains(t, message, "--classes")
	require.NotContains(t, s.Files(), "other.tflite")
}
