package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// inlineVaults notes when the first task has made its file. Its result is shown once every value is known.
func inlineVaults(l *lab) {
	const count, runs = 1_000, 3
	l.write("password", "correct horse\n")
	encrypt := []string{"vault", "encrypt_string", "--vault-password-file", "password"}
	for i, secret := range tokens(count) {
		encrypt = append(encrypt, "--name", fmt.Sprint("secret_", i), secret)
	}
	var variables strings.Builder
	cmd := l.command("muster", encrypt...)
	cmd.Stdout = &variables
	output(cmd)
	l.write("group_vars/all.yml", variables.String())
	l.write("site.yml",
		"- {hosts: all, gather_facts: false, tasks: [{copy: {content: '{{ secret_999 }}', dest: first}}]}\n")

	var first, whole times
	for range runs {
		began := time.Now()
		output(l.command("muster", "run", "-i", "localhost,", "-c", "local", "--vault-password-file", "password",
			"site.yml"))
		whole = append(whole, time.Since(began))
		first = append(first, must(os.Stat(l.path("first"))).ModTime().Sub(began))
		check(os.Remove(l.path("first")))
	}
	row("until the first task has acted", "%s", first.sorted())
	row("until all are decrypted, and the run ends", "%s", whole.sorted())
}
