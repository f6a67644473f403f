// SPDX-License-Identifier: BSD-2-Clause
#include "fixture.h"
#include "runner.h"

static uint64_t probes;

void reopen(const struct dca_verbs_attr *attr)
{
	close_all();
	assert_ok(dca_verbs_backend_create(pds[0], attr, &backend));
	probes = nic_stats().calls[DCA_NIC_ALLOC_MW];
	pool = new_pool((struct dca_pool_attr){ .max_size = POOL_CAP,
						.idle_ns = IDLE_NS });
}

uint32_t pool_access(void)
{
	struct dca_lease lease = get_lease(1);
	struct dca_nic_grant grant;

	assert_ok(dca_nic_find_key(lease.lkey, &grant));
	assert_ok(dca_lease_put(pool, lease.id));
	return grant.access;
}

uint64_t window_allocations(void)
{
	return nic_stats().calls[DCA_NIC_ALLOC_MW] - probes;
}

static int refuse_window(void *unused, enum dca_nic_call call, const void *pd)
{
	(void)unused, (void)pd;
	return call == DCA_NIC_ALLOC_MW ? ENOMEM : 0;
}

void refuse_windows_with_negative_errno(bool refuses)
{
	set_nic(before_call, refuses ? refuse_window : NULL);
}

void assert_all_invalid(const struct dca_verbs_attr *attrs, size_t count)
{
	struct dca_backend *other = NULL;

	for (size_t i = 0; i < count; i++)
		ck_assert_int_eq(dca_verbs_backend_create(pds[0], &attrs[i],
							  &other),
				 -EINVAL);
	ck_assert_ptr_null(other);
}

static void setup(void)
{
	open_device(DCA_NIC_MANUAL);
	open_qps();
	reopen(NULL);
}

static void teardown(void)
{
	close_all();
	close_qps();
	close_device();
}

Suite *backend_suite(const char *name, TCase **tests)
{
	return suite_with_fixture(name, setup, teardown, 100, tests);
}

struct ibv_send_wr build_bind(struct ibv_qp *qp, size_t length)
{
	struct dca_lease lease = get_lease(length);
	struct ibv_send_wr bind;

	assert_ok(dca_windows_expose(windows, qp, lease.id, READ_WRITE, &bind));
	assert_ok(dca_lease_put(pool, lease.id));
	return bind;
}

void run_request(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	execute(qp, wr);
	assert_ok(dca_windows_complete(windows, wr->wr_id, IBV_WC_SUCCESS));
}

struct ibv_send_wr expose(struct ibv_qp *qp, size_t length)
{
	struct ibv_send_wr bind = build_bind(qp, length);

	run_request(qp, &bind);
	return bind;
}

struct ibv_send_wr make_dirty(struct ibv_qp *qp, size_t length)
{
	struct ibv_send_wr bind = expose(qp, length);

	assert_ok(dca_windows_release(windows, bind.wr_id));
	return bind;
}

struct ibv_send_wr build_invalidation(void)
{
	struct ibv_send_wr chain[CHAIN];
	struct ibv_qp *qp;

	ck_assert_int_eq(dca_windows_flush(windows, DCA_WINDOWS_FLUSH_ALL,
					   CHAIN, chain, &qp),
			 1);
	return chain[0];
}

int report_invalidation(uint32_t rkey)
{
	const struct ibv_wc wc = { .wc_flags = IBV_WC_WITH_INV,
				   .invalidated_rkey = rkey };

	return dca_windows_complete_recv(windows, &wc);
}

int flush(uint32_t flags)
{
	struct ibv_send_wr chain[CHAIN];
	struct ibv_qp *qp;
	int count, total = 0;

	while ((count = dca_windows_flush(windows, flags, CHAIN, chain, &qp))) {
		ck_assert(count > 0 && count <= CHAIN);
		total += count;
		for (struct ibv_send_wr *wr = chain; wr; wr = wr->next, count--)
			run_request(qp, wr);
		ck_assert_int_eq(count, 0);
	}
	return total;
}

uint64_t maintain(uint64_t now_ns)
{
	uint64_t next_ns;

	assert_ok(dca_windows_maintain(windows, now_ns, &next_ns));
	return next_ns;
}
