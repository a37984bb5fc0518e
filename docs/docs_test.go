// Package docs_test holds the manual to the code, and its pages to each other.
package docs_test

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var module = os.DirFS("..")

var (
	codeBlock   = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// A snippet that ends in an Output comment is thereby also held to what its example prints.
func TestGoSnippetsComeFromCodeThatCompiles(t *testing.T) {
	code := compiledCode(t)
	for _, page := range pages(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(read(t, page), -1) {
			language, snippet := block[1], block[2]
			if language == "go" && !strings.Contains(code, tokens(snippet)) {
				t.Errorf("%s: no Go file has this snippet; add it to examples/manual, or mend the page:\n%s", page, snippet)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		text := inlineCode.ReplaceAllString(prose(t, page), "")
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := match[1]
			if !strings.Contains(target, "://") {
				checkLink(t, page, target)
			}
		}
	}
}

func checkLink(t *testing.T, page, target string) {
	t.Helper()
	name, anchor, _ := strings.Cut(target, "#")
	file := page
	if name != "" {
		file = path.Join(path.Dir(page), name)
	}
	if _, err := fs.Stat(module, file); err != nil {
		t.Errorf("%s: the link to %s is broken: %v", page, target, err)
		return
	}
	if anchor != "" && !slices.Contains(anchors(t, file), anchor) {
		t.Errorf("%s: the link to %s is broken: %s has no such heading", page, target, file)
	}
}

// anchors spells each of a page's headings as GitHub does.
func anchors(t *testing.T, page string) []string {
	var all []string
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

func pages(t *testing.T) []string {
	names, err := fs.Glob(module, "docs/*.md")
	if err != nil || len(names) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	return append(names, "README.md")
}

func prose(t *testing.T, page string) string {
	return codeBlock.ReplaceAllString(read(t, page), "")
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(module, name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// compiledCode is the tokens of every example: the programs and tests under examples/, and
// each package's example_test.go. "go test ./..." compiles them all.
func compiledCode(t *testing.T) string {
	var code strings.Builder
	for _, pattern := range []string{"examples/*/*.go", "examples/*/*/*.go", "example_test.go", "*/example_test.go"} {
		names, err := fs.Glob(module, pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			code.WriteString(tokens(read(t, name)))
		}
	}
	return code.String()
}

// tokens drops the layout of Go code and keeps its comments. Code that stands inside a comment
// or a string is part of one token, and so matches no snippet.
func tokens(source string) string {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), []byte(source), nil, scanner.ScanComments)
	var text strings.Builder
	for {
		_, kind, literal := s.Scan()
		if kind == token.EOF {
			return text.String()
		}
		if kind != token.SEMICOLON {
			text.WriteString("\x00" + kind.String() + literal + "\x00")
		}
	}
}
