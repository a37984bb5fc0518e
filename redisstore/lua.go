package redisstore

import (
	"embed"
	"regexp"
	"strings"
)

//go:embed lua
var luaFiles embed.FS

// luaSource joins files into a script.
func luaSource(names ...string) (source string) {
	for _, name := range names {
		text, _ := luaFiles.ReadFile("lua/" + name + ".lua")
		source += string(text)
	}
	return inlineConstants(source)
}

var (
	luaConstants = regexp.MustCompile(`(?m)^ *local ([A-Z_, ]+) = (.*)$`)
	luaName      = regexp.MustCompile(`\b[A-Z_]+\b`)
)

// inlineConstants puts values in the place of locals named in capitals. Redis's Lua
// has no constants: each run would allocate them, and each use would load one.
func inlineConstants(source string) string {
	values := map[string]string{}
	for _, declaration := range luaConstants.FindAllStringSubmatch(source, -1) {
		texts := strings.Split(declaration[2], ", ")
		for i, name := range strings.Split(declaration[1], ", ") {
			values[name] = "(" + texts[i] + ")"
		}
	}
	return luaName.ReplaceAllStringFunc(luaConstants.ReplaceAllString(source, ""), func(name string) string {
		if value, ok := values[name]; ok {
			return value
		}
		return name
	})
}
