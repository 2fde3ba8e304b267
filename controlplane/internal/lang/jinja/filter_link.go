package jinja

import (
	"cmp"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

type linkPatterns struct{ opening, closing, web, mail *regexp.Regexp }

var links = sync.OnceValue(func() linkPatterns {
	const label = `[\pL\pN_%-]`
	return linkPatterns{
		opening: regexp.MustCompile(`^(?:[(<]|&lt;)*`),
		closing: regexp.MustCompile(`(?:[)>.,]|&gt;)*$`),
		web: regexp.MustCompile(`(?i)^(?:(?:https?://|www\.)(?:` + label + `+\.)*(?:[a-z]{2,63}|xn--[\w%]{2,59})` +
			`|(?:` + label + `{2,63}\.)+(?:com|net|int|edu|gov|org|info|mil)` +
			`|https?://(?:\d{1,3}(?:\.\d{1,3}){3}|\[[\da-f:]+\]))(?::\d{1,5})?(?:[/?#]\S*)?$`),
		mail: regexp.MustCompile(`^\S+@[\pL\pN_][\pL\pN_.-]*\.[\pL\pN_]+$`),
	}
})

// linker turns the words of a text that are addresses into links.
type linker struct {
	attributes string
	limit      int
	schemes    []string
}

func urlize(c *call) value.Value {
	relations := append(strings.Fields(c.text(3, "")), "noopener")
	if c.flag(1, false) {
		relations = append(relations, "nofollow")
	}
	slices.Sort(relations)
	l := linker{
		limit:      c.integer(0, -1),
		attributes: ` rel="` + string(c.escaped(value.Text(strings.Join(slices.Compact(relations), " ")))) + `"`,
	}
	if c.text(2, "") != "" {
		l.attributes += ` target="` + string(c.escaped(c.args[2])) + `"`
	}
	if c.given(4) {
		l.schemes = c.texts(c.items(c.args[4]))
	}
	return value.Text(python.MapRuns(string(c.escaped(c.in)), func(r rune) bool { return !python.IsSpace(r) }, l.word))
}

// word leaves the punctuation around an address outside its link, but for the brackets that it has opened itself.
func (l linker) word(word string) string {
	head := links().opening.FindString(word)
	tail := links().closing.FindString(word[len(head):])
	address := word[len(head) : len(word)-len(tail)]
	for _, pair := range [][2]string{{"(", ")"}, {"&lt;", "&gt;"}} {
		for strings.Count(address, pair[0]) > strings.Count(address, pair[1]) && strings.Contains(tail, pair[1]) {
			end := strings.Index(tail, pair[1]) + len(pair[1])
			address += tail[:end]
			tail = tail[end:]
		}
	}
	return head + l.link(address) + tail
}

func (l linker) link(address string) string {
	mailbox := strings.TrimPrefix(address, "mailto:")
	switch {
	case links().web.MatchString(address):
		target := address
		shown := []rune(address)
		if !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") {
			target = "https://" + address
		}
		if l.limit >= 0 && len(shown) > l.limit {
			shown = append(shown[:l.limit], []rune("...")...)
		}
		return `<a href="` + target + `"` + l.attributes + ">" + string(shown) + "</a>"
	case links().mail.MatchString(mailbox) && (mailbox != address || isBareMailbox(address)):
		return `<a href="mailto:` + mailbox + `">` + mailbox + "</a>"
	case slices.ContainsFunc(l.schemes, func(scheme string) bool {
		return address != scheme && strings.HasPrefix(address, scheme)
	}):
		return `<a href="` + address + `"` + l.attributes + ">" + address + "</a>"
	}
	return address
}

// lipsum writes paragraphs of random filler.
func lipsum(c *call) value.Value {
	words := strings.Fields(
		"lorem ipsum dolor sit amet consectetur adipiscing elit sed eiusmod tempor labore magna aliqua enim minim veniam quis nostrud")
	count := c.integer(0, 5)
	least := max(c.integer(2, 20), 1)
	most := c.integer(3, 100)
	c.checkItems(float64(count) * float64(max(least, most)))
	paragraphs := make([]string, max(count, 0))
	for i := range paragraphs {
		chosen := make([]string, least+rand.IntN(cmp.Or(max(most-least, 0), 1)))
		for j := range chosen {
			chosen[j] = words[rand.IntN(len(words))]
		}
		paragraphs[i] = python.Capitalize(strings.Join(chosen, " ")) + "."
	}
	if !c.flag(1, true) {
		return value.Text(strings.Join(paragraphs, "\n\n"))
	}
	return markup("<p>" + strings.Join(paragraphs, "</p>\n<p>") + "</p>")
}

func isBareMailbox(address string) bool {
	return !strings.Contains(address, ":") && !strings.HasPrefix(address, "www.") && address[0] != '@'
}
