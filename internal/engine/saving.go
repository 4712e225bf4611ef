package engine

import (
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
)

// This file keeps the rounding of weights, and the encoding of a model's file, within the memory limit.

// AdmitSaving checks that the model's file can be encoded. A program that trains has left room for that.
func (e *Engine) AdmitSaving() error {
	if e.training != nil || !e.Tight() {
		return nil
	}
	if lacking := e.savingBytes() - e.Spare(); lacking > 0 {
		return e.Refuse(lacking)
	}
	return nil
}

// MakeRoomToCopy is [Engine.MakeRoom] for encoding the model's file, or for importing the result.
func (e *Engine) MakeRoomToCopy() {
	if bytes := 2 * e.savingBytes(); bytes > negligibleBytes {
		e.MakeRoom(bytes)
	}
}

// negligibleBytes is well within the margin. Asking the system about its memory takes longer than copying so few.
const negligibleBytes = 128 << 10

// largeTransientBytes is the transient memory that is worth giving back under any limit. Touching it again takes far
// less time than saving or calibrating such a model.
const largeTransientBytes = 32 << 20

// MakeWay frees what the programs can do without, if that is much, or if saving or calibrating would not fit beside it.
func (e *Engine) MakeWay() (err error) {
	if t := e.training; t != nil {
		bytes := max(t.program.usage.between, e.savingBytes())
		if bytes > negligibleBytes && !e.fitsBesidePrograms(bytes) {
			err = e.ReleaseInference()
			e.vacateFor(bytes)
		}
		t.vacateIfLarge()
	}
	e.MakeRoomToCopy()
	return err
}

func (t *Training) vacateIfLarge() {
	if t.program.usage.transient >= largeTransientBytes {
		t.vacate()
	}
}

// Encode returns the content of the model's file with the changes.
func (e *Engine) Encode(changes modelfile.Changes) ([]byte, error) {
	if err := e.MakeWay(); err != nil {
		return nil, err
	}
	changes.Computed = e.Paced(changes.Computed)
	data, err := e.model.Encode(changes)
	e.MakeRoomToCopy()
	return data, err
}

// Paced returns the same weights. Now and then, before it computes one, it makes room for the work on that. The garbage
// of those before would otherwise gather beside the copies of the file.
func (e *Engine) Paced(weights params.Computed) params.Computed {
	const leastBytes = 1 << 20
	base := e.model.Base()
	used := e.roundingBytes(base).working
	room := max(used, leastBytes)
	paced := params.Computed{}
	for name, compute := range weights {
		paced[name] = compute
		id, known := base.Operand(name)
		if !known {
			continue
		}
		bytes := workingCopies * floatBytes * int64(base.Shape(id).Size())
		paced[name] = func() []float32 {
			used += bytes
			if used > room {
				used = bytes
				e.MakeRoom(room + int64(len(base.File.Data))) // a new file's pages count only once they are written
			}
			return compute()
		}
	}
	return paced
}
