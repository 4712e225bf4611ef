package modelfile

import (
	"errors"
	"fmt"

	"github.com/hone/hone/tflite"
)

// accelerators has the custom op into which each one's compiler packs a model's layers and weights.
var accelerators = map[string]string{
	"CUSTOM:edgetpu-custom-op": "the Edge TPU",
	"CUSTOM:ethos-u":           "an Ethos-U NPU, by Vela",
}

// compiledError explains a failure to import such an op. It returns nil for any other.
func compiledError(err error) error {
	unsupported, ok := errors.AsType[*tflite.UnsupportedOpError](err)
	if !ok || accelerators[unsupported.Op] == "" {
		return nil
	}
	return fmt.Errorf("the model is compiled for %s (%w): train the file from before compiling, "+
		"and then compile the result again", accelerators[unsupported.Op], unsupported)
}
