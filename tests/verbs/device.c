// SPDX-License-Identifier: BSD-2-Clause
#include "device.h"

struct ibv_context *device;
struct ibv_pd *pds[PDS];
struct dca_nic_attr nic_attr;
unsigned int expected_violations;

static bool is_removed;

void open_device(uint64_t flags)
{
	struct ibv_device **list;

	failing_allocation = expected_violations = 0;
	is_removed = false;
	assert_ok(dca_nic_reset());
	nic_attr = (struct dca_nic_attr){ .struct_size = sizeof(nic_attr) };
	set_nic(flags, flags);
	list = ibv_get_device_list(NULL);
	require(list && *list);
	device = ibv_open_device(*list);
	ibv_free_device_list(list);
	require(device);
	for (int i = 0; i < PDS; i++)
		pds[i] = ibv_alloc_pd(device);
}

void close_device(void)
{
	const struct dca_nic_stats left = nic_stats();

	ck_assert_msg(left.violations == expected_violations, "device: %s",
		      left.last_violation);
	if (!is_removed) {
		ck_assert_uint_eq(left.regions, 0);
		ck_assert_uint_eq(left.windows, 0);
		ck_assert_uint_eq(left.qps + left.cqs + left.srqs, 0);
	}
	assert_ok(ibv_close_device(device));
}

void remove_device(void)
{
	assert_ok(dca_nic_remove());
	is_removed = true;
}

void set_nic_flag(uint64_t flag, bool is_set)
{
	set_nic(flags, is_set ? nic_attr.flags | flag : nic_attr.flags & ~flag);
}

void refuse(enum dca_nic_call call, int error)
{
	assert_ok(dca_nic_fail(call, 1, error ? UINT64_MAX : 0,
			       error ? -error : -EIO));
}

struct dca_nic_stats nic_stats(void)
{
	struct dca_nic_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_nic_query(&stats));
	return stats;
}

bool key_reaches(const struct ibv_pd *pd, uint32_t lkey, const void *addr)
{
	struct dca_nic_grant grant;

	return !dca_nic_find_key(lkey, &grant) &&
	       grant.pd_handle == pd->handle &&
	       (uintptr_t)addr - grant.addr < grant.length;
}
