// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A QP's life: its state, its dcan and status bits, attachment and ageing. */
#include "standin.h"

#define MAX_REGION_SIZE (1U << 30)

/* Both return what the bit was, and treat a QP with no dcan as unlocked. */
static bool set_status(uint64_t *half, uint32_t dcan)
{
	const uint64_t mask = 1ULL << (dcan % 64);

	return dcan != STANDIN_NO_DCAN &&
	       __atomic_fetch_or(&half[dcan / 64], mask, __ATOMIC_SEQ_CST) &
		       mask;
}

static bool clear_status(uint64_t *half, uint32_t dcan)
{
	const uint64_t mask = 1ULL << (dcan % 64);

	return dcan != STANDIN_NO_DCAN &&
	       __atomic_fetch_and(&half[dcan / 64], ~mask, __ATOMIC_SEQ_CST) &
		       mask;
}

uint32_t standin_status_size(uint32_t qps, uint32_t page_size)
{
	const uint32_t per_page = 4 * page_size;

	return (qps / per_page + (qps % per_page != 0)) * page_size;
}

int standin_init(struct standin *standin, void *status, uint32_t status_size)
{
	*standin = (struct standin){ .status_qps = 4 * status_size };
	standin_link_init(&standin->waiting);
	standin_link_init(&standin->checking);
	if (!status_size)
		return 0;
	standin->status = status;
	standin->locks = standin->status + status_size / 2 / sizeof(uint64_t);
	standin->dcan_taken =
		standin_host_alloc(standin->status_qps, sizeof(bool));
	return standin->dcan_taken ? 0 : -ENOMEM;
}

void standin_fini(struct standin *standin)
{
	while (standin->mems) {
		struct standin_mem *vacant = standin->mems;

		standin->mems = vacant->next;
		standin_host_free(vacant);
	}
	standin_host_free(standin->dcan_taken);
}

int standin_create_qp(struct standin_qp *qp, uint32_t qp_num,
		      const struct standin_qp_request *shape)
{
	*qp = (struct standin_qp){
		.shape = *shape,
		.qp_num = qp_num,
		.dcan = STANDIN_NO_DCAN,
		.resume_at = { STANDIN_NO_OFFSET, STANDIN_NO_OFFSET },
	};
	standin_link_init(&qp->ageing);
	for (int i = 0; i < 3; i++) {
		if (shape->region_size[i] % STANDIN_PAGE_SIZE ||
		    shape->region_size[i] > MAX_REGION_SIZE)
			return -EINVAL;
		qp->page_count += shape->region_size[i] / STANDIN_PAGE_SIZE;
	}
	return shape->region_size[0] ? 0 : -EINVAL;
}

uint64_t standin_cap_flags(const struct standin_qp *qp)
{
	if (qp->own_buffer)
		return 0;
	return STANDIN_CAP_ATTACH |
	       (qp->shape.region_size[STANDIN_RQ] ? 0 : STANDIN_CAP_DETACH);
}

static void assign_dcan(struct standin *standin, struct standin_qp *qp)
{
	uint32_t dcan = standin->lowest_free_dcan;

	while (dcan < standin->status_qps && standin->dcan_taken[dcan])
		dcan++;
	standin->lowest_free_dcan = dcan;
	if (dcan == standin->status_qps)
		return;
	standin->dcan_taken[dcan] = true;
	qp->dcan = dcan;
	clear_status(standin->status, dcan);
	clear_status(standin->locks, dcan);
}

void standin_drop_buffer(struct standin *standin, struct standin_qp *qp)
{
	clear_status(standin->status, qp->dcan);
	standin_return_pages(qp);
}

static void stop_ageing(struct standin *standin, struct standin_qp *qp)
{
	if (standin->condemned == qp)
		standin->condemned = NULL;
	standin_unlink(&qp->ageing);
}

/* As at RESET, ERR and destroy, which pay no heed to the lock bit. */
static void release(struct standin *standin, struct standin_qp *qp)
{
	if (qp->own_buffer)
		return;
	stop_ageing(standin, qp);
	standin_drop_buffer(standin, qp);
	standin_host_restart_timer(standin);
	if (qp->dcan == STANDIN_NO_DCAN)
		return;
	standin->dcan_taken[qp->dcan] = false;
	if (qp->dcan < standin->lowest_free_dcan)
		standin->lowest_free_dcan = qp->dcan;
	qp->dcan = STANDIN_NO_DCAN;
}

int standin_modify_qp(struct standin *standin, struct standin_qp *qp,
		      enum standin_state state)
{
	if (state == STANDIN_RESET || state == STANDIN_ERR)
		release(standin, qp);
	else if (state > STANDIN_RTS ||
		 (state != qp->state + 1 &&
		  (state != qp->state || state == STANDIN_RTR)))
		return -EINVAL;

	if (state == STANDIN_RTR && !qp->own_buffer)
		assign_dcan(standin, qp);
	if (state == STANDIN_RESET) {
		qp->posted = 0;
		qp->executed = 0;
		qp->halted = false;
	}
	qp->state = state;
	return 0;
}

void standin_fail_qp(struct standin *standin, struct standin_qp *qp)
{
	stop_ageing(standin, qp);
	standin_lose_pages(standin, qp);
	qp->dcan = STANDIN_NO_DCAN;
	qp->state = STANDIN_ERR;
}

void standin_destroy_qp(struct standin *standin, struct standin_qp *qp)
{
	standin_modify_qp(standin, qp, STANDIN_RESET);
}

/* The bounds of the last two rings are as loose as the real driver's. */
static bool offsets_pass(const struct standin_qp *qp, const uint32_t offsets[3])
{
	uint32_t bound = 0;

	for (int i = 0; i < 3; i++) {
		bound += qp->shape.region_size[i];
		if (qp->shape.region_size[i] && offsets[i] >= bound)
			return false;
	}
	return true;
}

int standin_attach(struct standin *standin, struct standin_qp *qp,
		   const uint32_t offsets[3], uint32_t *flags, uint32_t *pages)
{
	if (qp->own_buffer) {
		standin_host_fault(standin, "ATTACH of a QP without DCA");
		return -EINVAL;
	}
	*flags = 0;
	standin_unlink(&qp->ageing);
	if (!qp->buffer) {
		int ret = standin_take_pages(standin, qp);

		*pages = 0;
		if (!qp->buffer)
			return ret;
		if (!offsets_pass(qp, offsets)) {
			standin_return_pages(qp);
			return -EINVAL;
		}
		qp->resume_at[STANDIN_SQ] = offsets[STANDIN_SQ];
		qp->resume_at[STANDIN_EXT_SGE] = offsets[STANDIN_EXT_SGE];
		set_status(standin->status, qp->dcan);
		*flags = STANDIN_NEW_BUFFER;
	}
	*pages = qp->page_count;
	return 0;
}

void standin_detach(struct standin *standin, struct standin_qp *qp,
		    uint32_t sq_index)
{
	if (!(standin_cap_flags(qp) & STANDIN_CAP_DETACH))
		standin_host_fault(standin, "DETACH of a QP that cannot");
	if (qp->own_buffer)
		return;
	qp->detach_index = sq_index;
	standin_move_last(&standin->waiting, &qp->ageing);
	standin_host_restart_timer(standin);
}

static bool is_idle(const struct standin_qp *qp)
{
	return !qp->busy &&
	       (qp->state == STANDIN_RESET || qp->state == STANDIN_ERR ||
		qp->executed % standin_sq_depth(qp) == qp->detach_index);
}

void standin_age_begin(struct standin *standin)
{
	while (standin_linked(&standin->waiting))
		standin_move_last(&standin->checking, standin->waiting.next);
}

static void unlock(struct standin *standin, const struct standin_qp *qp)
{
	if (qp->dcan != STANDIN_NO_DCAN &&
	    !clear_status(standin->locks, qp->dcan))
		standin_host_fault(standin,
				   "the kernel's lock bit was cleared");
}

bool standin_age_check(struct standin *standin)
{
	while (standin_linked(&standin->checking)) {
		struct standin_qp *qp = standin_container(
			standin->checking.next, struct standin_qp, ageing);

		if (!set_status(standin->locks, qp->dcan)) {
			if (is_idle(qp)) {
				standin_unlink(&qp->ageing);
				standin->condemned = qp;
				return true;
			}
			unlock(standin, qp);
		}
		standin_move_last(&standin->waiting, &qp->ageing);
	}
	if (standin_linked(&standin->waiting))
		standin_host_restart_timer(standin);
	return false;
}

void standin_age_free(struct standin *standin)
{
	struct standin_qp *qp = standin->condemned;

	if (!qp)
		return;
	standin->condemned = NULL;
	standin_drop_buffer(standin, qp);
	unlock(standin, qp);
}
