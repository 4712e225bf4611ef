package tests

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
)

// The table of inference times also compares outputs, which is all that a test can rely on.
func TestPredictorsOnTwoThreadsMatchLiteRT(t *testing.T) {
	if testing.Short() {
		t.Skip("starts other programs")
	}
	printed := honetest.Python(t, "tools/peers/inference.py", "^(dtln1|recommend|deeplabv3_f32|vww_mbv1_f32)",
		"--models", modeltest.Shared(t, "models"), "--threads", "2", "--rounds", "1", "--seconds", "0", "--json")
	var table struct {
		Rows []struct {
			Model string
			Error *float64 `json:"hone_error"`
		}
	}
	require.NoError(t, json.Unmarshal(printed, &table))
	require.Len(t, table.Rows, 4)
	for _, row := range table.Rows {
		require.NotNil(t, row.Error, row.Model)
		require.Less(t, *row.Error, 1e-5, row.Model)
	}
}
