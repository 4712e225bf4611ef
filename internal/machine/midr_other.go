//go:build !arm64 || !linux || purego

package machine

func currentDesign() design { return design{} }
