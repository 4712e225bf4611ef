// Package setting has the errors that speak of a user's settings. They name each by its place in the Go API, and let
// a command say its flag instead.
package setting

import (
	"errors"
	"fmt"
	"slices"
)

// ErrInvalid is wrapped by each error about the value of a setting.
var ErrInvalid = errors.New("bad setting")

// Invalidf is [Errorf] for an error that wraps [ErrInvalid].
//
//go:noinline
func Invalidf(format string, args ...any) error {
	return Errorf("%w: "+format, append([]any{ErrInvalid}, args...)...)
}

// Setting is a setting that a message names.
type Setting struct {
	// Name is its name in the Go API, such as "Config.Head".
	Name string
	// Values are what the message suggests for it, if anything.
	Values []string
}

// Config returns the setting for a field of hone's Config.
//
//go:noinline
func Config(field string, values ...string) Setting {
	return Setting{Name: "Config." + field, Values: values}
}

// LabelColumn is the option that names a table's column of targets.
var LabelColumn = Setting{Name: "dataset.LabelColumn"}

// String gives the name, and any values in quotes.
func (s Setting) String() string {
	switch len(s.Values) {
	case 0:
		return s.Name
	case 1:
		return fmt.Sprintf("%s = %q", s.Name, s.Values[0])
	}
	return fmt.Sprintf("%s = %q", s.Name, s.Values)
}

// Error is an error whose message names settings.
type Error struct {
	// Settings lists them in the message's order.
	Settings []Setting

	format string
	args   []any
	plain  error
}

// Errorf is [fmt.Errorf], but returns an [*Error] if a [Setting] is among the arguments.
func Errorf(format string, args ...any) error {
	e := &Error{format: format, args: args, plain: fmt.Errorf(format, args...)}
	for _, arg := range args {
		if named, ok := arg.(Setting); ok {
			e.Settings = append(e.Settings, named)
		}
	}
	if e.Settings == nil {
		return e.plain
	}
	return e
}

func (e *Error) Error() string { return e.plain.Error() }

// Unwrap leads to the errors that the message wraps.
func (e *Error) Unwrap() error { return e.plain }

// Describe returns the message with each setting as spell writes it.
func (e *Error) Describe(spell func(Setting) string) string {
	args := slices.Clone(e.args)
	for i, arg := range args {
		if named, ok := arg.(Setting); ok {
			args[i] = spell(named)
		}
	}
	return fmt.Errorf(e.format, args...).Error()
}
