// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "reserve.h"
#include "slots.h"

struct reservation {
	struct list node; /* in a QP's unnamed or named, or the CQ's spares */
	const void *owner;
	struct dca_qp *ring; /* the QP's reserves, now or earlier */
	uint64_t addr;
	uint32_t length;
	uint32_t seq;
};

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

static bool is_drained(struct dca_qp *ring)
{
	struct dca_qp_info info = { .struct_size = sizeof(info) };

	return !dca_qp_query(ring, &info) && !info.claimed[DCA_RING_SEND];
}

static void free_reservation(struct dca_verbs_qp *qp, struct list *node)
{
	const struct reservation *record = reservation_of(node);

	dca_qp_complete(record->ring, DCA_RING_SEND, record->seq);
	if (record->ring != qp->reserves && is_drained(record->ring))
		dca_qp_destroy(record->ring);
	list_move(&qp->cq->spare_reservations, node);
	qp->cq->spare_reservation_count++;
}

/*
 * A ring is full once its oldest slot is a whole depth behind, and that one may
 * never be named. So a new ring takes over, and the old goes with its last slot.
 */
static int start_new_ring(struct dca_verbs_qp *qp)
{
	struct dca_qp *old = qp->reserves;
	int ret = dca__slots_create(qp, DCA_MAX_DEPTH, DCA_QP_UNORDERED,
				    &qp->reserves);

	if (ret < 0)
		return ret;
	if (old && qp->waiting_ring == old)
		qp->waiting_ring = qp->reserves;
	return 0;
}

static int claim_reserve(struct dca_verbs_qp *qp, uint32_t length,
			 struct dca_slot *slot)
{
	int ret = qp->reserves ? claim_slot(qp, qp->reserves, length, slot) :
				 -ENOSPC;

	if (ret != -ENOSPC)
		return ret;
	ret = start_new_ring(qp);
	return ret ? ret : claim_slot(qp, qp->reserves, length, slot);
}

int dca__reserve(struct dca_verbs_qp *qp, uint32_t length, struct ibv_sge *sge)
{
	struct dca_verbs_cq *cq = qp->cq;
	struct reservation *record;
	struct dca_slot slot;
	int ret = stock_a_record(cq);

	if (!ret)
		ret = claim_reserve(qp, length, &slot);
	if (ret)
		return ret;

	record = reservation_of(cq->spare_reservations.next);
	cq->spare_reservation_count--;
	list_move_tail(&qp->unnamed, &record->node);
	record->ring = qp->reserves;
	record->addr = (uintptr_t)slot.addr;
	record->length = length ? length : 1;
	record->seq = slot.seq;
	*sge = (struct ibv_sge){ record->addr, length, slot.lkey };
	return 0;
}

static struct reservation *find_unnamed(struct dca_verbs_qp *qp, uint64_t addr)
{
	list_for_each(node, &qp->unnamed) {
		struct reservation *record = reservation_of(node);

		if (addr - record->addr < record->length)
			return record;
	}
	return NULL;
}

/* The empty rest of a buffer points just past it, where another may begin. */
static bool is_empty_rest(const struct ibv_sge *entries, int index)
{
	return index && !entries[index].length &&
	       entries[index].addr ==
		       entries[index - 1].addr + entries[index - 1].length;
}

bool dca__reservations_name(struct dca_verbs_qp *qp,
			    const struct ibv_send_wr *wr, const void *owner)
{
	bool any = false;

	for (int i = 0; i < wr->num_sge; i++) {
		struct reservation *record =
			find_unnamed(qp, wr->sg_list[i].addr);

		if (!record || is_empty_rest(wr->sg_list, i))
			continue;
		record->owner = owner;
		list_move_tail(&qp->named, &record->node);
		any = true;
	}
	return any;
}

/* An owner's lie together, and only those of requests in flight come before. */
static struct list *first_of(struct dca_verbs_qp *qp, const void *owner)
{
	struct list *node = qp->named.next;

	while (node != &qp->named && reservation_of(node)->owner != owner)
		node = node->next;
	return node;
}

static bool is_owned_by(const struct dca_verbs_qp *qp, struct list *node,
			const void *owner)
{
	return node != &qp->named && reservation_of(node)->owner == owner;
}

void dca__reservations_pass(struct dca_verbs_qp *qp, const void *owner,
			    const void *heir)
{
	for (struct list *node = first_of(qp, owner);
	     is_owned_by(qp, node, owner); node = node->next)
		reservation_of(node)->owner = heir;
}

void dca__reservations_free(struct dca_verbs_qp *qp, const void *owner)
{
	struct list *node = first_of(qp, owner);

	while (is_owned_by(qp, node, owner)) {
		struct list *next = node->next;

		free_reservation(qp, node);
		node = next;
	}
}

void dca__reservations_drop(struct dca_verbs_qp *qp)
{
	list_for_each_safe(node, &qp->named)
		free_reservation(qp, node);
	list_for_each_safe(node, &qp->unnamed)
		free_reservation(qp, node);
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
