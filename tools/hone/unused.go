package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// This file refuses the flags that would have no effect.

// addCheck makes a command check its flags before it runs, after any earlier checks.
func addCheck(command *cobra.Command, check func() error) {
	earlier := command.PreRunE
	command.PreRunE = func(command *cobra.Command, args []string) error {
		if earlier != nil {
			if err := earlier(command, args); err != nil {
				return err
			}
		}
		return check()
	}
}

// flagsNeed refuses each of some flags unless one of the needed flags is given too.
func flagsNeed(command *cobra.Command, names []string, needed ...string) {
	addCheck(command, func() error {
		given := command.Flags().Changed
		index := slices.IndexFunc(names, given)
		if index < 0 || slices.ContainsFunc(needed, given) {
			return nil
		}
		return fmt.Errorf("--%s has no effect on %s without --%s",
			names[index], command.Name(), strings.Join(needed, " or --"))
	})
}

// refuseTrainingFlags is for a command that only runs a model. The flags that shape training then serve to make the
// model that a file of weights is for.
func (j *job) refuseTrainingFlags(command *cobra.Command) {
	flagsNeed(command, []string{"train"}, "weights-in")
	flagsNeed(command, []string{"seed"}, "weights-in", "classes")
	addCheck(command, func() error {
		if j.changesHead() && j.weightsIn == "" && j.classes == "" {
			return fmt.Errorf("--head %s has no effect on %s without --weights-in or --classes",
				j.config.Head, command.Name())
		}
		return nil
	})
}

func (j *job) changesHead() bool {
	return j.config.Head == hone.ReplaceHead || j.config.Head == hone.ExtendHead
}

// checkFlagsSuit refuses the flags that are for another kind of data.
func (j *job) checkFlagsSuit(data dataset.Dataset) error {
	holds := func(kind dataset.Kind) bool {
		media, ok := data.(dataset.Media)
		return ok && media.Kind() == kind
	}
	switch {
	case j.config.Resize != "" && !holds(dataset.Images):
		return fmt.Errorf("%w: --resize is for image files, and %s has none", hone.ErrConfig, j.data)
	case j.config.SampleRate != 0 && !holds(dataset.Audio):
		return fmt.Errorf("%w: --sample-rate is for WAV files, and %s has none", hone.ErrConfig, j.data)
	case j.config.Frontend != "" && !holds(dataset.Audio):
		return fmt.Errorf("%w: --frontend is for WAV files, and %s has none", hone.ErrConfig, j.data)
	}
	return nil
}
