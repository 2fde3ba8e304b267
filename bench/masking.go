package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/musterfleet/muster/proto/mask"
)

func tokens(count int) []string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	random := rand.New(rand.NewPCG(1, 1))
	all := make([]string, count)
	for i := range all {
		token := make([]byte, 24)
		for j := range token {
			token[j] = alphabet[random.IntN(len(alphabet))]
		}
		all[i] = string(token)
	}
	return all
}

// logText is size bytes of log lines, of which one in a hundred holds a secret.
func logText(size int, secrets []string) string {
	random := rand.New(rand.NewPCG(2, 2))
	var text strings.Builder
	for line := 0; text.Len() < size; line++ {
		fmt.Fprintf(&text, "2026-01-%02d INFO request=%016x path=/api/v1/orders/%d status=200 took=%dms", 1+line%28,
			random.Uint64(), random.IntN(1e6), random.IntN(900))
		if line%100 == 0 {
			text.WriteString(" token=" + secrets[random.IntN(len(secrets))])
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func maskerThroughput(*lab) {
	for _, count := range []int{10, 10_000} {
		secrets := tokens(count)
		set := mask.NewSet()
		var pairs []string
		for _, secret := range secrets {
			set.Add(secret)
			pairs = append(pairs, secret, mask.Placeholder)
		}
		text := logText(50e6, secrets)
		replacer := strings.NewReplacer(pairs...)
		if set.Hide(text) != replacer.Replace(text) {
			check(fmt.Errorf("the two disagree with %d secrets", count))
		}
		took := race(5, func() { set.Hide(text) }, func() { replacer.Replace(text) })
		speed := func(t times) float64 { return float64(len(text)) / megabyte / t.median().Seconds() }
		row(fmt.Sprintf("%d secrets", count), "%.0f MB/s in all forms; strings.NewReplacer %.0f MB/s in one; %.1fx",
			speed(took[0]), speed(took[1]), took[1].over(took[0]))
	}
	register := func(count int) func() {
		secrets := tokens(count)
		return func() {
			set := mask.NewSet()
			for _, secret := range secrets {
				set.Add(secret)
				set.Hide("issued " + secret + " for an hour")
			}
		}
	}
	took := race(5, register(1_000), register(10_000))
	row("10,000 registered between outputs", "%s; %.1fx the time of 1,000", took[1], took[1].over(took[0]))
}

func (l *lab) writeSecrets(name string, secrets []string) {
	l.write(name, "version: 1\nsecrets:\n  - "+strings.Join(secrets, "\n  - ")+"\n")
}

func maskCommand(l *lab) {
	secrets := tokens(10_000)
	l.writeSecrets("secrets.yml", secrets)
	l.write("plain", strings.Join(secrets, "\n")+"\n")
	l.write("log", logText(100e6, secrets))
	filter := func(program string, args ...string) func() {
		return func() {
			log := must(os.Open(l.path("log")))
			defer log.Close()
			cmd := l.command(program, args...)
			cmd.Stdin = log
			cmd.Stdout = io.Discard // Through a pipe: grep stops early for /dev/null.
			output(cmd)
		}
	}
	took := race(5, filter("muster", "mask", "--secrets-file", "secrets.yml"), filter("grep", "-Ff", "plain"))
	row("muster mask", "%s", took[0])
	row("grep -Ff", "%s", took[1])
	row("ratio", "%.1fx", took[1].over(took[0]))
}

func secretsOverhead(l *lab) {
	l.writeSecrets("secrets.yml", tokens(1_000))
	l.write("fleet.ini", "node[1:20] ansible_connection=local\n")
	for _, size := range []struct {
		label, inventory string
		tasks            int
	}{{"1 host x 200 tasks", "local.ini", 200}, {"20 hosts x 200 tasks", "fleet.ini", 200}} {
		l.writeWorkload(size.tasks)
		run := func(args ...string) func() {
			return func() {
				output(l.command("muster", append([]string{"run", "-i", size.inventory, "site.yml"}, args...)...))
			}
		}
		run()()
		took := race(31, run(), run("--secrets-file", "secrets.yml"))
		row(size.label, "%s with none; %+.1f%% with 1,000", took[0], 100*(took[1].over(took[0])-1))
	}
}
