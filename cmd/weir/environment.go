package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const environmentHelp = `Every flag is also a variable: --admin-listen is WEIR_ADMIN_LISTEN. Separate
several limits in WEIR_LIMIT with semicolons.`

// fromEnvironment fills in the flags that were not given.
func fromEnvironment(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		name := "WEIR_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		values := []string{os.Getenv(name)}
		if flag.Changed || values[0] == "" || err != nil {
			return
		}
		if flag.Value.Type() == "stringArray" {
			values = strings.Split(values[0], ";")
		}
		for _, value := range values {
			if cause := cmd.Flags().Set(flag.Name, value); cause != nil {
				err = fmt.Errorf("%s: %w", name, cause)
			}
		}
	})
	return err
}
