package mask

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomText(random *rand.Rand, size int, pieces ...string) string {
	var text strings.Builder
	for range size {
		text.WriteString(pick(random, pieces...))
	}
	return text.String()
}

func unquoted(text string) string { return text[1 : len(text)-1] }

func goJSON(text string) string {
	encoded, _ := json.Marshal(text)
	return unquoted(string(encoded))
}

func pythonJSON(text string) string {
	return unquoted(string(value.JSONFormat{ASCII: true}.Append(nil, value.Text(text))))
}

func wrap(random *rand.Rand, text string) string {
	ending := pick(random, "\n", "\r\n", "\n    ", `\n`)
	width := 1 + random.IntN(80)
	at := min(len(text), telltale+random.IntN(width))
	lines := []string{text[:at]}
	for line := range slices.Chunk([]byte(text[at:]), width) {
		lines = append(lines, string(line))
	}
	return strings.Join(lines, ending)
}

// spell encodes a secret without the help of this package. Base64 may start with
// characters that belong to other data, and those stay.
func spell(random *rand.Rand, secret string) (kept, encoded string) {
	switch random.IntN(4) {
	case 0:
		lead := random.IntN(3)
		encoding := pick(random, base64.StdEncoding, base64.URLEncoding, base64.RawStdEncoding, base64.RawURLEncoding)
		encoded = encoding.EncodeToString([]byte("us"[:lead] + secret))
		foreign := []int{0, 2, 3}[lead]
		kept, encoded = encoded[:foreign], encoded[foreign:]
	case 1:
		encoded = pick(random, strings.ToLower, strings.ToUpper)(hex.EncodeToString([]byte(secret)))
	default:
		return "", pick(random,
			strings.Clone, goJSON, pythonJSON, url.QueryEscape, url.PathEscape, html.EscapeString,
			func(s string) string { return pythonJSON(pythonJSON(s)) },
			func(s string) string { return unquoted(strconv.Quote(s)) },
			func(s string) string { return unquoted(value.Repr(value.Text(s))) },
			func(s string) string { return unquoted(value.Repr(value.Bytes(s))[1:]) },
			func(s string) string { return strings.ReplaceAll(s, "'", `'\''`) },
			func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		)(secret)
	}
	if random.IntN(2) == 0 {
		encoded = wrap(random, encoded)
	}
	return kept, encoded
}

func TestEveryFormIsHiddenAndNothingElse(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	alphabet := strings.Split("abcdefgXYZ0123456789 '\"\\/+&<>%$~é😀\t\n", "")
	for range 400 {
		secrets := make([]string, 1+random.IntN(5))
		for i := range secrets {
			secrets[i] = "S" + randomText(random, 5+random.IntN(pick(random, 5, 30, 30, 700)), alphabet...) + "E"
		}
		s := setOf(secrets...)
		var text, want strings.Builder
		var used []string
		for range 8 {
			filler := "[" + randomText(random, random.IntN(6), "ordinary", " ", "\n", "é", "=", Placeholder) + "]"
			used = append(used, pick(random, secrets...))
			kept, encoded := spell(random, used[len(used)-1])
			text.WriteString(filler + kept + encoded)
			want.WriteString(filler + kept + Placeholder)
		}
		chunk := 1 + random.IntN(pick(random, 3, 100)) + text.Len()/500
		for way, got := range map[string]string{
			"Hide": s.Hide(text.String()), "a second Hide": s.Hide(want.String()), "Writer": streamed(s, text.String(), chunk),
		} {
			if got != want.String() {
				t.Fatalf("with %q, %s of %q gives\n%q, want\n%q", secrets, way, text.String(), got, want.String())
			}
		}
		found := s.In(text.String())
		for _, secret := range secrets {
			if slices.Contains(found, secret) != slices.Contains(used, secret) {
				t.Fatalf("In(%q) is wrong about %q", text.String(), secret)
			}
		}
	}
}

// Few distinct characters make secrets overlap, touch and nearly match.
func TestCrowdedTextAgreesWithNaive(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	letters := []string{"a", "a", "b", "b", "-", "é", "\n", "$", "D", `\`, "n"}
	for range 4000 {
		var secrets []string
		pieces := append([]string{" ", "\r\n", "=", Placeholder, "$RED"}, letters...)
		for range 1 + random.IntN(3) {
			secret := randomText(random, 1+random.IntN(pick(random, 4, 9, 22)), letters...)
			cut := random.IntN(len(b64(secret)))
			secrets = append(secrets, secret)
			pieces = append(pieces, secret, secret, secret[:len(secret)/2], b64(secret),
				b64(secret)[:cut]+"\n"+b64(secret)[cut:])
		}
		checkAgainstNaive(t, secrets, randomText(random, random.IntN(14), pieces...),
			1+random.IntN(pick(random, 1, 20)))
	}
}
