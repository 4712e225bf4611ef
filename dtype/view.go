package dtype

import "unsafe"

// Element lists the Go types that memory can be viewed as.
type Element interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float32 | float64
}

// View returns memory as the whole elements that it holds, without copying it. It must be aligned for them.
// The view of nil is nil.
func View[T Element](memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/int(unsafe.Sizeof(T(0))))
}

// AsBytes is the reverse of [View].
func AsBytes[T Element](elements []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), len(elements)*int(unsafe.Sizeof(T(0))))
}
