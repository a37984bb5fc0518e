package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-go/weir/internal/accesslog"
	"github.com/weir-go/weir/internal/audit"
)

type auditFlags struct {
	limits, fields        []string
	key, cost, timeFormat string
	json, decisions       bool
}

func auditCommand() *cobra.Command {
	var f auditFlags
	cmd := &cobra.Command{
		Use:   "audit [FILE...]",
		Short: "Replay logs against limits, and see who would have been refused",
		RunE:  f.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.limits, "limit", nil, "a limit")
	flags.StringVar(&f.key, "key", "", "what to limit by: ip, none or field:NAME (default ip, or none where the log has no client)")
	flags.StringVar(&f.cost, "cost", "", "each request's cost: field:NAME, or several names joined by + (default 1)")
	flags.StringArrayVar(&f.fields, "field", nil, "name a column, such as time=started or client=addr")
	flags.StringVar(&f.timeFormat, "time-format", "", "for bare numbers s, ms, us or ns; for dates like 01/02/2026 dmy or mdy")
	flags.BoolVar(&f.json, "json", false, "print the report as JSON")
	flags.BoolVar(&f.decisions, "decisions", false, "print one JSON line for each request instead of a report")
	cmd.MarkFlagsMutuallyExclusive("json", "decisions")
	return cmd
}

func (f *auditFlags) run(cmd *cobra.Command, files []string) (err error) {
	config := audit.Config{Key: f.key, Inputs: inputs(files, cmd.InOrStdin())}
	if config.Limits, err = (&ruleFlags{limits: f.limits}).parseLimits(); err != nil {
		return err
	}
	if config.Log, err = f.logOptions(); err != nil {
		return err
	}
	if config.Cost, err = costFields(f.cost); err != nil {
		return err
	}
	if !slices.Contains([]string{"", "ip", "none"}, f.key) && !strings.HasPrefix(f.key, "field:") {
		return fmt.Errorf("unknown --key %q; use ip, none or field:NAME", f.key)
	}
	if f.decisions {
		config.Decisions = cmd.OutOrStdout()
	}
	report, err := audit.Run(cmd.Context(), config)
	switch {
	case err != nil:
		return err
	case f.decisions:
		report.WriteSkipped(cmd.ErrOrStderr())
		return nil
	case f.json:
		return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	}
	return report.WriteText(cmd.OutOrStdout())
}

func (f *auditFlags) logOptions() (accesslog.Options, error) {
	options := accesslog.Options{TimeFormat: accesslog.TimeFormat(f.timeFormat), Columns: map[accesslog.Role]string{}}
	if f.timeFormat != "" && !slices.Contains(accesslog.TimeFormats, options.TimeFormat) {
		return options, fmt.Errorf("unknown --time-format %q; use one of %v", f.timeFormat, accesslog.TimeFormats)
	}
	for _, field := range f.fields {
		role, name, _ := strings.Cut(field, "=")
		if name == "" || !slices.Contains(accesslog.Roles, accesslog.Role(role)) {
			return options, fmt.Errorf("--field %q is not ROLE=NAME with a role among %v", field, accesslog.Roles)
		}
		options.Columns[accesslog.Role(role)] = name
	}
	return options, nil
}

func costFields(text string) ([]string, error) {
	if text == "" {
		return nil, nil
	}
	names := strings.Split(text, "+")
	for i, name := range names {
		if names[i] = strings.TrimPrefix(strings.TrimSpace(name), "field:"); names[i] == "" || !strings.HasPrefix(text, "field:") {
			return nil, fmt.Errorf("--cost %q names no field; write field:NAME, or field:NAME+NAME to add two", text)
		}
	}
	return names, nil
}

func inputs(files []string, stdin io.Reader) []audit.Input {
	if len(files) == 0 {
		files = []string{"-"}
	}
	var all []audit.Input
	for _, file := range files {
		input := audit.Input{Name: file, Open: func() (io.ReadCloser, error) {
			f, err := os.Open(file)
			if cause, ok := errors.AsType[*fs.PathError](err); ok {
				return nil, fmt.Errorf("%w; check the path and its permissions", cause.Err)
			}
			return f, err
		}}
		if file == "-" {
			input = audit.Input{Name: "stdin", Open: func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil }}
		}
		all = append(all, input)
	}
	return all
}
