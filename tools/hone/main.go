// Hone fine-tunes a .tflite model on the device. Run "hone help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/machine"
)

// Exit statuses. A run that a signal stops gives exitSignal plus its number.
const (
	exitFailed = 1
	exitUsage  = 2
	exitSignal = 128
)

// signalError is the cause of a context that a signal ended.
type signalError struct{ signal syscall.Signal }

func (s signalError) Error() string { return "stopped: " + s.signal.String() }

// workError is an error of a command's work. Any other error comes from parsing its arguments.
type workError struct{ error }

func (w workError) Unwrap() error { return w.error }

func main() {
	// The heap is mostly the model's file. By default, as much garbage again could pile up on it.
	debug.SetGCPercent(25)
	os.Exit(run(untilSignal()))
}

// untilSignal returns a context that SIGINT or SIGTERM cancels, with a signalError as its cause.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		received := <-signals
		cancel(signalError{received.(syscall.Signal)})
		signal.Stop(signals) // a second one kills
	}()
	return ctx
}

// run executes the command line, and returns the exit status.
func run(ctx context.Context) int {
	out := &output{stdout: os.Stdout, stderr: os.Stderr}
	command, err := rootCommand(out).ExecuteContextC(ctx)
	if err == nil && out.err != nil {
		err = workError{out.err}
	}
	if err == nil {
		return 0
	}
	out.notef("hone: %s", withFlags(err))
	status := exitStatus(err)
	if status == exitUsage {
		out.notef("Run %q for usage.", command.CommandPath()+" --help")
	}
	return status
}

func exitStatus(err error) int {
	failed, ok := errors.AsType[workError](err)
	if !ok || errors.Is(failed.error, hone.ErrConfig) {
		return exitUsage
	}
	if stop, ok := errors.AsType[signalError](failed.error); ok {
		return exitSignal + int(stop.signal)
	}
	return exitFailed
}

func rootCommand(out *output) *cobra.Command {
	root := &cobra.Command{
		Use:   "hone",
		Short: "Fine-tune a .tflite or .circle model on the device",
		Example: `  hone demo
  hone train mobilenet.tflite --data photos/ --out mine.tflite
  hone predict mine.tflite --data photo.jpg`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&out.json, "json", false, "print JSON Lines on standard output")
	root.AddCommand(
		demoCommand(out),
		inspectCommand(out),
		trainCommand(out),
		evalCommand(out),
		predictCommand(out),
		exportCommand(out),
		benchCommand(out),
		boardCommand(out),
		versionCommand(out),
	)
	addHelp(root)
	return root
}

// work adapts a command's body to cobra, and marks its errors as workErrors.
func work(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := machine.CheckAddressSpace(0); err != nil {
			return workError{err}
		}
		if err := body(command.Context(), args); err != nil {
			return workError{err}
		}
		return nil
	}
}

// oneModel checks the arguments of a command that takes a model.
func oneModel(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("expected one model file, and got %d arguments", len(args))
	}
	return nil
}
