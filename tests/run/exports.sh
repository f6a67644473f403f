#!/usr/bin/env bash
# Most of libibverbs' calls crash on a context that is not its own. So each must
# be replaced, at its version, unless it is known to be safe.
# usage: exports.sh OURS LIBIBVERBS
set -euo pipefail
export LC_ALL=C

# These take no object of a context, or one that our driver never makes, or they
# touch only public fields.
safe='ibv_ack_(async_event|cq_events)|ibv_destroy_ah|ibv_unimport_dm'
safe+='|ibv_(get|free)_device_list|ibv_get_device_(guid|index|name)|ibv_import_device'
safe+='|ibv_(dofork_range|dontfork_range|fork_init|is_fork_initialized)'
safe+='|ibv_get_sysfs_path|ibv_read_sysfs_file|ibv_copy_.*_kern|ibv_.*_str'
safe+='|ibv_rate_to_(mbps|mult)|(mbps|mult)_to_ibv_rate'
safe+='|ibv_(dealloc_dmah|dm_export_dmabuf_fd|free_buf|export_buf_dmabuf_fd)'
safe+='|ibv_(destroy|inc|read|set)(_err)?_comp_cntr'

# A library's calls as NAME@@VERSION, or NAME if one has no version.
calls() {
	nm -D --defined-only "$1" | awk '$2 == "T" && $3 !~ /[^@]@[^@]/ { print $3 }' | sort
}

# Ours may have more: the calls of a later libibverbs. If this one is later than
# ours, every device passes through, and its last versions do not count.
known=$(calls "$1" | sed -n 's/.*@@//p' | sort -uV | tail -n 1)
# Of the private calls, rdma-core's own programs make one.
missing=$(comm -23 <(
	calls "$2" | sed 's/^\(ibv_query_gid_type\)@.*/\1/' | grep -Ev "PRIVATE|^($safe)@" |
		awk -F '@@IBVERBS_1.' -v known="${known##*.}" '$2 <= known + 0' | sort
) <(calls "$1"))
[ -z "$missing" ] || { echo "not replaced: $missing"; exit 1; }

# A call that has the wrong version would hide nothing.
extra=$(comm -13 <(calls "$2") <(calls "$1") |
	grep -Ev '^(dlv?sym|ibv_query_gid_type)$|@@IBVERBS_1[.]1[5-8]$' || true)
[ -z "$extra" ] || { echo "not in libibverbs: $extra"; exit 1; }
