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
)

// Exit statuses. A run that a signal stops gives exitSignal plus its number.
const (
	exitFailed = 1
	exitUsage  = 2
	exitSignal = 128
)

// stopped is the cause of a context that a signal ended.
type stopped struct{ signal syscall.Signal }

func (s stopped) Error() string { return "stopped: " + s.signal.String() }

// failure is an error of a command's work. Any other comes from parsing its arguments.
type failure struct{ error }

func main() {
	// The heap is mostly the model's file. By default, as much garbage again could pile up on it.
	debug.SetGCPercent(25)
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		cancel(stopped{(<-signals).(syscall.Signal)})
		signal.Stop(signals) // a second one kills
	}()
	os.Exit(run(ctx))
}

func run(ctx context.Context) int {
	root := &cobra.Command{
		Use:           "hone",
		Short:         "Fine-tune a .tflite or .circle model on the device",
		Example:       "  hone demo\n  hone train mobilenet.tflite --data photos/ --out mine.tflite\n  hone predict mine.tflite --data photo.jpg",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	out := &output{stdout: os.Stdout, stderr: os.Stderr}
	root.PersistentFlags().BoolVar(&out.json, "json", false, "print JSON Lines on standard output")
	root.AddCommand(demoCommand(out), inspectCommand(out), trainCommand(out), evalCommand(out), predictCommand(out), exportCommand(out), benchCommand(out), versionCommand(out))
	addHelp(root)
	command, err := root.ExecuteContextC(ctx)
	if err == nil && out.err != nil {
		err = failure{out.err}
	}
	if err == nil {
		return 0
	}
	out.notef("hone: %v", err)
	failed, worked := errors.AsType[failure](err)
	if !worked || errors.Is(failed.error, hone.ErrConfig) {
		out.notef("Run %q for usage.", command.CommandPath()+" --help")
		return exitUsage
	}
	if stop, ok := errors.AsType[stopped](failed.error); ok {
		return exitSignal + int(stop.signal)
	}
	return exitFailed
}

// work makes a command's body.
func work(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := body(command.Context(), args); err != nil {
			return failure{err}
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
