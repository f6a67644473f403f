#!/usr/bin/env bash
# Most of libibverbs' calls crash on a context that is not its own. So each must
# be replaced, at its version, unless it is known to be safe.
# usage: exports.sh OURS LIBIBVERBS
set -euo pipefail
export LC_ALL=C

# These take no object of a context, or one that our driver never makes, or they
# touch only public fields.
safe='ibv_ack_(async_event|cq_events)|ibv_destroy_(ah|comp_channel)|ibv_unimport_dm'
safe+='|ibv_(get|free)_device_list|ibv_get_device_(guid|index|name)|ibv_import_device'
safe+='|ibv_(dofork_range|dontfork_range|fork_init|is_fork_initialized)'
safe+='|ibv_get_sysfs_path|ibv_read_sysfs_file|ibv_copy_.*_kern|ibv_.*_str'
safe+='|ibv_rate_to_(mbps|mult)|(mbps|mult)_to_ibv_rate'

# A library's calls as NAME@@VERSION, or NAME if one has no version.
calls() {
	nm -D --defined-only "$1" | awk '$2 == "T" && $3 !~ /[^@]@[^@]/ { print $3 }' | sort
}

# Of the private calls, rdma-core's own programs make one.
diff -u --label 'to replace' --label replaced <(
	calls "$2" | sed 's/^\(ibv_query_gid_type\)@.*/\1/' |
		grep -Ev "PRIVATE|^($safe)@" | sort
) <(calls "$1")
