package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/accesslog"
	"github.com/weir-go/weir/cmd/weir/internal/audit"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
	"github.com/weir-go/weir/rules"
)

type auditFlags struct {
	rules                         ruleFlags
	fields                        []string
	key, cost, format, timeFormat string
	maxMemory                     byteSize

	suggest, compare, json, decisions, failOnRefusal bool
	html                                             string
}

func auditCommand() *cobra.Command {
	f := auditFlags{maxMemory: audit.DefaultMaxMemory}
	cmd := &cobra.Command{
		Use:   "audit [FILE...]",
		Short: "Replay logs against limits, and see who would have been refused",
		Example: `  weir audit access.log --limit 100/min
  weir audit access.log*.gz --suggest > rules.yaml
  weir audit access.log --limit 100/min --compare --html report.html`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.rules.register(flags)
	flags.StringVar(&f.key, "key", "", "what --limit counts by: ip, none, field:NAME, or a key as in a rule file (default ip, or none where the log has no client)")
	flags.StringVar(&f.cost, "cost", "", "each request's cost: field:NAME, or several names joined by + (default 1)")
	flags.BoolVar(&f.suggest, "suggest", false, "print the smallest limits that leave 99%, 99.9% and all clients untouched, as a rule file")
	flags.BoolVar(&f.compare, "compare", false, "try the limits one at a time, or one limit under every algorithm")
	flags.BoolVar(&f.json, "json", false, "print the report as JSON")
	flags.BoolVar(&f.decisions, "decisions", false, "print one JSON line for each request instead of a report")
	flags.StringVar(&f.html, "html", "", "also write the report to this file, as one page")
	flags.BoolVar(&f.failOnRefusal, "fail-on-refusal", false, "exit with status 1 if any request is refused")
	flags.StringVar(&f.format, "format", "", "force a format: "+strings.Join(accesslog.Formats(), ", ")+", or an nginx log_format")
	flags.StringArrayVar(&f.fields, "field", nil, "name a column, such as time=started or client=addr")
	flags.StringVar(&f.timeFormat, "time-format", "", "for bare numbers s, ms, us or ns; for dates like 01/02/2026 dmy or mdy")
	flags.Var(&f.maxMemory, "max-memory", "past this, events are sorted in a temporary file")
	for _, pair := range [][2]string{{"json", "decisions"}, {"suggest", "decisions"}, {"compare", "decisions"}, {"suggest", "rules"}, {"compare", "rules"}} {
		cmd.MarkFlagsMutuallyExclusive(pair[:]...)
	}
	return cmd
}

func (f *auditFlags) config() (config audit.Config, err error) {
	config = audit.Config{ByKey: f.rules.file == "", Suggest: f.suggest, AllPeaks: f.html != "", MaxMemory: int64(f.maxMemory)}
	config.ClientOptional = config.ByKey && f.key == ""
	if f.suggest && !f.compare && !f.rules.given() {
		config.UseSuggested, f.rules.limits = true, []string{"1/s"}
	}
	if f.compare && f.rules.given() {
		if config.Compare, err = f.rules.parseLimits(); err != nil {
			return config, err
		}
		f.rules.limits = f.rules.limits[:1] // the rest of the report is about the first
	}
	if config.Rules, err = f.loadRules(); err != nil {
		return config, err
	}
	if config.Log, err = f.logOptions(); err != nil {
		return config, err
	}
	config.Cost, err = costFields(f.cost)
	return config, err
}

func (f *auditFlags) run(cmd *cobra.Command, files []string) error {
	config, err := f.config()
	if err != nil {
		return err
	}
	inputs, err := findInputs(files, f.html)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	if f.decisions {
		config.Decisions = out
	}
	// Nearly all that is allocated stays, so early collections would find nothing.
	debug.SetGCPercent(400)
	const program = 20 << 20 // its mapped code, which the runtime does not count
	debug.SetMemoryLimit(max(config.MaxMemory*9/10-program, 32<<20))
	var stopProgress func()
	config.Inputs, stopProgress = inputs.open(!f.decisions)
	report, err := interruptible(cmd.Context(), func() (*audit.Report, error) { return audit.Run(cmd.Context(), config) })
	stopProgress()
	if err != nil {
		return err
	}

	switch {
	case f.decisions:
		report.WriteRemarks(cmd.ErrOrStderr(), "weir: ")
	case f.json:
		err = explain.JSON(out).Encode(report)
	default:
		report.WriteText(out)
	}
	if err = cmp.Or(err, out.Flush(), f.writePage(report)); err == nil && f.failOnRefusal && report.Refused > 0 {
		return errCheckFailed
	}
	return err
}

// interruptible gives work a moment to clean up after ctx ends, but does not wait
// for one that is stuck reading a pipe.
func interruptible(ctx context.Context, work func() (*audit.Report, error)) (*audit.Report, error) {
	var report *audit.Report
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return report, err
	case <-ctx.Done():
	}
	select {
	case <-done: //nolint:errcheck // it is ctx's
	case <-time.After(time.Second):
	}
	return nil, ctx.Err()
}

func (f *auditFlags) writePage(report *audit.Report) error {
	if f.html == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(f.html, page.Bytes(), 0o644)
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
	options := accesslog.Options{Format: f.format, TimeFormat: accesslog.TimeFormat(f.timeFormat), Columns: map[accesslog.Role]string{}}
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
