package grpclimit

import (
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-go/weir/internal/usage"
)

// This file reads the fields of protobuf messages, for keys and for settle.

// fieldAt follows a path of names, each as the .proto file or its JSON spells it. It reports
// false if the message has no such field, or that is not set.
func fieldAt(message protoreflect.Message, path []string) (protoreflect.FieldDescriptor, protoreflect.Value, bool) {
	fields := message.Descriptor().Fields()
	field := fields.ByTextName(path[0])
	if field == nil {
		field = fields.ByJSONName(path[0])
	}
	if field == nil || !message.Has(field) {
		return nil, protoreflect.Value{}, false
	}
	if len(path) == 1 {
		return field, message.Get(field), true
	}
	if field.Message() == nil || field.Cardinality() == protoreflect.Repeated {
		return nil, protoreflect.Value{}, false
	}
	return fieldAt(message.Get(field).Message(), path[1:])
}

// requestMessage is the request of a unary call, as the body that rules read keys from.
type requestMessage struct{ protoreflect.Message }

// Find has a value for each item of a repeated field.
func (m requestMessage) Find(path string) (values []string, readable bool) {
	field, value, found := fieldAt(m.Message, strings.Split(path, "."))
	switch {
	case !found:
		return nil, true
	case field.Message() != nil: // which a map has too
		return nil, false
	case !field.IsList():
		return []string{textOf(field, value)}, true
	}
	for i := range value.List().Len() {
		values = append(values, textOf(field, value.List().Get(i)))
	}
	return values, true
}

func textOf(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	if field.Kind() == protoreflect.BytesKind {
		return string(value.Bytes())
	}
	return value.String()
}

// term is one path in the sum of a rule's settle, with its number in the last message to have one.
type term struct {
	path  []string
	value int64
	found bool
}

func termsOf(source *usage.Source) (terms []term) {
	for _, path := range source.Paths() {
		terms = append(terms, term{path: path})
	}
	return terms
}

func (t *term) read(message protoreflect.Message) {
	field, value, found := fieldAt(message, t.path)
	if !found || field.Message() != nil || field.IsList() {
		return
	}
	number, err := strconv.ParseFloat(value.String(), 64)
	if err == nil && number >= 0 {
		t.value = int64(math.Ceil(min(number, usage.MaxFigure)))
		t.found = true
	}
}

// sumOf reports whether any of the terms was found.
func sumOf(terms []term) (total int64, found bool) {
	for _, t := range terms {
		total = min(total+t.value, usage.MaxFigure)
		found = found || t.found
	}
	return total, found
}
