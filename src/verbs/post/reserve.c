// SPDX-License-Identifier: BSD-2-Clause
/*
 * Memory that the caller fills in place. It may be posted in any order, or never,
 * so it comes from an unordered ring of its own.
 */
#include <stdlib.h>

#include "post.h"

static struct reservation *reservation_of(struct list *node)
{
	return container_of(node, struct reservation, node);
}

static int stock_a_record(struct dca_verbs_cq *cq)
{
	struct reservation *record;

	if (cq->spare_reservation_count)
		return 0;
	record = malloc(sizeof(*record));
	if (!record)
		return -ENOMEM;
	list_add(&cq->spare_reservations, &record->node);
	cq->spare_reservation_count++;
	return 0;
}

static void retire_record(struct dca_verbs_cq *cq, struct list *node)
{
	list_move(&cq->spare_reservations, node);
	cq->spare_reservation_count++;
}

int dca__reserve(struct dca_verbs_qp *qp, uint32_t length, struct ibv_sge *sge)
{
	struct dca_verbs_cq *cq = qp->cq;
	struct reservation *record;
	struct dca_slot slot;
	int ret = stock_a_record(cq);

	if (!ret)
		ret = claim(qp->reserves, length, &slot);
	if (ret)
		return ret == -ENOSPC ? -ENOBUFS : ret;

	record = reservation_of(cq->spare_reservations.next);
	cq->spare_reservation_count--;
	list_move_tail(&qp->unnamed, &record->node);
	record->addr = (uintptr_t)slot.addr;
	record->length = length ? length : 1;
	record->seq = slot.seq;
	*sge = (struct ibv_sge){ .addr = record->addr,
				 .length = length,
				 .lkey = lkey_on_pd(qp, slot.lkey) };
	return 0;
}

uint32_t dca__reservations_name(struct dca_verbs_qp *qp,
				const struct ibv_send_wr *wr, const void *owner)
{
	uint32_t flags = 0;

	for (int i = 0; i < wr->num_sge; i++) {
		list_for_each(node, &qp->unnamed) {
			struct reservation *record = reservation_of(node);

			if (wr->sg_list[i].addr - record->addr >=
			    record->length)
				continue;
			record->owner = owner;
			list_move_tail(&qp->named, node);
			flags = HAS_RESERVATIONS;
			break;
		}
	}
	return flags;
}

/* An owner's are adjacent, and only those of requests in flight come before. */
void dca__reservations_pass(struct dca_verbs_qp *qp, const void *from,
			    const void *to)
{
	bool found = false;

	list_for_each_safe(node, &qp->named) {
		struct reservation *record = reservation_of(node);

		if (record->owner != from) {
			if (found)
				return;
			continue;
		}
		found = true;
		record->owner = to;
		if (!to) {
			dca_qp_complete(qp->reserves, DCA_RING_SEND,
					record->seq);
			retire_record(qp->cq, node);
		}
	}
}

void dca__reservations_drop(struct dca_verbs_qp *qp)
{
	list_for_each_safe(node, &qp->unnamed)
		retire_record(qp->cq, node);
	list_for_each_safe(node, &qp->named)
		retire_record(qp->cq, node);
	if (qp->reserves)
		dca_qp_destroy(qp->reserves);
}

void dca__reservations_trim(struct dca_verbs_cq *cq)
{
	list_for_each_safe(node, &cq->spare_reservations)
		free(reservation_of(node));
	list_init(&cq->spare_reservations);
	cq->spare_reservation_count = 0;
}
