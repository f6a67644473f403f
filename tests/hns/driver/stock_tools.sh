#!/bin/sh
# Runs Debian's own tools on the stand-in: through stock libhns, which shows that
# the device speaks the real formats; under dca-run; and with one end on each.
# It runs under scripts/vm --device hns, with dca-run on PATH.
set -eu

controls=/sys/module/hns_standin/parameters
address=192.0.2.1
port=20000

fail() {
	cat /tmp/server /tmp/client >&2
	echo "stock_tools.sh: $ends: $*" >&2
	exit 1
}

# A listener is either a TCP socket or an rdma_cm id.
is_listening() {
	netstat -ltn | grep -q ":$port " || rdma resource show cm_id | grep -q LISTEN
}

# on stock|dca COMMAND...
on() {
	driver=$1
	shift
	[ "$driver" = stock ] || set -- dca-run --summary "$@"
	timeout 120 "$@"
}

# The client's WQEs ran, and none of a driver that neither end used.
check_wqes() {
	dca=$(cat $controls/dca_wqes) plain=$(cat $controls/plain_wqes)
	case $ends in
	stock-stock) [ "$plain" -ge 100 ] && [ "$dca" -eq 0 ] ;;
	dca-dca) [ "$dca" -ge 100 ] && [ "$plain" -eq 0 ] ;;
	stock-dca) [ "$dca" -ge 100 ] ;;
	dca-stock) [ "$plain" -ge 100 ] && grep -q '^  QPs  *[1-9]' /tmp/server ;;
	esac
}

# pair SERVER_OPTIONS CLIENT_OPTIONS COMMAND...: run its two ends, on the drivers
# that $ends names as SERVER-CLIENT.
pair() {
	server_options=$1 client_options=$2
	shift 2
	port=$((port + 1))
	echo 0 | tee $controls/plain_wqes >$controls/dca_wqes
	: >/tmp/client
	# shellcheck disable=SC2086 # The options are lists.
	on "${ends%-*}" "$@" -p $port $server_options >/tmp/server 2>&1 &
	server=$!
	until is_listening; do
		kill -0 $server 2>/dev/null || fail "the server left: $*"
		sleep 0.05
	done
	# shellcheck disable=SC2086
	on "${ends#*-}" "$@" -p $port $client_options >/tmp/client 2>&1 ||
		fail "the client failed: $*"
	wait $server || fail "the server failed: $*"
	! grep -q 'invalid data' /tmp/server || fail "wrong data: $*"
	check_wqes || fail "$dca WQEs with DCA and $plain without: $*"
	[ "$(cat $controls/faults)" -eq 0 ] || fail "the device saw faults: $*"
	echo "ok: $ends: $*"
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
	dca-run ibv_devinfo -v 2>&1 | grep -v 'passed through: the kernel grants no DCA' >/tmp/client
	cmp /tmp/server /tmp/client || fail "dca-run changes ibv_devinfo"
}

touch /tmp/server /tmp/client
for generation in 6.1 2021 5.10 6.6; do
	echo "As $generation:"
	echo $generation >$controls/generation
	ends=stock-stock
	check_device
	[ $generation = 6.1 ] || ends=stock-dca
	pingpong ibv_rc_pingpong -c
done

for ends in stock-stock dca-dca stock-dca dca-stock; do
	pingpong ibv_rc_pingpong -c
	pingpong ibv_rc_pingpong -c -e
	pingpong ibv_srq_pingpong -c
	pair -s -c rping -a $address -V -C 50
	perftest ib_send_bw
	perftest ib_write_bw -R
	perftest ib_read_bw
	perftest ib_atomic_bw
done
for ends in stock-stock dca-dca; do
	perftest ib_send_bw -I 200 -s 200 --use_old_post_send
	perftest ib_atomic_bw -A CMP_AND_SWAP
done
