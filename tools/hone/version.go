package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is the module's, which Go takes from the tag or the commit that was built.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}

func versionCommand(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  hone version --json",
		Args:    cobra.NoArgs,
		RunE: work(func(context.Context, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			record := map[string]string{"version": version(), "go": runtime.Version(), "platform": platform}
			out.result(record, fmt.Sprintf("hone %s (%s, %s)", version(), runtime.Version(), platform))
			return nil
		}),
	}
}
