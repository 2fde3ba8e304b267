package outline

import (
	"fmt"
	"strings"
)

// Text lists the steps of each play in order. Resources are numbered.
func (o Outline) Text() string {
	w := &textWriter{}
	for _, play := range o.Plays {
		fmt.Fprintf(w, "PLAY %s  (%s)\n  hosts: %s\n", play.Name, play.Position, play.hostList())
		w.steps(play.Steps, "  ", true)
		w.section("handlers", play.Handlers, "  ", false)
		w.WriteString("\n")
	}
	w.WriteString(o.supportSummary())
	if o.UnseenIncludes > 0 {
		fmt.Fprintf(w, "%s could not be seen, and what is inside is not counted\n", count(o.UnseenIncludes, "include"))
	}
	fmt.Fprintf(w, "%s in %s; ~ marks what is only known at converge time\n", count(w.resources, "resource"),
		count(len(o.Plays), "play"))
	return w.String()
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (p Play) hostList() string {
	const mostShown = 10
	switch {
	case p.HostsUnknown != "":
		return "~ " + p.HostsUnknown
	case len(p.Hosts) == 0:
		return "none"
	case len(p.Hosts) > mostShown:
		return fmt.Sprintf("%s and %d more", strings.Join(p.Hosts[:mostShown], ", "), len(p.Hosts)-mostShown)
	}
	return strings.Join(p.Hosts, ", ")
}

type textWriter struct {
	strings.Builder
	resources int
}

func (w *textWriter) section(title string, steps []Step, indent string, numbered bool) {
	if len(steps) > 0 {
		fmt.Fprintf(w, "%s%s:\n", indent, title)
		w.steps(steps, indent, numbered)
	}
}

func (w *textWriter) steps(steps []Step, indent string, numbered bool) {
	for _, step := range steps {
		bullet := "   -"
		if step.Resource && numbered {
			w.resources++
			bullet = fmt.Sprintf("%3d.", w.resources)
		}
		fmt.Fprintf(w, "%s%s %s", indent, bullet, step.Name)
		if step.Position != "" {
			fmt.Fprintf(w, "  (%s, %s)", step.Action, step.Position)
		}
		inner := indent + "       "
		w.WriteString("\n")
		for _, line := range step.notes() {
			w.WriteString(inner + line + "\n")
		}
		// The steps of a custom resource count as one with it.
		w.steps(step.Steps, inner, numbered && !step.Resource)
		w.section("rescue", step.Rescue, inner, numbered)
		w.section("always", step.Always, inner, numbered)
		w.section("handlers", step.Handlers, inner, false)
	}
}

func (s Step) notes() (lines []string) {
	for _, deferred := range s.Deferred {
		lines = append(lines, "~ "+deferred)
	}
	for _, name := range s.Included {
		lines = append(lines, "includes "+name)
	}
	if s.Unseen != "" {
		lines = append(lines, "not seen: "+s.Unseen)
	}
	for _, guard := range s.Guards {
		lines = append(lines, "~ "+guard.Keyword+": "+guard.Test)
	}
	for _, n := range s.Notify {
		lines = append(lines, fmt.Sprintf("notifies %s (%s)", n.Handler, n.Timing))
	}
	if s.Listen != nil {
		lines = append(lines, "listens to "+strings.Join(s.Listen, ", "))
	}
	for _, bridged := range s.Bridged {
		lines = append(lines, "bridged: "+bridged)
	}
	if s.Fault != "" {
		lines = append(lines, "fails if reached: "+s.Fault)
	}
	if s.Remedy != "" {
		lines = append(lines, "what to do: "+s.Remedy)
	}
	return lines
}
