package client

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// environment holds the caller's variables by name.
type environment map[string]string

// parseEnvironment leaves out the names that the API cannot carry. Like os.Getenv, it takes the first of a name.
func parseEnvironment(entries []string) environment {
	variables := environment{}
	for _, entry := range slices.Backward(entries) {
		name, text, found := strings.Cut(entry, "=")
		if found && name != "" && utf8.ValidString(name) {
			variables[name] = text
		}
	}
	return variables
}

func (e environment) names() []string { return slices.Sorted(maps.Keys(e)) }

// divide returns the variables that --env named, as NAME=value, and the bare names of all others.
func (e environment) divide(wanted []string) (passed [][]byte, withheld []string, err error) {
	for _, name := range wanted {
		if _, set := e[name]; !set {
			return nil, nil, ArgumentError{e.explainMissing(name)}
		}
	}
	for _, name := range e.names() {
		if slices.Contains(wanted, name) {
			passed = append(passed, []byte(name+"="+e[name]))
		} else {
			withheld = append(withheld, name)
		}
	}
	return passed, withheld, nil
}

// explainMissing repeats the argument only if it looks like a name and is no variable's value, as it is in --env $NAME.
func (e environment) explainMissing(argument string) error {
	if !isVariableName(argument) || slices.Contains(slices.Collect(maps.Values(e)), argument) {
		return errors.New("--env takes a variable's name and no value; export the variable, and give --env NAME")
	}
	return fmt.Errorf("--env %s: no such variable is set; export it first", argument)
}

func isVariableName(text string) bool {
	for i, r := range text {
		allowed := r == '_' || unicode.IsLetter(r) || i > 0 && unicode.IsDigit(r)
		if !allowed {
			return false
		}
	}
	return text != ""
}

// VariableNames lists the variables of this process that --env could name.
func VariableNames() []string {
	names := parseEnvironment(os.Environ()).names()
	return slices.DeleteFunc(names, func(name string) bool { return !isVariableName(name) })
}
