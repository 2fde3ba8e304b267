package client

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestOnlyNamedVariablesArePassed(t *testing.T) {
	shell := parseEnvironment([]string{"B=x=y", "EMPTY=", "KEY=hush", "BAD\xff=1", "B=later", "RAW=\xff", "=C:", "odd"})
	passed, withheld, err := shell.divide([]string{"RAW", "B", "EMPTY", "B"})
	got := fmt.Sprintf("%q %q %v", passed, withheld, err)
	if want := `["B=x=y" "EMPTY=" "RAW=\xff"] ["KEY"] <nil>`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAWrongVariableIsAUsageErrorThatShowsNoValue(t *testing.T) {
	shell := parseEnvironment([]string{"KEY=hush"})
	for argument, want := range map[string]string{
		"UNSET": "--env UNSET: no such variable", "KEY=hush": "no value", "hush": "no value", "a hush": "no value",
		"": "no value", "hush\xff": "no value",
	} {
		_, _, err := shell.divide([]string{"KEY", argument})
		_, misused := errors.AsType[ArgumentError](err)
		if !misused || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("--env %q: got %v, want a usage error with %q", argument, err, want)
		}
	}
}
