// SPDX-License-Identifier: BSD-2-Clause
#include "rnr.h"

/* InfiniBand's codes for an RNR pause. */
#define RNR_TIMER_655_MS 0
#define RNR_TIMER_41_MS 24 /* at 10 ms, a herd's retries starve a soft device */
#define RNR_RETRY_FOR_EVER 7

/*
 * A shorter pause also makes a peer that counts its retries give up sooner. Our
 * own setting is the best guess at the peer's, and an elastic queue is a promise.
 */
void dca__lower_rnr_timer(struct ibv_qp *qp, bool has_elastic_receives)
{
	const int mask = IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER;
	struct ibv_qp_attr attr;

	if (query_qp(qp, mask | IBV_QP_RNR_RETRY, &attr) ||
	    attr.qp_state != IBV_QPS_RTS ||
	    attr.min_rnr_timer != RNR_TIMER_655_MS ||
	    (attr.rnr_retry % RNR_RETRY_FOR_EVER && !has_elastic_receives))
		return;
	attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS,
				     .min_rnr_timer = RNR_TIMER_41_MS };
	/* Firmware may refuse it. */
	ibv_modify_qp(qp, &attr, mask);
}
