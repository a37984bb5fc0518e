// Package yamlfile walks a YAML config strictly, with errors that name the file,
// the line and the mend. The first error sticks, and later reads give zero values,
// so that a caller can read on and check once.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxBytes is the largest file that is read.
const MaxBytes = 8 << 20

// Read reads a file of at most MaxBytes.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s: larger than %d MiB; is it the right file?", path, MaxBytes>>20)
	}
	return data, err
}

// File is one document being read.
type File struct {
	name string
	err  error
}

// Node is a value in a file. A value that is absent or null is not Set.
type Node struct {
	file *File
	node *yaml.Node
	name string // of its field
	line int    // where it stands or, if it is absent, where its parent does
}

var syntaxLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// Parse returns the file and its root.
func Parse(name string, data []byte) (*File, Node) {
	f := &File{name: name}
	root := Node{file: f, name: "the file", line: 1}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); f.err == nil; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			place := syntaxLine.FindStringSubmatch(err.Error() + " ")
			root.line, _ = strconv.Atoi(append(place, "", "")[1])
			root.line = max(root.line, 1)
			root.Failf("not valid YAML (%s); indent with plain spaces, not tabs or non-breaking ones, remove any ``` fence, and quote a value that has { } [ ] or starts with *",
				syntaxLine.ReplaceAllString(err.Error(), ""))
		} else if next := root.child("the file", document.Content[0]); next.Set() && root.Set() {
			next.Failf("a second document starts here; keep one in a file")
		} else if next.Set() {
			root = next
		}
	}
	checkAliases(root)
	return f, root
}

// Err is the first error.
func (f *File) Err() error { return f.err }

func (n Node) child(name string, node *yaml.Node) Node {
	c := Node{n.file, node, name, node.Line}
	if node.Kind == yaml.AliasNode {
		c.node = node.Alias
	}
	if c.node.Tag == "!!null" {
		c.node = nil
	}
	return c
}

// Set reports whether the node has a value, and nothing has failed.
func (n Node) Set() bool { return n.node != nil && n.file.err == nil }

// Failf records an error at the node, unless there is an earlier one.
func (n Node) Failf(format string, args ...any) {
	if n.file.err == nil {
		n.file.err = fmt.Errorf("%s: %w", n.Place(), fmt.Errorf(format, args...))
	}
}

// Check records err, if there is one, at the node.
func (n Node) Check(err error) {
	if err != nil {
		n.Failf("%w", err)
	}
}

// Text is a single value as it was typed.
func (n Node) Text() string {
	if !n.Set() {
		return ""
	}
	if n.node.Kind != yaml.ScalarNode {
		n.Failf("%s must be a single value; if it has a colon or braces, quote it", n.name)
	}
	return n.node.Value
}

// Decode decodes the node as package yaml does.
func Decode[T any](n Node) (value T) {
	if n.Set() && n.node.Decode(&value) != nil {
		n.Failf("%s cannot be %q", n.name, n.node.Value)
	}
	return value
}

// Bool is false if the node is not set.
func (n Node) Bool() bool {
	switch text := n.Text(); strings.ToLower(text) {
	case "true", "yes", "on", "y":
		return true
	case "", "false", "no", "off", "n":
	default:
		n.Failf("%s is %q; write true or false", n.name, text)
	}
	return false
}

// Whole is a number from 0 to most.
func (n Node) Whole(most int64) int64 {
	value, err := strconv.ParseInt(strings.ReplaceAll(n.Text(), "_", ""), 10, 64)
	if n.Set() && (err != nil || value < 0 || value > most) {
		n.Failf("%s is %q; write a whole number from 0 to %d", n.name, n.Text(), most)
	}
	return value
}

// IsList reports whether the node is written as a list.
func (n Node) IsList() bool { return n.Set() && n.node.Kind == yaml.SequenceNode }

// IsMapping reports whether the node is written as fields.
func (n Node) IsMapping() bool { return n.Set() && n.node.Kind == yaml.MappingNode }

// IsFloat reports whether YAML reads the node as a number with a fraction or an exponent.
func (n Node) IsFloat() bool { return n.Set() && n.node.Tag == "!!float" }

// Place is the node's file and line.
func (n Node) Place() string { return fmt.Sprintf("%s:%d", n.file.name, n.line) }

// List is the items of a list. A single value counts as a list of one.
func (n Node) List() (items []Node) {
	if !n.Set() {
		return nil
	} else if !n.IsList() {
		return []Node{n}
	}
	for _, node := range n.node.Content {
		item := n.child(n.name, node)
		if !item.Set() {
			item.Failf("%s has an empty item; fill it in or remove it", n.name)
		}
		items = append(items, item)
	}
	return items
}

// Pairs yields a mapping's fields, those merged in with << included.
func (n Node) Pairs(yield func(string, Node) bool) {
	if !n.Set() {
		return
	} else if n.node.Kind != yaml.MappingNode {
		n.Failf("%s must be fields like \"name: value\"; check the indentation, and the space after each colon", n.name)
		return
	}
	seen := map[string]bool{}
	for queue := []Node{n}; len(queue) > 0 && queue[0].Set(); queue = queue[1:] {
		content := queue[0].node.Content
		for i := 0; i+1 < len(content); i += 2 {
			key := n.child("a field's name", content[i])
			value := n.child(key.Text(), content[i+1])
			if value.node == nil || value.node.Kind != yaml.ScalarNode {
				value.line = key.line
			}
			switch {
			case content[i].Tag == "!!merge":
				queue = append(queue, value.List()...)
			case seen[value.name] && queue[0] == n:
				key.Failf("%q is given twice; keep one, or start a new item with a dash", value.name)
			case !seen[value.name]:
				if seen[value.name] = true; !yield(value.name, value) {
					return
				}
			}
		}
	}
}

// Fields is a mapping whose names have been checked.
type Fields struct {
	Node
	values map[string]Node
}

// Fields refuses any name that is not listed.
func (n Node) Fields(names ...string) Fields {
	f := Fields{n, map[string]Node{}}
	for name, value := range n.Pairs {
		if !slices.Contains(names, name) {
			value.Failf("unknown field %q in %s; use %s", name, n.name, strings.Join(names, ", "))
		}
		f.values[name] = value
	}
	return f
}

// Has reports whether a field is written, even with no value.
func (f Fields) Has(name string) bool {
	_, ok := f.values[name]
	return ok
}

// Get returns a field, which may not be Set.
func (f Fields) Get(name string) Node {
	if value, ok := f.values[name]; ok {
		return value
	}
	return Node{file: f.file, name: name, line: f.line}
}
