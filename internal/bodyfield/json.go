package bodyfield

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// maxArrays bounds the arrays around a value. Each level takes another pass over what it holds.
const maxArrays = 4

func startsAsJSON(content string) bool {
	content = strings.TrimLeft(content, " \t\r\n")
	return strings.HasPrefix(content, "{") || strings.HasPrefix(content, "[")
}

func (s *search) readJSON(content string) {
	// Unlike gjson's check, this one does not recurse, and it limits the nesting.
	s.require(json.Valid([]byte(content)))
	if !s.unreadable {
		s.walk(gjson.Parse(content), s.path, 0)
	}
}

// walk follows the rest of the path from a value that lies in so many arrays.
func (s *search) walk(value gjson.Result, path []string, arrays int) {
	switch {
	case arrays > maxArrays:
		s.unreadable = true
	case value.IsArray():
		value.ForEach(func(_, element gjson.Result) bool {
			s.walk(element, path, arrays+1)
			return !s.unreadable
		})
	case len(path) == 0:
		s.addJSON(value)
	case value.IsObject():
		value.ForEach(func(name, member gjson.Result) bool {
			if strings.EqualFold(name.Str, path[0]) {
				s.walk(member, path[1:], arrays)
			}
			return !s.unreadable
		})
	}
}

func (s *search) addJSON(value gjson.Result) {
	s.countField()
	switch value.Type {
	case gjson.String:
		s.add(value.Str)
	case gjson.True, gjson.False:
		s.add(value.Raw)
	case gjson.Number:
		s.add(value.Raw)
		// A server that parses the number takes 7.0 and 70e-1 for 7.
		if strings.ContainsAny(value.Raw, ".eE") {
			s.require(math.Abs(value.Num) < 1<<53)
			s.add(strconv.FormatFloat(value.Num, 'f', -1, 64))
		}
	case gjson.JSON:
		// An object such as {"$ne": ""} can select any account.
		s.unreadable = true
	case gjson.Null:
	}
}
