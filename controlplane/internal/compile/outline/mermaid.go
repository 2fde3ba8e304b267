package outline

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Mermaid draws each play as a chain of steps, with dotted arrows to handlers.
func (o Outline) Mermaid() string {
	g := &graph{}
	g.WriteString("flowchart TD\n")
	for i, play := range o.Plays {
		g.handlers, g.notices = nil, nil
		fmt.Fprintf(g, "  subgraph play%d[%s]\n", i+1, label(play.Name))
		g.chain(play.Steps, "", "-->")
		g.addHandlers(play.Handlers)
		g.drawNotices()
		g.WriteString("  end\n")
		if i > 0 {
			fmt.Fprintf(g, "  play%d --> play%d\n", i, i+1)
		}
	}
	return g.String()
}

type graph struct {
	strings.Builder
	nodes             int
	handlers, notices []node
}

type node struct {
	id string
	Step
}

// label quotes lines so that nothing in them is read as Mermaid, Markdown or HTML.
func label(lines ...string) string {
	var out strings.Builder
	for i, line := range lines {
		if i > 0 {
			out.WriteString("<br/>")
		}
		for _, r := range line {
			if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" _-.,:/=", r) {
				out.WriteRune(r)
			} else {
				fmt.Fprintf(&out, "#%d;", r)
			}
		}
	}
	return `"` + out.String() + ` "`
}

func (g *graph) add(step Step, open, shut string) node {
	g.nodes++
	n := node{fmt.Sprintf("n%d", g.nodes), step}
	lines := []string{step.Name}
	for _, guard := range step.Guards {
		lines = append(lines, guard.Keyword+": "+guard.Test)
	}
	fmt.Fprintf(g, "    %s%s%s%s\n", n.id, open, label(append(lines, step.Deferred...)...), shut)
	g.notices = append(g.notices, n)
	return n
}

// chain draws steps after the node called previous, and returns the last.
func (g *graph) chain(steps []Step, previous, arrow string) string {
	for _, step := range steps {
		n := g.add(step, "[", "]")
		if previous != "" {
			fmt.Fprintf(g, "    %s %s %s\n", previous, arrow, n.id)
		}
		previous = g.chain(step.Steps, n.id, "-->")
		arrow = "-->"
		g.chain(step.Rescue, n.id, "-.->|rescue|")
		previous = g.chain(step.Always, previous, "-->|always|")
		g.addHandlers(step.Handlers)
	}
	return previous
}

func (g *graph) addHandlers(handlers []Step) {
	for _, handler := range handlers {
		g.handlers = append(g.handlers, g.add(handler, "([", "])"))
	}
}

func (g *graph) drawNotices() {
	for _, from := range g.notices {
		for _, n := range from.Notify {
			for _, to := range g.handlers {
				if to.Name == n.Handler || strings.HasSuffix(to.Name, " : "+n.Handler) ||
					slices.Contains(to.Listen, n.Handler) {
					fmt.Fprintf(g, "    %s -.->|%s| %s\n", from.id, n.Timing, to.id)
				}
			}
		}
	}
}
