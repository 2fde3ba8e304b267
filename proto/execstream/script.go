package execstream

import "strings"

// The arguments that make a muster binary act as an executor.
const (
	// ServeCommand serves on standard input and output.
	ServeCommand = "internal-serve"
	// VerifyCommand exits with 0 if the binary has the SHA-256 that follows.
	VerifyCommand = "internal-verify"
)

// What the node says while the stream comes up. Each is a line that starts with
// marker; other lines are a banner's or a shell profile's.
const (
	marker       = "muster-link: "
	saidShell    = "shell"
	saidPlatform = "platform"
	saidUpload   = "upload"
	saidNowhere  = "nowhere"
	saidRejected = "rejected"
	saidReady    = "ready"
)

// script starts the executor on a node that has only sh. It is given a binary
// to try as $1 and a cache directory to prefer as $2; either may be empty.
//
// A cached binary is trusted when the user owns it and its directory, and it is
// no newer than the stamp left by its verification. The text holds no single
// quote, backslash or exclamation mark, so that it survives any login shell.
const script = `
say() { echo; echo "` + marker + `$*"; };
if [ -x "$1" ]; then exec "$1" ` + ServeCommand + `; fi;
say ` + saidPlatform + ` $(uname -sm);
read -r sum size || exit 1;
u=${LOGNAME:-${USER:-$(id -u)}};
case $2 in "~"/*) t=$HOME/${2#??};; *) t=$2;; esac;
set -- "${t:+$t/muster-$u}" "${HOME:+$HOME/.cache/muster}" "/var/tmp/muster-$u" "${TMPDIR:-/tmp}/muster-$u" "/dev/shm/muster-$u";
own() { if [ -h "$1" ]; then false; else [ -O "$1" ]; fi; };
for d; do
 f=$d/executor-$sum;
 if own "$d" && own "$f" && own "$f.ok" && [ -x "$f" ]; then [ "$f" -nt "$f.ok" ] || exec "$f" ` + ServeCommand + `; fi;
done;
mask=$(umask); umask 077;
for d; do
 f=$d/executor-$sum; t=$f.$$;
 if [ -n "$d" ] && { mkdir -p "$d" && own "$d" && chmod 700 "$d" && true >"$t" && chmod 700 "$t"; } 2>/dev/null; then
  if [ -x "$t" ]; then
   bye() { rm -f "$t"; exit 1; }; trap bye HUP INT TERM PIPE;
   say ` + saidUpload + `;
   head -c "$size" >"$t" && "$t" ` + VerifyCommand + ` "$sum" && mv -f "$t" "$f" && echo >"$f.ok" ||
    { say ` + saidRejected + ` $? "$d"; bye; };
   find "$d" -name "executor-*" -mtime +30 -exec rm -f {} + 2>/dev/null;
   umask "$mask"; exec "$f" ` + ServeCommand + `;
  fi;
  rm -f "$t";
 fi;
done;
say ` + saidNowhere + ` "$@"; exit 1`

// Bootstrap starts an executor for [Launcher.Launch].
type Bootstrap struct {
	// Direct is a binary to try first. Otherwise a cached or uploaded one is used, which is kept beneath Directory
	// if that is usable. Both may be empty.
	Direct, Directory string
}

// Command returns the program and its arguments.
func (b Bootstrap) Command() []string {
	return []string{"/bin/sh", "-c", oneLine(script), "muster", b.Direct, b.Directory}
}

// scriptTag begins the line that [Receiver] runs.
const scriptTag = "muster-script"

// Receiver returns a command that runs the [Launcher.Deferred] script, which it reads from standard input. It passes
// over other lines, such as a password that nothing took.
//
// Its text has no dollar sign, which `sudo -i` would let the user's shell expand: printf makes one of each \44.
func Receiver() []string {
	const receive = `tag=; until test "\44tag" = ` + scriptTag + `; do read -r tag line || exit; done; eval "\44line"`
	return []string{"/bin/sh", "-c", "echo; echo " + marker + saidShell + "; eval `printf '" + receive + "'`"}
}

// line is what [Receiver] reads.
func (b Bootstrap) line() string {
	return "\n" + scriptTag + " " + oneLine("set -- "+Quote([]string{b.Direct, b.Directory})+";"+script) + "\n"
}

func oneLine(text string) string { return strings.ReplaceAll(text, "\n", " ") }

// Quote joins words into a line that a shell splits back into the same words.
func Quote(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}
