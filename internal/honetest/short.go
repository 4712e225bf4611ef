package honetest

import "testing"

// SkipIfShort leaves a test that trains for long out of the runs under emulation and under the race detector.
func SkipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for long")
	}
}
