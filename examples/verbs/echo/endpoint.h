/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of an rdma_cm connection. docs/receiving.md quotes it. */
#ifndef ECHO_ENDPOINT_H
#define ECHO_ENDPOINT_H

#include <stdbool.h>

#include <libdca/verbs.h>
#include <rdma/rdma_cma.h>

/* For a request, or an id whose route is resolved. @init names the SRQ and CQs. */
static inline int open_endpoint(struct rdma_cm_id *id, bool accepts,
				struct ibv_qp_init_attr init,
				struct dca_verbs_cq *cq,
				struct dca_verbs_qp_attr attr,
				struct dca_verbs_qp **qp)
{
	/* With 7, the peer retries for ever while this end has no receive. */
	struct rdma_conn_param param = { .retry_count = 7,
					 .rnr_retry_count = 7 };

	/* Wrapped first, so that it is ready for the peer's first message. */
	attr.created = &init;
	if (rdma_create_qp(id, NULL, &init) ||
	    dca_verbs_qp_create(cq, id->qp, &attr, qp))
		return -1;
	/* These set min_rnr_timer to 655 ms, which libdca then lowers. */
	return accepts ? rdma_accept(id, &param) : rdma_connect(id, &param);
}

/* The real QP is in ERR by the second call, so that does not wait for the peer. */
static inline int abort_endpoint(struct rdma_cm_id *id, struct dca_verbs_qp *qp)
{
	int ret;

	rdma_disconnect(id);
	ret = dca_verbs_qp_destroy(qp);
	if (!ret)
		rdma_destroy_ep(id);
	return ret;
}

#endif
