package conformance

import "context"

// rule is one thing that the manual asks of a plugin.
type rule struct {
	name, demand, hint string
	// needs names an earlier rule, without which this one could only fail for the same reason.
	needs string
	try   func(*trial, context.Context) error
}

func rules() []rule {
	return []rule{{
		name:   "handshake",
		demand: "It prints 1|1|unix|SOCKET|grpc|CERTIFICATE in time.",
		hint: "listen in $PLUGIN_UNIX_SOCKET_DIR, print the line to standard output, and flush it; " +
			"if the program needs a variable such as PATH, pass it with --env",
		try: func(*trial, context.Context) error { return nil }, // Starting a process tries it.
	}, {
		name:   "tls",
		demand: "It serves gRPC under that certificate, and accepts muster's.",
		hint:   "serve TLS with the certificate that you print, and trust the one in $PLUGIN_CLIENT_CERT",
		needs:  "handshake",
		try:    (*trial).acceptsMuster,
	}, {
		name:   "mutual-tls",
		demand: "It accepts no other client.",
		hint:   "require a client certificate, and verify it against $PLUGIN_CLIENT_CERT alone",
		needs:  "tls",
		try:    (*trial).refusesOthers,
	}, {
		name:   "health",
		demand: "grpc.health.v1 reports the service \"plugin\" as serving.",
		hint:   "register your gRPC library's health service, and set \"plugin\" to SERVING",
		needs:  "tls",
		try:    (*trial).isHealthy,
	}, {
		name:   "describe",
		demand: "Describe gives its name and its offers.",
		hint:   "serve muster.plugin.v1.PluginService, whose schema `muster plugin proto` writes",
		needs:  "tls",
		try:    (*trial).describes,
	}, {
		name:   "schemas",
		demand: "The names, types and defaults of its offers are sound.",
		hint:   "the comments on Offer and Field in plugin.proto say what each may hold",
		needs:  "describe",
		try:    (*trial).hasSoundSchemas,
	}, {
		name:   "calls",
		demand: "A call with good arguments ends in an Outcome of the right kind.",
		hint: "end each stream with an Outcome: an error, or else an action's result, a filter's value, " +
			"a test's flag or a lookup's list; give a slow plugin a longer --timeout",
		needs: "schemas",
		try:   (*trial).answersCalls,
	}, {
		name:   "requests",
		demand: "Its requests have ids of their own, and are of kinds that it may make.",
		hint:   "count ids from 1 on each stream; filters, tests and lookups may ask only for variable, secret and log",
		needs:  "calls",
		try:    (*trial).asksProperly,
	}, {
		name:   "refusals",
		demand: "A call ends when its requests are answered with errors.",
		hint:   "look at Answer.error before its value, and end with an Outcome that has an error",
		needs:  "calls",
		try:    (*trial).takesRefusals,
	}, {
		name:   "aliases",
		demand: "It takes an argument under each of its aliases.",
		hint:   "arguments arrive as the task spelled them, so apply aliases and defaults yourself",
		needs:  "calls",
		try:    (*trial).takesAliases,
	}, {
		name:   "bad-arguments",
		demand: "An action fails on bad arguments, and no input crashes a call.",
		hint:   "check arguments and input before you use them, and end with an Outcome that has an error",
		needs:  "calls",
		try:    (*trial).refusesBadArguments,
	}, {
		name:   "unknown-names",
		demand: "A call of something that it does not offer fails.",
		hint:   "match both the kind and the name, and otherwise send an Outcome with an error, not a gRPC status",
		needs:  "describe",
		try:    (*trial).refusesUnknownNames,
	}, {
		name:   "large-messages",
		demand: "It accepts a message of 256 MiB.",
		hint:   "raise the gRPC server's limit on received messages, which is 4 MiB in most libraries",
		needs:  "unknown-names",
		try:    (*trial).takesLargeMessages,
	}, {
		name:   "concurrency",
		demand: "It serves a call while many others wait for answers.",
		hint:   "one process serves every host: give each stream its own thread or task, and its own state",
		needs:  "calls",
		try:    (*trial).servesManyAtOnce,
	}, {
		name:   "cancel",
		demand: "After a Cancel it soon ends the call, or says that it is cleaning up.",
		hint:   "read the stream while you work; after a Cancel, send an Outcome or CleaningUp within 2 s",
		needs:  "calls",
		try:    (*trial).obeysCancel,
	}, {
		name:   "withdraw",
		demand: "After a Cancel it withdraws the request that it waits for.",
		hint:   "send withdraw with the request's id, take the answer that still comes, and end with an Outcome",
		needs:  "cancel",
		try:    (*trial).withdraws,
	}, {
		name:   "dropped-calls",
		demand: "It goes on serving when muster drops a stream.",
		hint:   "take an error on a stream as the end of that call alone",
		needs:  "calls",
		try:    (*trial).outlivesDroppedCalls,
	}, {
		name:   "modules",
		demand: "As `muster-module` it gives a Result, which fails for a bad name or bad arguments.",
		hint:   "read a muster.executor.v1.Call from standard input, and write a Result with its id to descriptor 3",
		needs:  "schemas",
		try:    (*trial).runsModules,
	}, {
		name:   "check-mode",
		demand: "In check mode it writes none of the files that it is given.",
		hint:   "before any effect of your own, look at Start.check in an action and at Call.mode in a module",
		needs:  "calls",
		try:    (*trial).honoursCheckMode,
	}, {
		name:   "output",
		demand: "It prints and logs within the limits.",
		hint:   "muster stops a plugin that passes them; write long traces to a file",
		needs:  "handshake",
		try:    (*trial).isQuietEnough,
	}, {
		name:   "shutdown",
		demand: "It exits within a second of Shutdown.",
		hint:   "serve plugin.GRPCController, whose schema `muster plugin proto` writes, and exit when it is called",
		needs:  "tls",
		try:    (*trial).shutsDown,
	}, {
		name:   "host-death",
		demand: "It ends when muster dies.",
		hint:   "stay in the process group that you were started in: call neither setsid nor setpgid",
		needs:  "handshake",
		try:    (*trial).diesWithMuster,
	}}
}
