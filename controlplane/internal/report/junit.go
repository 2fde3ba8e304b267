package report

import (
	"cmp"
	"encoding/xml"
	"io"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// JUnit collects a test suite for each play, and a case for each task on each host.
type JUnit struct {
	suites []*junitSuite
	// failedItems holds what a loop's failed items said, until its summary comes.
	failedItems map[string][]string
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Emit implements [event.Sink].
func (j *JUnit) Emit(e event.Event) {
	switch e := e.(type) {
	case event.PlayStart:
		j.suites = append(j.suites, &junitSuite{Name: e.Name.String()})
	case event.Message:
		if e.Level == event.Error {
			fault := junitCase{Name: "muster", Error: &junitMessage{"the run stopped", e.Text.String()}}
			j.suites = append(j.suites, &junitSuite{Name: "muster", Tests: 1, Errors: 1, Cases: []junitCase{fault}})
		}
	case *event.Result:
		if !e.Step {
			j.add(e)
		}
	}
}

func (j *JUnit) add(r *event.Result) {
	host := r.Host.String()
	values := string(value.JSONFormat{SortKeys: true, Multiline: true, Indent: "  "}.Append(nil, r.Values.Get()))
	if r.Part == event.Item {
		if j.failedItems == nil {
			j.failedItems = map[string][]string{}
		}
		if r.Status >= event.Failed {
			j.failedItems[host] = append(j.failedItems[host], values)
		}
		return
	}
	values = strings.Join(append(j.failedItems[host], values), "\n")
	delete(j.failedItems, host)

	suite := j.suites[len(j.suites)-1]
	c := junitCase{
		Name:    "[" + host + "] " + r.Task.Name.String(),
		Class:   r.Task.Position.String(),
		Seconds: float64(r.Duration.Milliseconds()) / 1000,
	}
	switch {
	case r.Status == event.Skipped:
		c.Skipped = &junitMessage{Message: cmp.Or(r.SkippedBy.String(), "when")}
		suite.Skipped++
	case r.Status == event.Failed && !r.Ignored:
		c.Failure = &junitMessage{message(r), values}
		suite.Failures++
	case r.Status == event.Unreachable && !r.Ignored:
		c.Error = &junitMessage{message(r), values}
		suite.Errors++
	default:
		c.Output = values
	}
	suite.Cases, suite.Tests = append(suite.Cases, c), suite.Tests+1
}

// Write writes the document.
func (j *JUnit) Write(w io.Writer) error {
	document, err := xml.MarshalIndent(struct {
		XMLName xml.Name      `xml:"testsuites"`
		Suites  []*junitSuite `xml:"testsuite"`
	}{Suites: j.suites}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(document)+"\n")
	}
	return err
}
