# shellcheck shell=sh
# Runs a server and its client in a guest. Source it; do not run it.

# shellcheck disable=SC2034 # The callers use it.
address=192.0.2.1
port=20000

fail() {
	tail -n 30 /tmp/server /tmp/client >&2
	echo "${0##*/}: $*" >&2
	exit 1
}

# figure LABEL: the client's, summed over its contexts.
figure() {
	awk -v label="$1" 'index($0, label) { sum += $NF } END { print sum + 0 }' /tmp/client
}

# A listener is either a TCP socket or an rdma_cm id.
is_listening() {
	netstat -ltn | grep -q ":$port " || rdma resource show cm_id | grep -q LISTEN
}

# pair SERVER_OPTIONS CLIENT_OPTIONS COMMAND...: run both ends, at a depth of $depth
# unless that is "plain". Meanwhile it calls $watch with the client's process.
pair() {
	server_options=$1 client_options=$2
	shift 2
	port=$((port + 1))
	: >/tmp/client
	[ "$depth" = plain ] || set -- dca-run --depth "$depth" --summary "$@"
	# shellcheck disable=SC2086 # The options are lists.
	"$@" -p $port $server_options >/tmp/server 2>&1 &
	server=$!
	until is_listening; do
		kill -0 $server 2>/dev/null || fail "the server left: $*"
		sleep 0.05
	done
	# shellcheck disable=SC2086
	"$@" -p $port $client_options >/tmp/client 2>&1 &
	client=$!
	${watch:-true} $client
	wait $client || fail "the client failed: $*"
	wait $server || fail "the server failed: $*"
}

touch /tmp/server /tmp/client
depth=16
