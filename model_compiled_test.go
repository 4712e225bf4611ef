package hone_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite"
)

func TestACompiledModelPointsToItsSource(t *testing.T) {
	for op, want := range map[string]string{"CUSTOM:edgetpu-custom-op": "Edge TPU", "CUSTOM:ethos-u": "Vela"} {
		m := &modeltest.Model{}
		m.Output(m.Op("LOGISTIC", nil, m.Op(op, nil, m.Op("RELU", nil, m.Input("x", 1, 2)))))
		_, err := hone.NewTrainer(openModel(t, m), hone.Config{})
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "train the file from before compiling")
		require.NotContains(t, err.Error(), "Config.Outputs")
		require.ErrorAs(t, err, new(*tflite.UnsupportedOpError))
	}
}
