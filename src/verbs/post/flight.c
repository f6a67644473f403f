// SPDX-License-Identifier: BSD-2-Clause
#include "flight.h"
#include "reserve.h"

/* Frees the QP's newest @count, which the device never had. */
static void take_back(struct dca_verbs_qp *qp, uint32_t count)
{
	struct dca_verbs_cq *cq = qp->cq;
	struct flight **end = &qp->first_flight;

	qp->in_flight -= count;
	cq->in_flight -= count;
	qp->unsignaled = 0;
	for (uint32_t i = 0; i < qp->in_flight; i++, end = &(*end)->next) {
		bool signaled = (*end)->flags & (ASKED | OWN_SIGNAL);

		qp->unsignaled = signaled ? 0 : qp->unsignaled + 1;
	}
	while (*end) {
		struct flight *flight = *end;

		*end = flight->next;
		if (flight->flags & OWN_SIGNAL &&
		    !(flight->flags & EMPTY_WRITE))
			cq->stats.own_signals--;
		flight_free(cq, flight);
	}
	qp->flights_end = end;
}

uint32_t dca__flights_refused(struct dca_verbs_qp *qp,
			      const struct ibv_send_wr *wrs, uint32_t count,
			      const struct ibv_send_wr *bad, int *error)
{
	/* rxe and siw name no request when it is the doorbell that fails. */
	uint32_t taken = bad ? (uint32_t)(bad - wrs) : 0;

	*error = dca__verbs_error(qp->real->pd, verbs_errno(*error));
	/* These two would promise a turn. */
	if (*error == -ENOSPC || *error == -EAGAIN)
		*error = -ENOMEM;
	take_back(qp, count - taken);
	if (qp->unsignaled && qp->tails == TAILS_ALLOWED)
		list_move_tail(&qp->cq->quiet, &qp->tail_node);
	return taken;
}

static void release_memory(struct dca_verbs_qp *qp, const struct flight *flight)
{
	if (flight->flags & HAS_SLOT)
		dca_qp_complete(qp->slots, DCA_RING_SEND, flight->seq);
	if (flight->flags & HAS_RESERVATIONS)
		dca__reservations_free(qp, flight);
}

void dca__flights_retire(struct dca_verbs_qp *qp, const struct flight *last)
{
	struct flight **link = &qp->first_flight, *flight;
	struct dca_verbs_cq *cq = qp->cq;
	uint32_t count = 0;

	do {
		flight = *link;
		/* Most of a chain has no flags. */
		if (flight->flags) {
			if (flight->flags & MAY_LAG && flight != last) {
				link = &flight->next;
				continue;
			}
			release_memory(qp, flight);
			if (flight->flags & EMPTY_WRITE)
				qp->ending_tail = false;
		}
		*link = flight->next;
		flight_free(cq, flight);
		count++;
	} while (flight != last);
	if (!*link)
		qp->flights_end = link;
	qp->in_flight -= count;
	cq->in_flight -= count;
	/* A failure may be of a request within the tail. */
	qp->unsignaled = min_u32(qp->unsignaled, qp->in_flight);
}

void dca__flights_drop(struct dca_verbs_qp *qp)
{
	while (qp->first_flight) {
		struct flight *flight = qp->first_flight;

		qp->first_flight = flight->next;
		flight_free(qp->cq, flight);
	}
	qp->cq->in_flight -= qp->in_flight;
}
