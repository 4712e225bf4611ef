package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hone/hone"
)

// A Config reads zero as its default, so a flag must refuse a zero that the user typed.

func countFlag(flags *pflag.FlagSet, into *int, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		if *into, err = strconv.Atoi(text); err != nil || *into < 1 {
			return errors.New("it must be a whole number, at least 1")
		}
		return nil
	})
}

// choiceFlag takes one of some words, of which the first is the default. The trainer checks it.
func choiceFlag(command *cobra.Command, into *string, name, usage string, choices ...string) {
	command.Flags().StringVar(into, name, "", fmt.Sprintf("%s, a `CHOICE` of %s (default), %s", usage, choices[0], strings.Join(choices[1:], ", ")))
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// switchFlags adds --name and --no-name.
func switchFlags(flags *pflag.FlagSet, into *hone.Switch, name, usage string) {
	set := func(on bool) func(string) error {
		return func(text string) error {
			given, err := strconv.ParseBool(text)
			*into = map[bool]hone.Switch{true: hone.On, false: hone.Off}[given == on]
			return err
		}
	}
	flags.BoolFunc(name, usage+" (default for auto)", set(true))
	flags.BoolFunc("no-"+name, "do not "+usage, set(false))
}

func parseList[T any](text, separator string, parse func(string) (T, error)) (list []T, err error) {
	for item := range strings.SplitSeq(text, separator) {
		value, err := parse(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("%q is not a number that fits here", item)
		}
		list = append(list, value)
	}
	return list, nil
}

func parseFloat32(text string) (float32, error) {
	x, err := strconv.ParseFloat(text, 32)
	return float32(x), err
}

// pathFlag refuses an empty path, such as an unset variable gives.
func pathFlag(flags *pflag.FlagSet, into *string, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		if *into = text; text == "" {
			return errors.New("it must be a path")
		}
		return nil
	})
}

func requiredPath(command *cobra.Command, into *string, name, usage string) {
	pathFlag(command.Flags(), into, name, usage)
	cobra.CheckErr(command.MarkFlagRequired(name))
}
