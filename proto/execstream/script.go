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
u=${LOGNAME:-$USER};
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
   if head -c "$size" >"$t" && "$t" ` + VerifyCommand + ` "$sum" && mv -f "$t" "$f" && echo >"$f.ok"; then
    find "$d" -name "executor-*" -mtime +30 -exec rm -f {} + 2>/dev/null;
    umask "$mask"; exec "$f" ` + ServeCommand + `;
   fi;
   say ` + saidRejected + ` "$d"; bye;
  fi;
  rm -f "$t";
 fi;
done;
say ` + saidNowhere + ` "$@"; exit 1`

// Bootstrap returns the command that starts an executor for [Launch]. It tries
// the binary at direct, and otherwise a cached or uploaded one, kept beneath
// directory if that is usable. Both may be empty.
func Bootstrap(direct, directory string) []string {
	return []string{"/bin/sh", "-c", strings.ReplaceAll(script, "\n", " "), "muster", direct, directory}
}

// Quote joins words into a line that a shell splits back into the same words.
func Quote(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}
