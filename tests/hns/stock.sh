#!/bin/sh
# Runs Debian's own tools on the stand-in through stock libhns, which shows that
# the device speaks the real formats. It runs under scripts/vm --device hns.
set -eu

controls=/sys/module/hns_standin/parameters
address=192.0.2.1
port=20000

fail() {
	cat /tmp/server /tmp/client >&2
	echo "stock.sh: $*" >&2
	exit 1
}

# A listener is either a TCP socket or an rdma_cm id.
is_listening() {
	netstat -ltn | grep -q ":$port " || rdma resource show cm_id | grep -q LISTEN
}

# pair SERVER_OPTIONS CLIENT_OPTIONS COMMAND...: run its two ends.
pair() {
	server_options=$1 client_options=$2
	shift 2
	port=$((port + 1))
	echo 0 >$controls/plain_wqes
	: >/tmp/client
	# shellcheck disable=SC2086 # The options are lists.
	timeout 120 "$@" -p $port $server_options >/tmp/server 2>&1 &
	server=$!
	until is_listening; do
		kill -0 $server 2>/dev/null || fail "the server left: $*"
		sleep 0.05
	done
	# shellcheck disable=SC2086
	timeout 120 "$@" -p $port $client_options >/tmp/client 2>&1 ||
		fail "the client failed: $*"
	wait $server || fail "the server failed: $*"
	! grep -q 'invalid data' /tmp/server || fail "wrong data: $*"
	[ "$(cat $controls/plain_wqes)" -ge 100 ] || fail "too few WQEs ran: $*"
	[ "$(cat $controls/faults)" -eq 0 ] || fail "the device saw faults: $*"
	echo "ok: $*"
}

pingpong() {
	pair '' $address "$@" -g 1 -n 200
}

perftest() {
	pair '' $address "$@" -x 1 -F -n 200
}

check_device() {
	ibv_devinfo -v >/tmp/server
	grep -q PORT_ACTIVE /tmp/server || fail "the port is not active"
	grep -q "GID\[ *1\]:.*:ffff:$address" /tmp/server || fail "GID 1 is wrong"
}

touch /tmp/server /tmp/client
for generation in 6.1 2021 5.10 6.6; do
	echo "As $generation:"
	echo $generation >$controls/generation
	check_device
	pingpong ibv_rc_pingpong -c
done
pingpong ibv_rc_pingpong -c -e
pingpong ibv_srq_pingpong -c
pair -s -c rping -a $address -V -C 50
perftest ib_send_bw
perftest ib_send_bw -I 200 -s 200 --use_old_post_send
perftest ib_write_bw -R
perftest ib_read_bw
perftest ib_atomic_bw
perftest ib_atomic_bw -A CMP_AND_SWAP
