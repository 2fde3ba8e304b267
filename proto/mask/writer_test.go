package mask

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestWriterHoldsBackOnlyWhatMayBeASecret(t *testing.T) {
	s := setOf("example-token", "x7q", "9Wk4Pz7Lm2Vb8") // In base64: ZXhhbXBsZS10b2tlbg==
	var out strings.Builder
	w := s.NewWriter(&out)
	for _, step := range []struct{ add, write, want string }{
		{write: "an ordinary line\n", want: "an ordinary line\n"},
		{write: "ends in Z\n", want: "ends in Z\n"},
		{write: "ends in example\r\n", want: "ends in "},
		{write: "and goes on\n", want: "example\r\nand goes on\n"},
		{write: "here is split=exam", want: "here is spl"},
		{write: "ple-token", want: "it="},
		{write: " example-token.\n", want: "§ §.\n"},
		{write: "x7q", want: ""},
		{write: "z x7q\n", want: "x7qz §\n"},
		{write: "wrapped ZXhhb\n", want: "wrapped "},
		{write: "XBsZS10b2tlbg==\n", want: "§\n"},
		{write: "barely ZX\n", want: "barely ZX\n"},
		{write: "hhbXBsZS10b2tlbg==\n", want: "§\n"},
		{write: strings.Repeat("Q", 40) + "Z\n", want: strings.Repeat("Q", 40)},
		{write: "XhhbXBsZS10b2tlbg==\n", want: "§\n"},
		{add: "added-later", write: "added-later\nexample", want: "§\n"},
	} {
		s.Add(step.add)
		n, err := io.WriteString(w, step.write)
		if n != len(step.write) || err != nil || out.String() != marked(step.want) {
			t.Errorf("writing %q gives %q, %v, want %q", step.write, out.String(), err, step.want)
		}
		out.Reset()
	}
	if err := w.Close(); err != nil || out.String() != "example" {
		t.Errorf("Close gives %q, %v", out.String(), err)
	}
}

func TestWriterReportsErrors(t *testing.T) {
	r, pipe := io.Pipe()
	_ = r.Close()
	if _, err := io.WriteString(setOf("secret").NewWriter(pipe), "line\n"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

// naiveHide tries every form at every place. It also says whether a match has
// a line break so early that a stream may have let its first characters go.
func naiveHide(secrets []string, text string) (masked string, earlyBreak bool) {
	var forms []form
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		if isMarker(secret) || secret == Placeholder {
			continue
		}
		forms = append(forms, formsOf(secret)...)
		for _, part := range partsOf(secret) {
			forms = append(forms, formsOf(part)...)
		}
		for _, entry := range append(partsOf(secret), secret) {
			for _, variant := range variantsOf(entry) {
				forms = append(forms, variantForm(variant))
			}
		}
		for _, line := range linesOf(secret) {
			if substantial(line) && !isOrdinaryLine(line) {
				forms = append(forms, formsOf(line)...)
			}
		}
	}
	whole := scan{text: text}
	firm := make([]bool, len(text))
	var inWords []span
	for _, f := range forms {
		for start := range len(text) {
			end, n := start, 0
			for ; n < len(f.text) && end < len(text); n, end = n+1, end+1 {
				if f.wraps && n > 0 && text[end] != f.text[n] {
					next := whole.skipBreak(end)
					earlyBreak = earlyBreak || next > end && n < telltale
					end = next
				}
				if end == len(text) || text[end] != f.text[n] {
					break
				}
			}
			if n < len(f.text) {
				continue
			}
			end, _ = whole.base64End(end, f.padding)
			cutsStart, _ := whole.cutsPlaceholder(start)
			if cutsEnd, _ := whole.cutsPlaceholder(end); cutsStart || cutsEnd {
				continue
			}
			if f.word && (!startsWord(text, start) || !endsWord(text, end)) {
				inWords = append(inWords, span{start, end})
			} else {
				fill(firm[start:end])
			}
		}
	}
	hidden := append([]bool(nil), firm...)
	for _, s := range inWords {
		if (startsWord(text, s.start) || firm[s.start-1]) && (endsWord(text, s.end) || firm[s.end]) {
			fill(hidden[s.start:s.end])
		}
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(Placeholder)
		}
	}
	return out.String(), earlyBreak
}

func fill(flags []bool) {
	for i := range flags {
		flags[i] = true
	}
}

func checkAgainstNaive(t *testing.T, secrets []string, text string, chunk int) {
	t.Helper()
	s := setOf(secrets...)
	// The naive masker knows only whole forms.
	s.matcher.pieces = pieceIndex{}
	s.matcher.passphrases = passphraseIndex{}
	want, earlyBreak := naiveHide(secrets, text)
	if got := s.Hide(text); got != want {
		t.Fatalf("with %q, Hide(%q) = %q, want %q", secrets, text, got, want)
	}
	if got := streamed(s, text, chunk); got != want && !earlyBreak {
		t.Fatalf("with %q, %q in chunks of %d gives %q, want %q", secrets, text, chunk, got, want)
	}
	if found := s.In(text); (found == nil) != (want == text) {
		t.Fatalf("with %q, In(%q) = %q", secrets, text, found)
	}
}

func FuzzWriter(f *testing.F) {
	f.Add("alpha-bravo", "x7q", "x7qalpha-bravo ax7q YWxwaG\r\nEtYnJhdm8=\n783771", uint8(0))
	f.Add("first line\nsecond line", "RED", "first line\r\n  second line $REDACTED$ RED", uint8(4))
	f.Fuzz(func(t *testing.T, first, second, text string, chunk uint8) {
		if len(first) > 40 || len(second) > 40 || len(text) > 400 {
			t.Skip("too long for the naive masker")
		}
		if strings.ContainsAny(text, "\x1b\\^|│\"") || strings.Count(text, " ") >= fewestCells {
			t.Skip("the naive masker sees through no escape, dump or table")
		}
		checkAgainstNaive(t, []string{first, second}, text, int(chunk)+1)
	})
}
