package worker

import (
	"fmt"
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
	"github.com/musterfleet/muster/proto/value"
)

// longestOutput bounds what the log keeps of an event that lists no hosts, and of what one task streams on one host.
// All of it has been masked.
const longestOutput = 64 << 10

func gap(count int, unit string) string { return fmt.Sprintf("[%d %s are not kept]", count, unit) }

// shorten keeps the head and the tail of a long text.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head := text[:limit/2]
	tail := text[len(text)-limit/2:]
	return strings.ToValidUTF8(head+"\n"+gap(len(text)-len(head)-len(tail), "bytes")+"\n"+tail, "")
}

var compactJSON = value.JSONFormat{Strict: true, ItemSeparator: ",", KeySeparator: ":"}

// shortenJSON shortens the texts and lists within an event until it fits, so that it keeps its shape.
func shortenJSON(encoded string, longest int) string {
	if len(encoded) <= longest {
		return encoded
	}
	event, err := value.ParseJSON([]byte(encoded))
	const shortest = 512
	for limit := longest / 2; err == nil && limit >= shortest; limit /= 2 {
		if short := compactJSON.Append(nil, shortenValue(event, limit)); len(short) <= longest {
			return string(short)
		}
	}
	return fmt.Sprintf(`{"event":"message","level":"warning","text":"an event of %d bytes is kept only as text"}`,
		len(encoded))
}

func shortenValue(v value.Value, limit int) value.Value {
	most := limit / 128 // So many lines of a usual length fill half the limit.
	switch v := v.(type) {
	case value.Text:
		return value.Text(shorten(string(v), limit))
	case value.List:
		var short value.List
		for i, item := range v {
			switch {
			case i < most/2 || i >= len(v)-most/2:
				short = append(short, shortenValue(item, limit))
			case i == most/2:
				short = append(short, value.Text(gap(len(v)-most, "items")))
			}
		}
		return short
	case *value.Map:
		short := &value.Map{}
		for _, name := range v.Names() {
			item, _ := v.Get(name)
			short.Set(name, shortenValue(item, limit))
		}
		return short
	}
	return v
}

// streamCap holds back what a task streams on one host past the first half of the limit.
type streamCap struct {
	kept, dropped int
	// tail is the last events, which are stored when the task ends.
	tail      []*workerv1.Event
	tailBytes int
}

// admit reports whether an event may be stored now.
func (c *streamCap) admit(e *workerv1.Event) bool {
	size := len(e.GetEntry().GetText())
	if c.kept < longestOutput/2 {
		c.kept += size
		return true
	}
	c.tail = append(c.tail, e)
	c.tailBytes += size
	for len(c.tail) > 1 && c.tailBytes > longestOutput/2 {
		oldest := len(c.tail[0].GetEntry().GetText())
		c.tail = c.tail[1:]
		c.tailBytes -= oldest
		c.dropped += oldest
	}
	return false
}

// heldBack returns what has been held back.
func (c *streamCap) heldBack() []*workerv1.Event {
	if c.dropped == 0 {
		return c.tail
	}
	first := c.tail[0].GetEntry()
	text := gap(c.dropped, "bytes")
	notice := &apiv1.RolloutLogEntry{
		Host: first.GetHost(),
		Task: first.GetTask(),
		Text: text + "\n",
		Json: `{"event":"message","level":"notice","text":"` + text + `"}`,
	}
	return append([]*workerv1.Event{{Entry: notice}}, c.tail...)
}
