package mask

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// The functions here reformat a text as programs do, without the help of this package.

func dumped(text, offset string, width int, cell func([]byte) string, margin string) string {
	var out strings.Builder
	for at := 0; at < len(text); at += 16 {
		row := []byte(text[at:min(len(text), at+16)])
		if offset != "" {
			fmt.Fprintf(&out, offset, at)
		}
		var cells string
		for group := range slices.Chunk(row, width) {
			cells += cell(group)
		}
		if margin != "" {
			cells = fmt.Sprintf(margin, cells, strings.ReplaceAll(string(row), "\n", "."))
		}
		out.WriteString(cells + "\n")
	}
	return out.String()
}

func littleEndian(format string) func([]byte) string {
	return func(b []byte) string { return fmt.Sprintf(format, binary.LittleEndian.Uint16(append(b, 0))) }
}

func inHex(b []byte) string { return fmt.Sprintf(" %x", b) }

func asCharacter(b []byte) string {
	return fmt.Sprintf("%4s", strings.ReplaceAll(string(b), "\n", `\n`))
}

func asNamedCharacter(b []byte) string {
	names := map[byte]string{0: "nul", '\t': "ht", '\n': "nl", '\r': "cr", 0x1b: "esc", 0x1f: "us", ' ': "sp"}
	return fmt.Sprintf("%4s", cmp.Or(names[b[0]&0x7f], string(rune(b[0]&0x7f))))
}

var dumpers = map[string]func(string) string{
	"od":          func(s string) string { return dumped(s, "%07o", 2, littleEndian(" %06o"), "") },
	"od -c":       func(s string) string { return dumped(s, "%07o", 1, asCharacter, "") },
	"od -a":       func(s string) string { return dumped(s, "%07o", 1, asNamedCharacter, "") },
	"od -An -c":   func(s string) string { return dumped(s, "", 1, asCharacter, "") },
	"od -An -tx1": func(s string) string { return dumped(s, "", 1, inHex, "") },
	"hexdump":     func(s string) string { return dumped(s, "%07x", 2, littleEndian(" %04x"), "") },
	"hexdump -C":  func(s string) string { return dumped(s, "%08x ", 1, inHex, "%-48s  |%s|") },
	"xxd":         func(s string) string { return dumped(s, "%08x:", 2, inHex, "%-40s  %s") },
	"logged xxd":  func(s string) string { return dumped(s, "12:00:01 web1 | %08x:", 2, inHex, "%-40s  %s") },
}

func randomToken(random *rand.Rand, size int) string {
	return randomText(random, size, strings.Split(alphanumerics, "")...)
}

// Nothing of a secret shows if the masked text is the same whichever secret it was.
func TestADumpShowsNothingOfASecret(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	for range 25 {
		size := 8 + random.IntN(150)
		lead := "the first line\nkey="[:random.IntN(20)]
		if len(lead)%2 == 1 || size%2 == 1 { // A cell that holds a byte of the secret is hidden whole.
			lead += "="
		}
		first := "K7" + randomToken(random, size)
		second := "Q2" + randomToken(random, size)
		s := setOf(first, second)
		chunk := 1 + random.IntN(pick(random, 5, 300))
		for tool, dump := range dumpers {
			text := dump(lead + first + "\nand what follows it stays readable\n")
			got := s.Hide(text)
			want := s.Hide(dump(lead + second + "\nand what follows it stays readable\n"))
			lastRow := text[strings.LastIndexByte(text[:len(text)-1], '\n'):]
			if got != want || !strings.HasSuffix(got, lastRow) {
				t.Fatalf("%s gives\n%s\nand\n%s", tool, got, want)
			}
			if inChunks := streamed(s, text, chunk); inChunks != got && tool != "logged xxd" {
				t.Fatalf("%s in chunks of %d gives\n%s\nwant\n%s", tool, chunk, inChunks, got)
			}
		}
	}
}

func TestCutsWrapsAndColoursAreHidden(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 14))
	for range 1500 {
		secret := "K7" + randomToken(random, 14+random.IntN(60))
		s := setOf(secret, "another-secret-7731")
		var reformatted string
		switch start := random.IntN(len(secret) - shortestPiece); random.IntN(4) {
		case 0:
			reformatted = secret[start : start+shortestPiece+random.IntN(len(secret)-shortestPiece-start)]
		case 1:
			reformatted = strings.TrimSuffix(wrap(random, secret), "\n")
		case 2:
			code := pick(random, "\x1b[01;31m\x1b[K", "\x1b[m", `\u001b[0m`, `\033[1m`, "\x1b(B\x1b[m")
			reformatted = secret[:start+1] + code + secret[start+1:start+3] + code + secret[start+3:]
		default:
			reformatted = secret[:start] + fmt.Sprintf(pick(random, `\%03o`, `\x%02x`, `\u%04x`),
				secret[start]) + secret[start+1:]
		}
		text := "before [" + reformatted + "] after\n"
		want := marked("before [§] after\n")
		if got := s.Hide(text); got != want {
			t.Fatalf("with %q, Hide(%q) = %q", secret, text, got)
		}
		if got := streamed(s, text, 1+random.IntN(30)); got != want {
			t.Fatalf("with %q, the writer makes %q of %q", secret, got, text)
		}
	}
}

func TestNamedCharactersAreSeenThrough(t *testing.T) {
	for _, c := range []struct{ lead, first, second string }{
		{"key\t", "K7mQ2vLp", "Q2Hd6Fs9"},
		{"\x1b\x00a\r\n", "K7m Q2\tvLp", "Q2H d6\tFs9"},
		{"", "grüße-K7mQ", "blöße-Q2Hd"},
	} {
		s := setOf(c.first, c.second)
		for _, offset := range []string{"%07o", ""} {
			got := s.Hide(dumped(c.lead+c.first+"\r\n", offset, 1, asNamedCharacter, ""))
			want := s.Hide(dumped(c.lead+c.second+"\r\n", offset, 1, asNamedCharacter, ""))
			if got != want {
				t.Errorf("od -a gives\n%s\nand\n%s", got, want)
			}
		}
	}
}

func TestEachSpellingOfARowIsHidden(t *testing.T) {
	s := setOf("exampleK7mQ2vLp9RtZ4w", "exampleQ2Hd6Fs9Yb8Nc3")
	twice := func(text string) (dump string) {
		for row := range strings.Lines(dumped(text, "%07o", 1, asCharacter, "")) {
			dump += row + "       " + row[7:]
		}
		return dump
	}
	got := s.Hide(twice("exampleK7mQ2vLp9RtZ4w\n"))
	if got != s.Hide(twice("exampleQ2Hd6Fs9Yb8Nc3\n")) {
		t.Errorf("od -a -c gives\n%s", got)
	}
}

func TestCutBase64AndHexAreHidden(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 18))
	for range 1500 {
		secret := "K7" + randomToken(random, 20+random.IntN(60))
		s := setOf(secret)
		encode := pick(random, base64.RawStdEncoding.EncodeToString, base64.RawURLEncoding.EncodeToString,
			hex.EncodeToString, func(b []byte) string { return fmt.Sprintf("%X", b) })
		encoded := encode([]byte("us"[:random.IntN(3)] + secret))[4:]
		size := len(encode(make([]byte, shortestPiece+3)))
		start := random.IntN(len(encoded) - size)
		text := "before [" + encoded[start:start+size+random.IntN(len(encoded)-size-start)] + "] after\n"
		got := s.Hide(text)
		// What is left at the two ends spells less than a group of bytes.
		head, tail, hidden := strings.Cut(got, Placeholder)
		if !hidden || len(head) > len("before [")+3 || len(tail) > len("] after\n")+1 {
			t.Fatalf("with %q, Hide(%q) = %q", secret, text, got)
		}
		if inChunks := streamed(s, text, 1+random.IntN(30)); inChunks != got {
			t.Fatalf("with %q, the writer makes %q of %q", secret, inChunks, text)
		}
	}
}

func TestConsecutiveWordsOfAPassphraseAreHidden(t *testing.T) {
	random := rand.New(rand.NewPCG(19, 20))
	words := strings.Fields("plum orbit canyon velvet Maple7 grüne lantern harbour")
	for range 1500 {
		random.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
		phrase := words[:4+random.IntN(4)]
		s := setOf(strings.Join(phrase, pick(random, " ", ".", "-", "_", "/")))
		start := random.IntN(len(phrase) - 1)
		shown := phrase[start : start+2+random.IntN(len(phrase)-start-1)]
		layout := pick(random, "%[2]s\n", "'%[2]s', ", "<%[2]s>\t")
		if len(shown) > 2 {
			layout = pick(random, layout, "ls: cannot access '%[2]s': No such file or directory\n", "%d: got %s\\n")
		}
		text, want := "alone "+phrase[0]+" stays: ", "alone "+phrase[0]+" stays: "
		for i, word := range shown {
			text += fmt.Sprintf(layout, i, word)
			want += fmt.Sprintf(layout, i, Placeholder)
		}
		for _, got := range []string{s.Hide(text), streamed(s, text, 1+random.IntN(30))} {
			if got != want {
				t.Fatalf("with %q, %q gives %q", phrase, text, got)
			}
		}
	}
}

func TestAnOrdinaryLogLosesOnlyItsSecrets(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 16))
	s := setOf("production", "admin", "5432", "true", "*", "db1.example.test",
		"https://deploy:K7mQ2vLp9RtZ4w@registry.example.test/v2/payments",
		"www-data", "python3", "2026", "request plum status orbit", "nginx-ingress-controller",
		"production-database-password-8841", "[server]\nlisten_address = 0.0.0.0\nlog_level = warning\n")
	var strong []string
	for i := range 1000 {
		strong = append(strong, pick(random,
			randomToken(random, 32), fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()),
			fmt.Sprintf("example%s%d", randomToken(random, 16), i)))
		s.Add(strong[i])
	}
	var log, want strings.Builder
	for i := range 20_000 {
		line := fmt.Sprintf(pick(random,
			"2026-01-02T03:04:05Z INFO request=%016x took=%dms administrator=true\n",
			"GET https://registry.example.test/v2/payments/blobs/sha256:%064x 15432%d\n",
			"*/5 * * * * an example of a database-password, listen_address %x %d\n",
			"Dec 30, 2026 the ingress controller has a request for plum, whose status is %x %d0000\n",
			"Authorization: Basic ZXhhbXBsZSBvZiBvcmRpbmFyeSB0ZXh0 6578616d706c65206f662074657874 %x %d0000\n",
			"| %x | %d0000000 |\n", "\x1b[32mok\x1b[0m C:\\new\\123 %x %d0000\n",
			"00000010: 4865 6c6c 6f20  Hello %x %d0000\n", `{"admin": true, "production_id": "%x%d"}`+"\n",
		), random.Uint64(), 100_000+i)
		log.WriteString(line)
		want.WriteString(line)
		if i%100 == 0 {
			log.WriteString("admin has " + pick(random, strong...)[:20] + "\n")
			want.WriteString(marked("§ has §\n"))
		}
	}
	for _, got := range []string{s.Hide(log.String()), streamed(s, log.String(), 4093)} {
		if at := commonPrefix(got, want.String()); got != want.String() {
			t.Errorf("the log is changed at %q", got[max(0, at-60):min(len(got), at+60)])
		}
	}
}

func TestPiecesPartsAndTables(t *testing.T) {
	for _, c := range []struct{ secret, text, want string }{
		{"quartz7heron walnut9ferry", "'quartz7heron': 'walnut9ferry' quartz7", "'§': '§' quartz7"},
		{"correct horse battery staple", "correct horse battery st… a horse, a battery", "§… a horse, a battery"},
		{"grüne-4", `+ true $'gr\303\274ne-4'`, "+ true $'§'"},
		{"K7mQ2vLp9RtZ4w", "│ a │ K7mQ2vLp │ b │\n│   │ 9RtZ4w   │ c │\n", "│ a │ § │ b │\n│   │ §   │ c │\n"},
		{"USER=nginx\nexport DB_PASS='admin'\nID=\"a7Xk2m9\" # mine", "nginx admin a7Xk2m9", "nginx § §"},
		{`{"type": "account", "login": {"id": "a7\u0058k2m9"}}`, "account a7Xk2m9", "account §"},
		{"db://me:p%40ss@host/db", "me p@ss p%40ss host", "me § § host"},
		{"host=db1 password=admin", "db1 admin", "db1 §"},
		{"name,key\nalice,a7Xk2m9", "alice a7Xk2m9", "alice §"},
	} {
		if got := setOf(c.secret).Hide(c.text); got != marked(c.want) {
			t.Errorf("with %q, Hide(%q) = %q, want %q", c.secret, c.text, got, c.want)
		}
	}
}
