package engine

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/machine"
)

// This file keeps a job within the memory limit. footprint.go says what its parts take.

// Usage is how a program will use memory.
type Usage struct {
	// Peak is the predicted peak resident memory in bytes, caches aside. Limit is zero if there is none.
	Peak, Limit int64
	Strategy    compiler.Strategy

	// own is the part of Peak that the program takes. It needs the transient part of that only while it runs.
	own, transient int64
	// between is what a job needs between the runs of the program that trains, to save or for another program. The
	// transient memory serves for that too. admitsOthers says that it is enough for the leanest other program.
	between      int64
	admitsOthers bool
}

// with adds a plan to the usage of all else.
func (u Usage) with(plan *compiler.Plan) Usage {
	u.own += plan.TotalBytes()
	u.transient = exec.TransientBytes(plan)
	u.Peak += plan.TotalBytes() + u.overhang()
	u.Strategy = plan.Strategy
	return u
}

// overhang is the part of between that the transient memory does not cover.
func (u Usage) overhang() int64 { return max(u.between-u.transient, 0) }

// spare is what the limit leaves.
func (u Usage) spare() int64 { return u.Limit - u.Peak - marginBytes }

// MemoryError says that the memory limit cannot be met. Least is a limit that would do. Both are in bytes.
type MemoryError struct{ Limit, Least int64 }

func (e *MemoryError) Error() string {
	const mib = 1 << 20
	limit := fmt.Sprintf("%.4gMiB", float64(e.Limit)/mib)
	if e.Limit < mib {
		limit = fmt.Sprint(e.Limit, " bytes")
	}
	return fmt.Sprintf("this needs a memory limit of at least %dMiB, and the limit is %s", (e.Least+mib-1)/mib, limit)
}

const (
	// marginBytes is kept free under the limit, for the error of the prediction.
	marginBytes = 3 << 20
	// MaxCacheBytes bounds the caches, of small samples and of the frozen backbone's outputs, together. It also bounds
	// the decoded images and audio that stay in memory.
	MaxCacheBytes = 256 << 20
)

// memoryLimit is the limit in force, or zero if there is none. Resident memory needs addresses, so a lack of those
// lowers even the user's limit.
func (e *Engine) memoryLimit() int64 {
	limit := e.options.MemoryLimit
	if limit == 0 {
		return machine.AvailableMemory() / 5 * 4
	}
	return min(limit, machine.AddressableMemory())
}

// refuse returns the error for a limit that is below least.
func refuse(limit, least int64) error {
	err := &MemoryError{Limit: limit, Least: least}
	if machine.TemporaryMemory() > 0 {
		return fmt.Errorf("%w: %w", err, machine.ErrTemporaryInMemory)
	}
	return err
}

// Refuse returns the MemoryError of a job that lacks that many bytes.
func (e *Engine) Refuse(lacking int64) error {
	limit := e.memoryLimit()
	return refuse(limit, limit+lacking)
}

// Tight reports whether the limit is low enough to bear on anything but the choice of a plan.
func (e *Engine) Tight() bool {
	limit := e.memoryLimit()
	return limit > 0 && limit <= 16*(MaxCacheBytes+e.baseBytes(e.model.Base()))
}

// Reserve counts memory that a job holds beside its programs in all that follows. It replaces the last such figure.
func (e *Engine) Reserve(bytes int64) { e.reserved = bytes }

// Hold counts more such memory, until release is called.
func (e *Engine) Hold(bytes int64) (release func()) {
	e.held += bytes
	return func() { e.held -= bytes }
}

// Admit checks a job that trains, and has another stage that takes stage bytes with no program. It returns what the
// limit leaves throughout, or a MemoryError whose Least suits both. training predicts the usage of the first.
func (e *Engine) Admit(stage int64, training func() (Usage, error)) (spare int64, err error) {
	limit := e.memoryLimit()
	least := e.baseBytes(e.model.Base()) + stage + marginBytes
	usage, err := training()
	if tight, ok := errors.AsType[*MemoryError](err); ok {
		return 0, refuse(limit, max(least, tight.Least))
	}
	if least > limit {
		return 0, refuse(limit, least)
	}
	if err != nil {
		return 0, err
	}
	return min(usage.spare(), limit-least), nil
}

// HasRoomToPlanTraining reports whether the limit holds the copies of the weights that [Engine.Usage] makes. If not, it
// cannot hold their training either.
func (e *Engine) HasRoomToPlanTraining() bool {
	const copies = 3
	base := e.model.Base()
	trainable := e.weights.Trainable(base)
	bytes := e.baseBytes(base)
	for _, c := range base.Constants {
		if trainable.MovesItself(c.Operand) {
			bytes += copies * floatBytes * int64(base.Shape(c.Operand).Size())
		}
	}
	return bytes <= e.memoryLimit()-marginBytes
}

// Spare is what the limit leaves beside the programs that there are now. It may be negative.
func (e *Engine) Spare() int64 {
	programs := e.training.bytes()
	if e.inference != nil {
		programs = max(programs, e.training.lastingBytes()+e.inference.usage.own)
	}
	return e.memoryLimit() - marginBytes - e.baseBytes(e.model.Base()) - programs
}

// fitsBesidePrograms reports whether the limit holds that many bytes beside all of both programs.
func (e *Engine) fitsBesidePrograms(bytes int64) bool {
	bytes += e.baseBytes(e.model.Base()) + e.training.bytes()
	if e.inference != nil {
		bytes += e.inference.usage.own
	}
	limit := e.memoryLimit()
	return limit == 0 || bytes <= limit-marginBytes
}

// vacateFor takes the transient memory from the program that trains, if that many more bytes need it.
func (e *Engine) vacateFor(bytes int64) {
	if e.training != nil && !e.fitsBesidePrograms(bytes) {
		e.training.vacate()
	}
}

// TrainingProgram returns the program that trains, ready to run. It can also predict and score with the unrounded
// weights.
func (e *Engine) TrainingProgram() (*Program, error) {
	t := e.training
	if !t.vacated {
		return t.program, nil
	}
	t.vacated = false
	err := e.ReleaseInference()
	e.MakeRoom(t.program.usage.transient + t.cacheBytes)
	return t.program, err
}

// FitsBesideTraining reports whether that many more bytes would still leave the room that training has asked for.
func (e *Engine) FitsBesideTraining(bytes int64) bool {
	if e.training != nil {
		bytes += e.training.program.usage.overhang()
	}
	return !e.Tight() || bytes <= e.Spare()
}

// MakeRoom gives the heap's garbage back to the system, if that many more bytes might otherwise pass the limit.
// The collector would not do so in time, as it sees neither the limit nor the memory of programs.
func (e *Engine) MakeRoom(bytes int64) {
	if limit := e.memoryLimit(); limit > 0 && machine.ResidentMemory()+bytes > limit-marginBytes {
		debug.FreeOSMemory()
	}
}
