package mask

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func setOf(secrets ...string) *Set {
	s := NewSet()
	for _, secret := range secrets {
		s.Add(secret)
	}
	return s
}

// marked spells a placeholder as "§", to keep tables short.
func marked(text string) string { return strings.ReplaceAll(text, "§", Placeholder) }

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

const testKey = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\nAg==\n-----END KEY-----"

func TestHide(t *testing.T) {
	const awkward = `p'a"s\s <é&> /+$😀`
	for _, c := range []struct{ secrets, text, want string }{
		{"  hunt3r22\n", "a hunt3r22 b xhunt3r22x", "a § b x§x"},
		{"postgres|changed", "postgres postgresql-16 unchanged /postgres/", "§ postgresql-16 unchanged /§/"},
		{"changeme", "mysql -pchangeme '-pchangeme' re-xchangeme", "mysql -p§ '-p§' re-xchangeme"},
		{"Größe-9481-ñu", "GrM-CM-6M-CM-^_e-9481-M-CM-1u", "§"},
		{"Jd8#kQ2m$x", "Jd8#kQ2m$$x", "§"},
		{"plum orbit canyon velvet", "plumorbitcanyonvelvet PLUM ORBIT CANYON VELVET", "§ §"},
		{"x7q", "pin=x7q build=ax7qz x7qé _x7q_ x7q", "pin=§ build=ax7qz x7qé _§_ §"},
		{"x7q", "a\\nx7q %20x7q \x1b[1;31mx7q mx7q", "a\\n§ %20§ \x1b[1;31m§ mx7q"},
		{"éééééé", "éééééés éééééé", "éééééés §"},
		{"alpha-bravo|bravo-charlie", "both alpha-bravo-charlie done", "both § done"},
		{"alpha-br4vo|x7q", "alpha-br4voalpha-br4vo x7qalpha-br4vox7q ax7qalpha-br4vo", "§ § ax7q§"},
		{"REDACTED|RED|ACTED$ and|$", "§ and REDACTED $", "§ and § §"},
		{"a§b-secret", "a§b-secret", "§"},
		{"hunter2", "aHVudGVyMg== aHVudGVyMg 68756e74657232 68756E74657232", "§ § § §"},
		{"hunter2", "Basic " + b64("user:hunter2"), "Basic dXNlcjp§"},
		{"hunter2", "aHV\r\n  udGV\\nyMg=\n=\nnext", "§\nnext"},
		{"???>>>???", "Pz8/Pj4+Pz8/ Pz8_Pj4-Pz8_", "§ §"},
		{"x7q|a", "eDdx 783771 YQ== 61", "§ § § 61"},
		{testKey, "<" + strings.ReplaceAll(testKey, "\n", "\r\n    ") + ">", "<§>"},
		{testKey, "line BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj, Ag==", "line §, Ag=="},
		{"correct horse battery", "a: say correct\n  horse battery", "a: say §"},
		{"ab\r\ncd", "ab\ncd ab\rcd ab\\ncd ab cd", "§ § § ab cd"},
		{awkward, `p'a\"s\\s <é&> /+$😀`, "§"},
		{awkward, `p'a\"s\\s <\u00e9&> /+$\ud83d\ude00`, "§"},
		{awkward, `p'a\\\"s\\\\s <\\u00e9&> /+$\\ud83d\\ude00`, "§"},
		{awkward, `p'a\"s\\s \u003cé\u0026\u003e /+$😀`, "§"},
		{awkward, `p''a"s\s <é&> /+$😀`, "§"},
		{awkward, `p'a\"s\\s <\xE9&> /+$\U0001F600`, "§"},
		{awkward, `p'"'"'a"s\s <é&> /+$😀 p'\''a"s\s <é&> /+$😀`, "§ §"},
		{awkward, `p\'a\"s\\s\ \<é\&\>\ /+\$😀 p'a\"s\\s <é&> /+\$😀`, "§ §"},
		{awkward, `p\'a"s\\s <é&> /+$😀 p\'a"s\\s <\xc3\xa9&> /+$\xf0\x9f\x98\x80`, "§ §"},
		{awkward, `p&#x27;a&quot;s\s &lt;é&amp;&gt; /+$😀`, "§"},
		{awkward, `p%27a%22s%5Cs%20%3C%C3%A9%26%3E%20/%2B%24%F0%9F%98%80`, "§"},
		{awkward, `p%27a%22s%5cs+%3c%c3%a9%26%3e+%2f%2b%24%f0%9f%98%80`, "§"},
	} {
		s := setOf(strings.Split(marked(c.secrets), "|")...)
		text := marked(c.text)
		want := marked(c.want)
		if got := s.Hide(text); got != want {
			t.Errorf("with %q, Hide(%q) = %q, want %q", c.secrets, text, got, want)
		}
		if got := s.Hide(want); got != want {
			t.Errorf("with %q, masking %q again gives %q", c.secrets, want, got)
		}
	}
}

func TestRegistration(t *testing.T) {
	s := setOf("", " \n", Placeholder, "ab", " ab ", testKey)
	s.AddImplicit(" ééé ")
	s.AddImplicit("four")
	if s.Len() != 3 {
		t.Errorf("Len = %d, want 3", s.Len())
	}
	for text, want := range map[string]bool{"ab\n": true, "four": true, "ééé": false, "-----END KEY-----": true, "Ag==": false, "abc": false} {
		if s.Has(text) != want {
			t.Errorf("Has(%q) = %v", text, !want)
		}
	}
	if got := s.Replace("ab, four", "*"); got != "*, *" || s.Redactions() != 2 {
		t.Errorf("Replace gives %q and counts %d", got, s.Redactions())
	}
	if got := s.Textf("%q", "four"); got.String() != marked(`"§"`) || got.Empty() || !(Text{}).Empty() {
		t.Errorf("Textf gives %q", got)
	}
}

func TestInTellsOnlyWhatTheTextHolds(t *testing.T) {
	otherKey := "-----BEGIN KEY-----\nanother-body-entirely\n-----END KEY-----"
	var shared strings.Builder
	for i := range 300 {
		fmt.Fprint(&shared, i*7919)
	}
	longA := shared.String() + "-node-a"
	longB := shared.String() + "-node-b"
	s := setOf(testKey, otherKey, longA, longB, "example-token-00001", "example-token-00002", "x7q")
	for _, c := range []struct {
		text string
		want []string
	}{
		{"nothing ax7q", nil},
		{"x7q example-token-00002 x7q", []string{"example-token-00002", "x7q"}},
		{b64("example-token-00002"), []string{"example-token-00002"}},
		{"key: " + strings.ReplaceAll(testKey, "\n", "\n  "), []string{testKey}},
		{b64(testKey), []string{testKey}},
		{"-----BEGIN KEY-----", []string{"-----BEGIN KEY-----"}},
		{longB, []string{longB}},
		{b64("x" + longA), []string{longA}},
		{longA[:pieceSize+5], []string{longA[:pieceSize]}},
	} {
		if got := s.In(c.text); !slices.Equal(got, c.want) {
			t.Errorf("In(%.60q) = %.60q, want %.60q", c.text, got, c.want)
		}
	}
}

func TestCleanTextCostsNoAllocation(t *testing.T) {
	s := setOf("example-token-00001", "x7q", testKey)
	allocations := testing.AllocsPerRun(10, func() {
		const text = "Install the packages\nand start the service"
		_ = s.In(text)
		_ = s.Hide(text)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestLargeAndRepetitiveSecrets(t *testing.T) {
	var numbers strings.Builder
	for i := range 200_000 {
		fmt.Fprint(&numbers, i, ",")
	}
	for _, secret := range []string{strings.Repeat("a", 1<<19), numbers.String()} {
		s := setOf(secret)
		text := "<" + secret + secret + "> " + b64(secret)
		if got := s.Hide(text); got != marked("<§> §") {
			t.Errorf("Hide gives %.80q", got)
		}
		if got := streamed(s, text, 4093); got != marked("<§> §") {
			t.Errorf("the writer gives %.80q", got)
		}
	}
}

func TestSecretsOfEveryLengthStayHiddenAsTheSetGrows(t *testing.T) {
	s := NewSet()
	secrets := benchSecrets("passwords", 120)
	slices.Reverse(secrets)
	secrets = slices.Insert(secrets, 5, "q", "x7q")
	for i, secret := range secrets {
		s.Add(secret)
		if got := s.Hide(strings.Join(secrets[:i+1], " ")); got != marked(strings.Repeat("§ ", i)+"§") {
			t.Fatalf("after %d secrets: %q", i+1, got)
		}
	}
}

func TestValue(t *testing.T) {
	const long = "a-secret-whose-base64-takes-two-lines"
	s := setOf("first-4471", "second-4471", "482913", long)
	original := value.NewMap(0).
		Set("plain", value.List{value.Int(1), value.Bool(true), value.Null{}}).
		Set("first-4471", value.Int(482913)).
		Set("second-4471", value.List{value.Bytes("\xfffirst-4471"), value.Int(4829130)}).
		Set("lines", value.Texts([]string{"start", b64(long)[:20], b64(long)[20:], ""}))
	before := value.Repr(original)
	want := marked(
		`{'plain': [1, True, None], '§': '§', '§ (2)': [b'\xff§', 4829130], 'lines': ['start', '§', '§', '']}`)
	if got := value.Repr(s.Value(original).Get()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if value.Repr(original) != before {
		t.Error("the original was changed")
	}
	if (Value{}).Get() != nil {
		t.Error("the zero Value is not empty")
	}
}

func TestConcurrentUse(t *testing.T) {
	s := NewSet()
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 300 {
				secret := fmt.Sprintf("example-token-%d-%05d", worker, i)
				s.Add(secret)
				if got := s.Hide("<" + secret + ">"); got != marked("<§>") {
					t.Errorf("got %q", got)
				}
			}
		})
	}
	group.Wait()
}

func streamed(s *Set, text string, size int) string {
	var out strings.Builder
	w := s.NewWriter(&out)
	for chunk := range slices.Chunk([]byte(text), size) {
		_, _ = w.Write(chunk)
	}
	_ = w.Close()
	return out.String()
}
