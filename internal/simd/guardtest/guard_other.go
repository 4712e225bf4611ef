//go:build !unix

package guardtest

import "testing"

// Memory has no guard pages here.
func Memory(_ *testing.T, bytes int) []byte { return make([]byte, bytes) }
