// Weir is a rate limiter: it audits logs, explains limits and serves decisions.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // calendar windows must work on a machine without a zone database

	"github.com/spf13/cobra"
)

// errCheckFailed gives exit status 1. What failed has already been printed.
var errCheckFailed = errors.New("a check failed")

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	root := &cobra.Command{
		Use:           "weir",
		Short:         "An exact, fast rate limiter",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(auditCommand(), checkCommand(), serveCommand(), proxyCommand())
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errCheckFailed):
		return 1
	case errors.Is(err, context.Canceled):
		return 130 // as shells report an interrupt
	default:
		fmt.Fprintln(os.Stderr, "weir:", err)
		return 2
	}
}
