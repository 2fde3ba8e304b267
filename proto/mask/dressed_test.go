package mask

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// The functions here dress a text as programs do, without the help of this package.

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

var dumpers = map[string]func(string) string{
	"od":          func(s string) string { return dumped(s, "%07o", 2, littleEndian(" %06o"), "") },
	"od -c":       func(s string) string { return dumped(s, "%07o", 1, asCharacter, "") },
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
		var dressed string
		switch start := random.IntN(len(secret) - shortestPiece); random.IntN(4) {
		case 0:
			dressed = secret[start : start+shortestPiece+random.IntN(len(secret)-shortestPiece-start)]
		case 1:
			dressed = strings.TrimSuffix(wrap(random, secret), "\n")
		case 2:
			code := pick(random, "\x1b[01;31m\x1b[K", "\x1b[m", `\u001b[0m`, `\033[1m`, "\x1b(B\x1b[m")
			dressed = secret[:start+1] + code + secret[start+1:start+3] + code + secret[start+3:]
		default:
			dressed = secret[:start] + fmt.Sprintf(pick(random, `\%03o`, `\x%02x`, `\u%04x`),
				secret[start]) + secret[start+1:]
		}
		text := "before [" + dressed + "] after\n"
		want := marked("before [§] after\n")
		if got := s.Hide(text); got != want {
			t.Fatalf("with %q, Hide(%q) = %q", secret, text, got)
		}
		if got := streamed(s, text, 1+random.IntN(30)); got != want {
			t.Fatalf("with %q, the writer makes %q of %q", secret, got, text)
		}
	}
}

func TestAnOrdinaryLogLosesOnlyItsSecrets(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 16))
	s := setOf("production", "admin", "5432", "true", "*", "db1.example.test",
		"https://deploy:K7mQ2vLp9RtZ4w@registry.example.test/v2/payments",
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
		{"correct horse battery staple", "correct horse battery st… a horse battery", "§… a horse battery"},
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
