// SPDX-License-Identifier: BSD-2-Clause
/* Sends one message to echo-server, and prints the reply: hello ADDRESS PORT */
#include <err.h>
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>
#include <rdma/rdma_cma.h>

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 } };
	struct dca_verbs_qp_attr attr = { sizeof(attr), .receive_size = 64 };
	struct ibv_sge text = { .addr = (uintptr_t) "hello", .length = 5 };
	struct ibv_send_wr wr = { .sg_list = &text, .num_sge = 1 };
	struct rdma_addrinfo *peer;
	struct rdma_cm_id *id;
	struct dca_pool *pool;
	struct dca_verbs_cq *cq;
	struct dca_verbs_qp *qp;
	struct dca_lease reply;
	struct ibv_wc wc = { 0 };
	int polled;

	if (argc != 3 || rdma_getaddrinfo(argv[1], argv[2], NULL, &peer) ||
	    rdma_create_ep(&id, peer, NULL, NULL))
		errx(2, "usage: hello ADDRESS PORT, reached by an RDMA device");
	init.qp_type = IBV_QPT_RC;
	init.send_cq = ibv_create_cq(id->verbs, 8, NULL, NULL, 0);
	init.recv_cq = init.send_cq;
	if (rdma_create_qp(id, NULL, &init) || rdma_connect(id, NULL) ||
	    dca_verbs_pool_create(id->pd, NULL, &pool) ||
	    dca_verbs_cq_create(pool, init.send_cq, NULL, &cq) ||
	    dca_verbs_qp_create(cq, id->qp, &attr, &qp))
		errx(1, "cannot connect");

	/* Nothing to register, and no receive to post. */
	wr.opcode = IBV_WR_SEND;
	wr.send_flags = IBV_SEND_INLINE;
	polled = dca_verbs_post_send(qp, &wr, NULL);
	while (!polled)
		polled = dca_verbs_poll_cq(cq, 1, &wc);
	if (polled < 0 || wc.status || dca_lease_find(pool, wc.wr_id, &reply))
		errx(1, "no reply");
	printf("%.*s\n", (int)wc.byte_len, (char *)reply.addr);

	if (dca_lease_put(pool, reply.id) || dca_verbs_qp_destroy(qp) ||
	    dca_verbs_cq_destroy(cq) || dca_pool_destroy(pool))
		errx(1, "cannot close");
	rdma_disconnect(id);
	rdma_destroy_ep(id);
	rdma_freeaddrinfo(peer);
	return ibv_destroy_cq(init.send_cq);
}
