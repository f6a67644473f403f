// SPDX-License-Identifier: BSD-2-Clause
/* The calls by which a test steers the device and looks into it. */
#include "progress.h"
#include "schedule.h"
#include "settings.h"
#include "transport.h"

int dca_nic_query(struct dca_nic_stats *stats)
{
	struct dca_nic_stats all;

	nic_lock();
	all = dca__nic.stats;
	all.regions = dca__nic.objects[NIC_MR];
	all.windows = dca__nic.objects[NIC_MW];
	all.qps = dca__nic.objects[NIC_QP];
	all.cqs = dca__nic.objects[NIC_CQ];
	all.srqs = dca__nic.objects[NIC_SRQ];
	return nic_unlock(dca__nic_struct_write(stats, &all, sizeof(all)));
}

int dca_nic_fail(enum dca_nic_call call, uint64_t nth, uint64_t count,
		 int error)
{
	if ((uint32_t)call >= NIC_CALLS || !nth || error >= 0)
		return -EINVAL;
	nic_lock();
	dca__nic.plans[call] = (struct failure_plan){ nth - 1, count, error };
	return nic_unlock(0);
}

int dca_nic_remove(void)
{
	nic_lock();
	if (dca__nic.is_removed)
		return nic_unlock(-ENODEV);
	dca__nic.is_removed = true;
	dca__nic_raise_everywhere(IBV_EVENT_DEVICE_FATAL);
	dca__nic_wake_readers();
	return nic_unlock(0);
}

static int kick_and_unlock(int ret)
{
	dca__nic_kick();
	return nic_unlock(ret);
}

static void stall(struct nic_qp *qp)
{
	qp->is_stalled = true;
	dca__nic_unschedule(qp);
}

int dca_nic_stall(struct ibv_qp *qp)
{
	if (!qp)
		return -EINVAL;
	nic_lock();
	stall(to_qp(qp));
	return nic_unlock(0);
}

int dca_nic_resume(struct ibv_qp *qp)
{
	if (!qp)
		return -EINVAL;
	nic_lock();
	to_qp(qp)->is_stalled = false;
	dca__nic_schedule(to_qp(qp));
	return kick_and_unlock(0);
}

/* Takes the lock, whatever the result. */
static int lock_request(struct ibv_qp *qp, uint32_t index,
			struct request **request)
{
	nic_lock();
	if (!qp)
		return -EINVAL;
	if (dca__nic.is_removed)
		return -ENODEV;
	list_for_each(node, &to_qp(qp)->requests) {
		if (!index--) {
			*request = container_of(node, struct request, node);
			return 0;
		}
	}
	return -ENOENT;
}

int dca_nic_stall_midway(struct ibv_qp *qp)
{
	static const int results[] = { [REQUEST_ENDED] = -EIO,
				       [REQUEST_WAITS] = -EAGAIN,
				       [REQUEST_MIDWAY] = 0 };
	struct request *request;
	int ret;

	if (!qp || qp->qp_type != IBV_QPT_RC)
		return -EINVAL;
	ret = lock_request(qp, 0, &request);
	if (!ret)
		ret = results[dca__nic_execute(to_qp(qp), request, true)];
	stall(to_qp(qp));
	return kick_and_unlock(ret);
}

static void kill_qp(struct nic_qp *qp)
{
	if (qp->attr.qp_state == IBV_QPS_ERR)
		return;
	if (qp->pending)
		dca__nic_end_request(qp, oldest_request(qp),
				     IBV_WC_RETRY_EXC_ERR, 0);
	else
		raise_on_qp(qp, IBV_EVENT_QP_FATAL);
	dca__nic_move_to_err(qp);
}

int dca_nic_kill(struct ibv_qp *qp)
{
	if (!qp)
		return -EINVAL;
	nic_lock();
	if (dca__nic.is_removed)
		return nic_unlock(-ENODEV);
	kill_qp(to_qp(qp));
	return kick_and_unlock(0);
}

int dca_nic_run(void)
{
	uint64_t ended;

	nic_lock();
	ended = dca__nic_run_until(NEVER);
	return kick_and_unlock((int)min_u64(ended, INT32_MAX));
}

int dca_nic_step(struct ibv_qp *qp, uint32_t index)
{
	struct request *request;
	int ret = lock_request(qp, index, &request);

	if (!ret &&
	    dca__nic_execute(to_qp(qp), request, false) == REQUEST_WAITS)
		ret = -EAGAIN;
	return kick_and_unlock(ret);
}

int dca_nic_peek(struct ibv_qp *qp, uint32_t index, struct ibv_send_wr *wr)
{
	struct request *request;
	int ret;

	if (!wr)
		return -EINVAL;
	ret = lock_request(qp, index, &request);
	if (!ret)
		*wr = request->wr;
	return nic_unlock(ret);
}

int dca_nic_finish(struct ibv_qp *qp, uint32_t index, enum ibv_wc_status status)
{
	struct request *request;
	int ret = lock_request(qp, index, &request);

	if (!ret)
		dca__nic_conclude(to_qp(qp), request, status, 0);
	return kick_and_unlock(ret);
}

int dca_nic_complete(struct ibv_cq *cq, const struct ibv_wc *wc)
{
	bool taken;

	if (!cq || !wc)
		return -EINVAL;
	nic_lock();
	taken = dca__nic_cq_push(to_cq(cq), &(struct cqe){ .wc = *wc }, false);
	return nic_unlock(taken ? 0 : -ENOSPC);
}

static int read_count(const uint32_t *count)
{
	nic_lock();
	return nic_unlock((int)*count);
}

int dca_nic_pending_sends(struct ibv_qp *qp)
{
	return qp ? read_count(&to_qp(qp)->pending) : -EINVAL;
}

int dca_nic_posted_receives(struct ibv_qp *qp)
{
	return qp ? read_count(&to_qp(qp)->own_receives.count) : -EINVAL;
}

int dca_nic_srq_receives(struct ibv_srq *srq)
{
	return srq ? read_count(&to_srq(srq)->queue.count) : -EINVAL;
}

int dca_nic_find_key(uint32_t key, struct dca_nic_grant *grant)
{
	const struct nic_memory *memory;

	if (!grant)
		return -EINVAL;
	nic_lock();
	memory = dca__nic_valid_key(key);
	if (!memory)
		return nic_unlock(-ENOENT);
	*grant = (struct dca_nic_grant){ memory->iova, memory->length,
					 memory->access, memory->pd->handle };
	return nic_unlock(0);
}

static bool any_exposes(struct list *memories, uintptr_t start, size_t length)
{
	list_for_each(node, memories) {
		const struct nic_memory *memory =
			container_of(node, struct nic_memory, object.node);
		uintptr_t first = (uintptr_t)memory->bytes;

		if (memory->access & REMOTE_RIGHTS &&
		    dca__nic_valid_key(memory->key) && length &&
		    (first - start < length || start - first < memory->length))
			return true;
	}
	return false;
}

int dca_nic_is_exposed(const void *addr, size_t length)
{
	nic_lock();
	list_for_each(node, &dca__nic.contexts) {
		struct list *objects =
			container_of(node, struct nic_context, node)->objects;

		if (any_exposes(&objects[NIC_MW], (uintptr_t)addr, length) ||
		    any_exposes(&objects[NIC_MR], (uintptr_t)addr, length))
			return nic_unlock(1);
	}
	return nic_unlock(0);
}
