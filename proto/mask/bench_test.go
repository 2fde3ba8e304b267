package mask

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

var secretStyles = []string{"tokens", "numbered", "passwords"}

func benchSecrets(style string, count int) []string {
	random := rand.New(rand.NewPCG(7, 8))
	secrets := make([]string, count)
	for i := range secrets {
		switch style {
		case "tokens":
			secrets[i] = randomText(random, 32, strings.Split(alphanumerics, "")...)
		case "numbered":
			secrets[i] = fmt.Sprintf("example-token-%05d", i)
		default:
			secrets[i] = randomText(random, 4+i%20, strings.Split(alphanumerics+`!"$%&'+/<@`, "")...)
		}
	}
	return secrets
}

// benchLog has a secret on one line in a hundred.
func benchLog(secrets []string) string {
	random := rand.New(rand.NewPCG(9, 10))
	var log strings.Builder
	for i := 0; log.Len() < 8<<20; i++ {
		fmt.Fprintf(&log, "2026-01-02T03:04:%02d INFO request id=%016x path=/api/v1/items/%d status=200", i%60,
			random.Uint64(), i)
		if i%100 == 0 {
			log.WriteString(" token=" + pick(random, secrets...))
		}
		log.WriteByte('\n')
	}
	return log.String()
}

func BenchmarkWriter(b *testing.B) {
	for _, style := range secretStyles {
		for _, count := range []int{10, 10_000} {
			b.Run(fmt.Sprint(style, "/", count), func(b *testing.B) {
				secrets := benchSecrets(style, count)
				w := setOf(secrets...).NewWriter(io.Discard)
				log := []byte(benchLog(secrets))
				b.SetBytes(int64(len(log)))
				for b.Loop() {
					_, _ = w.Write(log)
				}
			})
		}
	}
}

func BenchmarkAddBetweenOutputs(b *testing.B) {
	for _, style := range secretStyles {
		b.Run(style, func(b *testing.B) {
			secrets := benchSecrets(style, 10_000)
			var s *Set
			for b.Loop() {
				s = NewSet()
				for _, secret := range secrets {
					s.Add(secret)
					s.Hide(secret)
				}
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			runtime.KeepAlive(s)
			b.ReportMetric(float64(memory.HeapAlloc)/1e6, "MB-held")
		})
	}
}

func BenchmarkTaskName(b *testing.B) {
	s := setOf(benchSecrets("tokens", 1000)...)
	for b.Loop() {
		s.Hide("Install the web server's packages")
	}
}

func BenchmarkHugeSecret(b *testing.B) {
	for name, alphabet := range map[string]string{"one line": alphanumerics, "many lines": alphanumerics + "\n"} {
		b.Run(name, func(b *testing.B) {
			secret := randomText(rand.New(rand.NewPCG(1, 1)), 50<<20, strings.Split(alphabet, "")...)
			b.SetBytes(int64(len(secret)))
			for b.Loop() {
				setOf(secret).Hide(secret)
			}
		})
	}
}

func BenchmarkFrame(b *testing.B) {
	d := direction{set: setOf("example-token")}
	frame := resultFrame(&executorv1.Result{CallId: "1", Changes: []string{"create directory /srv"}})
	for b.Loop() {
		_ = d.mask(frame)
	}
}
