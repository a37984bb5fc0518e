package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/explain"
)

func checkCommand() *cobra.Command {
	var texts []string
	var keys int64
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Say in plain words what limits permit",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if keys < 1 {
				return errors.New("--keys must be 1 or more")
			}
			limits, err := parseLimits(texts)
			if err != nil {
				return err
			}
			if _, err := weir.New(weir.NewMemory(), "default", limits...); err != nil {
				return err
			}
			for _, limit := range limits {
				explain.Limit(cmd.OutOrStdout(), "", limit, keys)
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&texts, "limit", nil, limitUsage)
	cmd.Flags().Int64Var(&keys, "keys", 100_000, "the number of keys to size memory for")
	return cmd
}
