#!/bin/sh
# Starts a server, five executors and, if it is installed, Prometheus. Rolls out a
# good release, and then two bad ones, which gates stop at the canary and roll back.
# It listens only on loopback, and leaves nothing behind.
set -eu
cd "$(dirname "$0")/project"

export MUSTER_SERVER="${SERVER_ADDRESS:-127.0.0.1:17420}"
prometheus_address="${PROMETHEUS_ADDRESS:-127.0.0.1:17421}"
shop_address="${SHOP_ADDRESS:-127.0.0.1:17422}"
nodes="web1 web2 web3 web4 web5"

work=$(mktemp -d)
chmod 755 "$work" # A server that is root runs projects as another user.
started=
trap 'kill $started 2>/dev/null || :; wait; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

say() { printf '\n== %s\n' "$*"; }

# background NAME COMMAND... keeps the command's output in NAME.log.
background() {
	log="$work/$1.log"
	shift
	"$@" >"$log" 2>&1 &
	started="$started $!"
}

# await NAME TEXT waits until NAME.log holds the text.
await() {
	tries=0
	until grep -qs "$2" "$work/$1.log"; do
		[ $((tries += 1)) -lt 600 ] || { cat "$work/$1.log" >&2; exit 1; }
		sleep 0.1
	done
}

say "Building"
go build -o "$work/" ../shop
[ -n "${MUSTER_BIN:-}" ] || go build -o "$work/" ../../../controlplane/cmd/muster ../../../executor/cmd/muster-executor
PATH="${MUSTER_BIN:-$work}:$PATH"

say "Starting a server and five executors"
background server muster server --data "$work/data" --work-dir "$work" --metrics-listen "" \
	--listen "$MUSTER_SERVER" --prometheus "http://$prometheus_address"
await server listening
eval "$(grep '^export MUSTER_TOKEN=' "$work/server.log")"
muster node token --uses 5 --group web >"$work/join-token"
for node in $nodes; do
	mkdir -p "$work/nodes/$node"
	background "$node" muster-executor join --server "$MUSTER_SERVER" --token-file "$work/join-token" \
		--name "$node" --data "$work/identities/$node"
	await "$node" connected
done
muster node list

release() { muster rollout start site.yml -e "nodes_dir=$work/nodes" --waves 1,40%,100% --follow "$@"; }

say "Release 1, in three waves"
release -e "release=1 connections=10"

if ! command -v prometheus >/dev/null; then
	say "Install Prometheus to see a gate stop a bad release"
	exit
fi

say "Starting Prometheus"
background shop "$work/shop" "$shop_address" "$work/nodes"
echo "scrape_configs: [{job_name: shop, scrape_interval: 250ms, static_configs: [{targets: ['$shop_address']}]}]" >"$work/prometheus.yml"
background prometheus prometheus --config.file="$work/prometheus.yml" --storage.tsdb.path="$work/tsdb" \
	--web.listen-address="$prometheus_address"
await prometheus "ready to receive"
# A comparison needs to know how the nodes differed before the release.
history='count_over_time(shop_error_ratio[1m]) > 12'
background scraped sh -c "until promtool query instant http://$prometheus_address '$history' | grep web1; do sleep 0.2; done"
await scraped web1

gated() {
	release --gate 'shop_error_ratio{node=~"{{ hosts }}"} < 0.05' --compare 'shop_error_ratio{node=~"{{ hosts }}"}' \
		--soak 3s --gate-interval 1s --rollback rollback.yml "$@"
}

say "Release 2 is healthy, and passes the gates after each wave"
gated -e "release=2 connections=20"

say "Release 3 doubles the errors. That is far below the threshold, but the canary is worse than the other nodes"
if gated -e "release=3 connections=20 retries=0"; then
	exit 1
fi

say "Release 4 breaks the threshold, and gets no further than the canary either"
if gated -e "release=4 connections=2"; then
	exit 1
fi

say "In the end"
muster rollout list
for node in $nodes; do
	echo "$node runs release $(sed 's/.*"release": \([0-9]*\).*/\1/' "$work/nodes/$node/shop.json")"
done
