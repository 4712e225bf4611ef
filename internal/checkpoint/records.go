package checkpoint

import "fmt"

// This file is the stored form of version 1, as docs/checkpoints.md describes it. Each JSON name and each array's name
// is part of the format. No record holds a type of another package, so that renaming things there changes no file.

// State is what a checkpoint has beside its arrays. Either Fit or Online is nil.
type State struct {
	Identity Identity `json:"Identity"`
	// Steps counts all updates, and OptimizerSteps those since the optimizer started afresh.
	Steps          int `json:"Steps"`
	OptimizerSteps int `json:"OptimizerSteps"`
	// Threads, ISA and Strategy decide the rounding.
	Threads  int      `json:"Threads"`
	ISA      string   `json:"ISA"`
	Strategy Strategy `json:"Strategy"`
	// Generator is the state of dropout's random numbers.
	Generator Random `json:"Generator"`
	// Clamps has the bounds that each of a quantized model's ranges trains with. They may be infinite, and so are
	// stored as the bits of two float32s.
	Clamps map[int][2]uint32 `json:"Clamps"`
	Fit    *Fit              `json:"Fit,omitempty"`
	Online *Online           `json:"Stream,omitempty"`
}

// Strategy is the compiler's choices.
type Strategy struct {
	MicroBatch         int  `json:"MicroBatch"`
	Arenas             int  `json:"Arenas"`
	Shards             int  `json:"Shards"`
	LowMemory          bool `json:"Lean"`
	CheckpointSegments int  `json:"Segments"`
}

// Random is a place in a seed's sequence of random numbers.
type Random struct {
	Seed   uint64 `json:"Seed"`
	Offset uint64 `json:"Offset"`
}

// Fit is the record of a Fit.
type Fit struct {
	History History `json:"History"`
	// Steps counts those of the epoch under way. Loss is the sum over its Samples so far.
	Steps              int     `json:"Taken"`
	Samples            int     `json:"Samples"`
	Loss               float64 `json:"Loss"`
	ElapsedNanoseconds int64   `json:"Elapsed"`
	// BestScore is the lowest validation score, and BestEpochScore the lowest of an epoch, which was Waited epochs ago.
	BestScore      float64 `json:"Best"`
	BestEpochScore float64 `json:"BestEpoch"`
	Waited         int     `json:"Waited"`
	Halvings       int     `json:"Halvings"`
	// Epochs is the number that was asked for.
	Epochs int `json:"Epochs"`
	// Metrics has the state of each output's metric in the epoch under way. Accuracy's is its right answers and its
	// tries. An output with no metric has two zeros.
	Metrics [][]int64 `json:"Hits"`
	// HeldOut has a bit for each sample, the lowest first, which is set if that is held out. It is empty if none is.
	HeldOut []byte `json:"Held"`
	// HeadOnly and Unmirrored are what the recipe decided.
	HeadOnly   bool `json:"HeadOnly"`
	Unmirrored bool `json:"Unmirrored"`
	// Result is the digest of the tuned model, once there is one. SourceIsResult says that the run's own model is the
	// result of an earlier one.
	Result         string `json:"Result"`
	SourceIsResult bool   `json:"Later"`
}

// History is a Fit's finished epochs and its scores.
type History struct {
	Epochs []Epoch `json:"Epochs"`
	Kept   int     `json:"Kept"`
	Before Scores  `json:"Before"`
	Saved  Scores  `json:"Saved"`
}

// Epoch is a finished epoch.
type Epoch struct {
	Number          int    `json:"Number"`
	Train           Scores `json:"Train"`
	Validation      Scores `json:"Validation"`
	StepNanoseconds int64  `json:"StepTime"`
}

// Scores is how a model did on some samples. Accuracy applies if Classifies.
type Scores struct {
	Samples    int     `json:"Samples"`
	Loss       float64 `json:"Loss"`
	Accuracy   float64 `json:"Accuracy"`
	Classifies bool    `json:"Classifies"`
	// Others has the metrics other than accuracy, by name.
	Others map[string]float64 `json:"Others,omitempty"`
}

// Online is the record of online training.
type Online struct {
	// Losses has each output's loss, and Labels the head's classes.
	Losses   []string `json:"Losses"`
	Labels   []string `json:"Labels"`
	Halvings int      `json:"Halvings"`
	// Afresh says that weights were set after the last step, so that the optimizer starts again.
	Afresh bool `json:"Afresh"`
	// Held is the number of samples in the replay buffer, of those Offered. Random picks among them.
	Held    int    `json:"Kept"`
	Offered int    `json:"Offered"`
	Random  Random `json:"Draws"`
	// Statistics has the class statistics that go with the weights, if there are any.
	Statistics []byte     `json:"Statistics,omitempty"`
	Protected  *Protected `json:"Protected,omitempty"`
}

// Protected is the record of online training in which only the head learns.
type Protected struct {
	// Earlier has any statistics of the samples from before those in the replay buffer.
	Earlier []byte `json:"Earlier"`
	// Untrained marks any classes that had learned nothing when it started.
	Untrained []bool `json:"Untrained"`
}

// An array's name is one of these, and then that of the weight which it belongs to.
const (
	// WeightPrefix is for the values that the optimizer moves, and BestPrefix for those that a Fit would keep.
	WeightPrefix = "weight/"
	BestPrefix   = "best/"
	// CentrePrefix is for the mean input at which a bias trains.
	CentrePrefix = "centre/"
	// ChangedPrefix is for a weight that has changed, and that the optimizer does not hold now.
	ChangedPrefix = "changed/"
)

// MomentName names the array of one of the optimizer's moments for a weight.
func MomentName(moment int, weight string) string { return fmt.Sprintf("moment%d/%s", moment, weight) }

// ReplayName names the array of one of the replay buffer's fields.
func ReplayName(field int) string { return fmt.Sprint("kept/", field) }
