// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>

#include "rig.h"
#include "wrap.h"

struct rig rig;

WRAP(int, clock_gettime, clockid_t clock, struct timespec *time)
{
	if (!rig.owns_clock)
		return __real_clock_gettime(clock, time);
	*time = (struct timespec){ .tv_sec = (time_t)(1 + rig.now_ns / SECOND),
				   .tv_nsec = (long)(rig.now_ns % SECOND) };
	return 0;
}

static int open_hns(void)
{
	struct hns_model_attr kernel = { .status_qps = rig.kind == RIG_HNS };
	struct refusal plan = suspend_refusals();
	struct dca_hns_attr attr;

	rig.kernel = hns_model_create(&kernel);
	require(rig.kernel);
	resume_refusals(plan);
	attr = hns_model_backend_attr(rig.kernel);
	return dca_hns_backend_create_fd(hns_model_fd(rig.kernel), &attr,
					 &rig.backend);
}

int rig_open_device(enum rig_kind kind, uint32_t page_size)
{
	uint64_t flags = kind == RIG_PLACING_MOCK ? DCA_MOCK_PLACES_PAGES : 0;

	rig = (struct rig){ .kind = kind,
			    .heap_blocks = heap_blocks,
			    .mapped_pages = mapped_pages };
	spy_restart(page_size);
	if (kind >= RIG_HNS)
		return open_hns();
	return dca_mock_backend_create(&SIZED(dca_mock_attr, .flags = flags),
				       &rig.backend);
}

int rig_open_pool(const struct dca_pool_attr *attr)
{
	if (attr->max_size)
		spy.cap = attr->max_size;
	return dca_pool_create(rig.backend, attr, &rig.pool);
}

static uint64_t device_faults(void)
{
	struct dca_mock_stats stats = SIZED(dca_mock_stats);

	if (rig.kernel)
		return hns_model_stats(rig.kernel).faults;
	if (rig.backend)
		require_ok(dca_mock_query(rig.backend, &stats));
	if (stats.faults)
		fprintf(stderr, "mock: %s\n", stats.last_fault);
	return stats.faults;
}

void rig_close(void)
{
	if (rig.pool)
		require_ok(dca_pool_destroy(rig.pool));
	require_eq(spy.registered, 0);
	require(rig.kernel_lies || !device_faults());
	if (rig.backend)
		require_ok(dca_backend_destroy(rig.backend));
	if (rig.kernel)
		hns_model_destroy(rig.kernel);
	require_eq(heap_blocks, rig.heap_blocks);
	require_eq(mapped_pages, rig.mapped_pages);
	spy.watching = rig.owns_clock = false;
}

void rig_advance(uint64_t ns)
{
	rig.now_ns += ns;
	if (rig.kernel)
		hns_model_advance(rig.kernel, ns);
	else
		require_ok(dca_mock_advance(rig.backend, rig.now_ns));
}

struct dca_pool_stats rig_stats(void)
{
	struct dca_pool_stats stats;

	stats.struct_size = sizeof(stats);
	require_ok(dca_pool_query(rig.pool, &stats));
	return stats;
}

struct dca_qp_info rig_info(struct dca_qp *qp)
{
	struct dca_qp_info info = SIZED(dca_qp_info);

	require_ok(dca_qp_query(qp, &info));
	return info;
}

static void modify(const struct rig_qp *qp, enum standin_state state,
		   uint32_t *dcan)
{
	require_ok(hns_model_modify_qp(rig.kernel, qp->handle, state, dcan));
}

static void connect_hns(struct rig_qp *qp)
{
	uint32_t dcan;
	int ret;

	modify(qp, STANDIN_INIT, NULL);
	modify(qp, STANDIN_RTR, &dcan);
	ret = dca_hns_qp_set_dcan(qp->qp, dcan);
	require(!ret || (ret == -ENODEV && rig_stats().device_lost));
	modify(qp, STANDIN_RTS, NULL);
}

static int create_hns_qp(struct rig_qp *qp)
{
	struct standin_qp_request shape = hns_model_shape(&qp->attr);
	struct dca_hns_qp_attr attr = SIZED(dca_hns_qp_attr);
	struct refusal plan = suspend_refusals();
	struct hns_model_qp made;
	int ret;

	require_ok(hns_model_create_qp(rig.kernel, &shape, &made));
	resume_refusals(plan);
	qp->handle = attr.handle = made.handle;
	attr.cap_flags = made.cap_flags;
	if (rig.kind == RIG_HNS_NO_STATUS)
		attr.flags = DCA_HNS_QP_UNGUARDED_DETACH;
	ret = dca_hns_qp_create(rig.pool, &qp->attr, &attr, &qp->qp);
	if (ret)
		require_ok(hns_model_destroy_qp(rig.kernel, qp->handle));
	else
		connect_hns(qp);
	return ret;
}

int rig_create_qp(const struct dca_qp_attr *attr, struct rig_qp *qp)
{
	*qp = (struct rig_qp){ .attr = *attr };
	if (rig.kernel)
		return create_hns_qp(qp);
	return dca_mock_qp_create(rig.pool, attr, &qp->mock, &qp->qp);
}

void rig_destroy_qp(struct rig_qp *qp)
{
	if (rig.kernel) {
		require_ok(dca_qp_quiesce(qp->qp));
		require_ok(hns_model_destroy_qp(rig.kernel, qp->handle));
		require_ok(dca_qp_destroy(qp->qp));
	} else {
		require_ok(dca_mock_qp_destroy(qp->mock));
	}
	qp->qp = NULL;
}

void rig_break_qp(struct rig_qp *qp)
{
	if (rig.kernel)
		modify(qp, STANDIN_ERR, NULL);
	else
		require_ok(dca_mock_qp_flush(qp->mock));
}

void rig_reset_qp(struct rig_qp *qp)
{
	if (rig_places_pages())
		require_ok(dca_qp_quiesce(qp->qp));
	rig_break_qp(qp);
	require_ok(dca_qp_reset(qp->qp));
	if (rig.kernel) {
		modify(qp, STANDIN_RESET, NULL);
		connect_hns(qp);
	}
}

uint64_t ring_bytes(struct dca_ring_attr ring)
{
	uint64_t per_page;

	if (!ring.depth)
		return 0;
	per_page = PAGE / ring.slot_size;
	return per_page ? align_up(ring.depth, per_page) / per_page * PAGE :
			  ring.depth * align_up(ring.slot_size, PAGE);
}

static void check_hns_slot(const struct rig_qp *qp, enum dca_ring ring,
			   const struct dca_slot *slot)
{
	struct dca_ring_attr shape = ring_of(&qp->attr, ring);
	uint64_t offset = (uint64_t)(slot->seq % shape.depth) * shape.slot_size;
	const char *page;

	for (enum dca_ring before = 0; before < ring; before++)
		offset += ring_bytes(ring_of(&qp->attr, before));
	page = hns_model_page(rig.kernel, qp->handle,
			      (uint32_t)(offset / PAGE));
	require(page && slot->addr == page + offset % PAGE);
}

void rig_check_slot(struct rig_qp *qp, enum dca_ring ring,
		    const struct dca_slot *slot)
{
	/* Another thread's poll could still be reading the slot after ours. */
	static pthread_mutex_t polling = PTHREAD_MUTEX_INITIALIZER;
	struct dca_mock_completion done;
	struct refusal plan;

	if (rig.kernel) {
		check_hns_slot(qp, ring, slot);
		return;
	}
	plan = suspend_refusals();
	pthread_mutex_lock(&polling);
	if (dca_mock_qp_post(qp->mock, ring, slot, 1, 0, 0) ||
	    dca_mock_poll(rig.backend, 1, &done))
		unmet(__FILE__, __LINE__,
		      "the mock takes the slot, with faults",
		      (int64_t)device_faults(), 0);
	pthread_mutex_unlock(&polling);
	resume_refusals(plan);
}

void rig_catch_up(struct rig_qp *qp)
{
	if (rig.kernel)
		require_ok(hns_model_skip(
			rig.kernel, qp->handle,
			dca_qp_last_seq(qp->qp, DCA_RING_SEND) + 1));
}
