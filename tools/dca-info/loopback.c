// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loopback.h"
#include "verbs/recv/self_connect.h"

#define DEPTH 4

struct ibv_qp *loopback_create(struct ibv_pd *pd)
{
	struct ibv_cq *cq =
		ibv_create_cq(pd->context, 2 * DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = DEPTH,
			 .max_recv_wr = DEPTH,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;
	int error = errno;

	if (cq && !qp)
		ibv_destroy_cq(cq);
	errno = error;
	return qp;
}

void loopback_destroy(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;

	ibv_destroy_qp(qp);
	ibv_destroy_cq(cq);
}

bool loopback_connect(struct ibv_qp *qp, struct verdict *why_not)
{
	int ret = dca__connect_to_itself(qp);

	if (ret == -ENETDOWN)
		*why_not = untried("no port is active");
	else if (ret)
		*why_not = untried("connecting a QP to itself: %s",
				   strerror(-ret));
	return !ret;
}

int loopback_post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *refused;

	return abs(ibv_post_send(qp, wr, &refused));
}

bool loopback_await(struct ibv_qp *qp, int milliseconds, struct ibv_wc *wc)
{
	int count;

	while (!(count = ibv_poll_cq(qp->send_cq, 1, wc)) && milliseconds--)
		usleep(1000);
	return count > 0;
}
