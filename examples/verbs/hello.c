// SPDX-License-Identifier: BSD-2-Clause
/* Sends one message to echo-server, and prints the reply: hello ADDRESS PORT */
#include <err.h>
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>
#include <rdma/rdma_cma.h>

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr init = { .cap.max_send_wr = 7,
					 .cap.max_send_sge = 1,
					 .qp_type = IBV_QPT_RC };
	struct ibv_sge text = { .addr = (uintptr_t) "hello", .length = 5 };
	struct ibv_send_wr *bad, wr = { .sg_list = &text,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_INLINE };
	struct rdma_addrinfo *peer;
	struct rdma_cm_id *id;
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct dca_verbs_srq *srq;
	struct dca_verbs_cq *cq;
	struct dca_verbs_qp *qp;
	struct dca_lease reply;
	struct ibv_wc wc;
	int polled;

	if (argc != 3 || rdma_getaddrinfo(argv[1], argv[2], NULL, &peer) ||
	    rdma_create_ep(&id, peer, NULL, NULL))
		errx(2, "usage: hello ADDRESS PORT, reached by an RDMA device");
	if (dca_verbs_backend_create(id->pd, NULL, &backend) ||
	    dca_pool_create(backend, NULL, &pool) ||
	    dca_verbs_srq_create(pool, NULL, &srq))
		errx(1, "no pool or no SRQ: dca-info says why");

	/* The CQ and the QP are yours, made and connected as always. */
	init.send_cq = ibv_create_cq(id->verbs, 1024, NULL, NULL, 0);
	init.recv_cq = init.send_cq;
	init.srq = dca_verbs_srq_handle(srq);
	if (dca_verbs_cq_create(pool, init.send_cq, NULL, &cq) ||
	    rdma_create_qp(id, NULL, &init) || rdma_connect(id, NULL) ||
	    dca_verbs_qp_create(cq, id->qp, NULL, &qp))
		errx(1, "cannot connect");

	/* Nothing to register, and no receive to post. */
	if (dca_verbs_post_send(qp, &wr, &bad))
		errx(1, "cannot send");
	do
		polled = dca_verbs_poll_cq(cq, 1, &wc);
	while (!polled);
	if (polled < 0 || wc.status || dca_lease_find(pool, wc.wr_id, &reply))
		errx(1, "no reply");
	printf("%.*s\n", (int)wc.byte_len, (char *)reply.addr);
	return dca_lease_put(pool, reply.id) || dca_verbs_qp_destroy(qp) ||
	       rdma_disconnect(id);
}
