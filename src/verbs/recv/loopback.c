// SPDX-License-Identifier: BSD-2-Clause
#include "loopback.h"
#include "self_connect.h"

bool dca__loopback_open(struct loopback *loopback, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = {
		.srq = srq,
		.cap = { .max_send_wr = LOOPBACK_BATCH, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	loopback->cq =
		ibv_create_cq(srq->context, 2 * LOOPBACK_BATCH, NULL, NULL, 0);
	init.send_cq = init.recv_cq = loopback->cq;
	if (loopback->cq)
		loopback->qp = ibv_create_qp(srq->pd, &init);
	if (loopback->qp && !dca__connect_to_itself(loopback->qp))
		return true;
	dca__loopback_close(loopback);
	return false;
}

void dca__loopback_close(struct loopback *loopback)
{
	if (loopback->qp)
		ibv_destroy_qp(loopback->qp);
	if (loopback->cq)
		ibv_destroy_cq(loopback->cq);
	*loopback = (struct loopback){ .unavailable = loopback->unavailable };
}

/* They count as one send, since only the last is signaled. */
bool dca__loopback_send(struct loopback *loopback, uint32_t count)
{
	struct ibv_send_wr wrs[LOOPBACK_BATCH], *bad;

	for (uint32_t i = 0; i < count; i++) {
		bool last = i + 1 == count;

		wrs[i] = (struct ibv_send_wr){
			.next = last ? NULL : &wrs[i + 1],
			.opcode = IBV_WR_SEND,
			.send_flags = last ? IBV_SEND_SIGNALED : 0,
		};
	}
	loopback->sends++;
	return !ibv_post_send(loopback->qp, wrs, &bad);
}
