// SPDX-License-Identifier: BSD-2-Clause
#include "schedule.h"

#define CODES 32U

static struct list ready = { &ready, &ready };
/* All waits on one list are equally long, so it is sorted by their ends. */
static struct list waits[2 * CODES];
/* A bit for each of those lists that is initialised. The others are empty. */
static uint64_t waits_in_use;

void dca__nic_schedule(struct nic_qp *qp)
{
	if (qp->pending && !qp->is_stalled && !qp->retry_ns &&
	    list_empty(&qp->turn))
		list_add_tail(&ready, &qp->turn);
}

void dca__nic_unschedule(struct nic_qp *qp)
{
	list_remove(&qp->turn);
	qp->retry_ns = 0;
}

static void wait_on(struct nic_qp *qp, unsigned int index, uint64_t delay_ns)
{
	if (!(waits_in_use >> index & 1))
		list_init(&waits[index]);
	waits_in_use |= UINT64_C(1) << index;
	qp->retry_ns = monotonic_ns() + delay_ns;
	list_move_tail(&waits[index], &qp->turn);
}

/* InfiniBand's table: 10, 20, 30, 40, 60, 80 us and so on. 0 stands for 32. */
void dca__nic_wait_rnr(struct nic_qp *qp, uint8_t min_rnr_timer)
{
	uint32_t code = or_default(min_rnr_timer, CODES);
	uint64_t base_ns = code > 1 && code % 2 ? 15000 : 10000;

	wait_on(qp, min_rnr_timer, base_ns << code / 2);
}

void dca__nic_wait_ack(struct nic_qp *qp, uint8_t timeout)
{
	if (timeout) {
		wait_on(qp, CODES + timeout, UINT64_C(4096) << timeout);
		return;
	}
	list_remove(&qp->turn);
	qp->retry_ns = NEVER;
}

static struct nic_qp *first_of(struct list *list)
{
	return list_empty(list) ? NULL : list_first(list, struct nic_qp, turn);
}

void dca__nic_expire(uint64_t now_ns)
{
	for (uint64_t left = waits_in_use; left; left &= left - 1) {
		int index = __builtin_ctzll(left);
		struct nic_qp *qp;

		while ((qp = first_of(&waits[index])) &&
		       qp->retry_ns <= now_ns) {
			dca__nic_unschedule(qp);
			dca__nic_schedule(qp);
		}
		if (!qp)
			waits_in_use &= ~(UINT64_C(1) << index);
	}
}

struct nic_qp *dca__nic_next_turn(void)
{
	struct nic_qp *qp = first_of(&ready);

	if (qp)
		list_remove(&qp->turn);
	return qp;
}

uint64_t dca__nic_next_due(void)
{
	uint64_t due_ns = list_empty(&ready) ? NEVER : 0;

	for (uint64_t left = waits_in_use; left; left &= left - 1) {
		struct nic_qp *qp = first_of(&waits[__builtin_ctzll(left)]);

		if (qp)
			due_ns = min_u64(due_ns, qp->retry_ns);
	}
	return due_ns;
}
