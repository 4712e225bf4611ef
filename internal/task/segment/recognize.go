package segment

import (
	"github.com/hone/hone/internal/imagelayout"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

// maxStride is the most input pixels along a side of one cell of probabilities. Coarser grids are detectors'.
const maxStride = 4

// Recognizes reports whether a model shows that it is a segmenter, with no data to say so. One that could as well give
// an image, a depth map or heat maps does not.
func Recognizes(model *modelfile.Model) bool {
	v := model.Base()
	m, err := ClassMapOf(v)
	if err != nil {
		return false
	}
	if model.MaskLevels(0) != nil || m.ArgMax {
		return true
	}
	image, _ := imagelayout.Of(v.InputShape(0))
	labelled := model.Labels(v, 0) != nil
	fine := maxStride*m.Width >= image.Width
	switch m.Final.Activation.(type) {
	case ir.Softmax:
		return fine
	case nil:
		couldBeImage := m.Channels != 2 && m.Channels <= imagelayout.MaxChannels
		return labelled || !couldBeImage && m.Width == image.Width
	}
	isMask := m.Channels == 1 && image.Channels > 1 // that of a grey input could be its reconstruction
	return fine && (labelled || isMask)
}

// isMediaPipes reports whether a model has the transposed convolution that only MediaPipe's converter writes.
func isMediaPipes(model *modelfile.Model) bool {
	return model.File().Parsed.Summary().Ops["CUSTOM:Convolution2DTransposeBias"] > 0
}
