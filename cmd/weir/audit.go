package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/accesslog"
	"github.com/weir-go/weir/internal/audit"
	"github.com/weir-go/weir/rules"
)

type auditFlags struct {
	rules                 ruleFlags
	fields                []string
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
	flags.SortFlags = false
	f.rules.register(flags)
	flags.StringVar(&f.key, "key", "", "what --limit counts by: ip, none, field:NAME, or a key as in a rule file (default ip, or none where the log has no client)")
	flags.StringVar(&f.cost, "cost", "", "each request's cost: field:NAME, or several names joined by + (default 1)")
	flags.StringArrayVar(&f.fields, "field", nil, "name a column, such as time=started or client=addr")
	flags.StringVar(&f.timeFormat, "time-format", "", "for bare numbers s, ms, us or ns; for dates like 01/02/2026 dmy or mdy")
	flags.BoolVar(&f.json, "json", false, "print the report as JSON")
	flags.BoolVar(&f.decisions, "decisions", false, "print one JSON line for each request instead of a report")
	cmd.MarkFlagsMutuallyExclusive("json", "decisions")
	return cmd
}

func (f *auditFlags) run(cmd *cobra.Command, files []string) (err error) {
	config := audit.Config{Inputs: inputs(files, cmd.InOrStdin()), ByKey: f.rules.file == ""}
	config.ClientOptional = config.ByKey && f.key == ""
	if config.Rules, err = f.loadRules(); err != nil {
		return err
	}
	if config.Log, err = f.logOptions(); err != nil {
		return err
	}
	if config.Cost, err = costFields(f.cost); err != nil {
		return err
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	if f.decisions {
		config.Decisions = out
	}
	report, err := audit.Run(cmd.Context(), config)
	switch {
	case err != nil:
	case f.decisions:
		report.WriteRemarks(cmd.ErrOrStderr(), "weir: ")
	case f.json:
		err = json.NewEncoder(out).Encode(report)
	default:
		report.WriteText(out)
	}
	return cmp.Or(err, out.Flush())
}

func (f *auditFlags) loadRules() (*rules.Set, error) {
	switch {
	case f.key == "":
		return f.rules.load(weir.NewMemory())
	case f.rules.file != "":
		return nil, errors.New("--key goes with --limit; in a rule file, each rule has its own key")
	case f.key == "none":
		return f.rules.load(weir.NewMemory(), rules.DefaultKey())
	}
	part, err := rules.ParseKeyPart(f.key)
	if err != nil || part.From == rules.FromPath {
		return nil, fmt.Errorf("unknown --key %q; use ip, none, field:NAME, user, header:NAME, query:NAME or cookie:NAME", f.key)
	}
	return f.rules.load(weir.NewMemory(), rules.DefaultKey(part))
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
