// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "stepping.h"

struct nic nic;
_Thread_local _Atomic unsigned int *nic_polls;
uint8_t own[256 * KIB];
uint32_t own_lkey;
struct ibv_ah *sink_ah;

static struct ibv_mr *own_region;
/* The qp_context of a stalled QP is its peer, or else this. */
static struct ibv_qp no_peer;

static int before_call(void *unused, enum dca_nic_call call, const void *object)
{
	const struct ibv_send_wr *wr = object;

	(void)unused;
	if (call == DCA_NIC_POLL_CQ && nic_polls)
		++*nic_polls;
	if (call == DCA_NIC_POST_RECV)
		require(((const struct ibv_recv_wr *)object)->num_sge == 1);
	if (call != DCA_NIC_POST_SEND)
		return 0;
	if ((nic.refuse_in && !--nic.refuse_in) ||
	    nic.refused_opcodes >> wr->opcode & 1)
		return -nic.refusal;
	nic.signals += !!(wr->send_flags & IBV_SEND_SIGNALED);
	return 0;
}

static void on_request(void *unused, struct ibv_qp *qp,
		       const struct ibv_send_wr *wr)
{
	static uint8_t bytes[LONGEST_MESSAGE];
	uint32_t length = 0;

	(void)unused;
	if (!qp->qp_context)
		return;
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *entry = &wr->sg_list[i];

		require(entry->length <= sizeof(bytes) - length);
		if (entry->length)
			memcpy(bytes + length, (void *)(uintptr_t)entry->addr,
			       entry->length);
		length += entry->length;
	}
	if (wr->opcode == IBV_WR_RDMA_WRITE && !length)
		nic.empty_writes++;
	else if (nic.on_wire)
		nic.on_wire(qp, wr, bytes, length);
}

void open_stepped_device(void)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1 };

	nic = (struct nic){ .refusal = EINVAL };
	open_device(DCA_NIC_NO_THREAD | DCA_NIC_EAGER);
	set_nic(before_call, before_call);
	set_nic(on_request, on_request);
	/* On iWARP a read's buffer needs the second. */
	own_region =
		ibv_reg_mr(pds[0], own, sizeof(own),
			   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	assert_ok(ibv_query_gid(device, 1, 0, &path.grh.dgid));
	sink_ah = ibv_create_ah(pds[0], &path);
	require(own_region && sink_ah);
	own_lkey = own_region->lkey;
}

void close_stepped_device(void)
{
	assert_ok(ibv_dereg_mr(own_region));
	close_device();
}

static struct ibv_qp *create_peer(void)
{
	struct ibv_cq *cq = ibv_create_cq(device, 4, NULL, NULL, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { 1, 1, 1, 1,
						  sizeof(uint32_t) },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };
	struct ibv_qp *peer = ibv_create_qp(pds[0], &init);

	assert_ok(dca_nic_stall(peer));
	return peer;
}

static struct ibv_qp *peer_of(const struct ibv_qp *qp)
{
	return qp->qp_context == &no_peer ? NULL : qp->qp_context;
}

struct ibv_qp *create_stalled_qp(struct ibv_pd *pd,
				 struct ibv_qp_init_attr init)
{
	struct ibv_qp *qp;

	init.qp_context = init.srq || init.cap.max_recv_wr ? create_peer() :
							     &no_peer;
	qp = ibv_create_qp(pd, &init);
	assert_ok(dca_nic_stall(qp));
	assert_ok(dca_nic_connect(qp, peer_of(qp)));
	return qp;
}

void destroy_stalled_qp(struct ibv_qp *qp)
{
	struct ibv_qp *peer = peer_of(qp);
	struct ibv_cq *cq = peer ? peer->send_cq : NULL;

	assert_ok(ibv_destroy_qp(qp));
	assert_ok(peer && (ibv_destroy_qp(peer) || ibv_destroy_cq(cq)));
}

/* That frees the places in its queues. */
static void poll_peer(struct ibv_qp *peer)
{
	struct ibv_wc wcs[4];

	require(ibv_poll_cq(peer->send_cq, 4, wcs) >= 0);
}

static void make_ready(struct ibv_qp *peer)
{
	struct ibv_sge all = { (uintptr_t)own, sizeof(own), own_lkey };
	struct ibv_recv_wr wr = { .sg_list = &all, .num_sge = 1 }, *bad;

	poll_peer(peer);
	if (!dca_nic_posted_receives(peer))
		assert_ok(ibv_post_recv(peer, &wr, &bad));
}

bool nic_run(struct ibv_qp *qp, uint32_t place, enum ibv_wc_status status)
{
	int ret;

	if (peer_of(qp))
		make_ready(peer_of(qp));
	ret = status ? dca_nic_finish(qp, place, status) :
		       dca_nic_step(qp, place);
	require(!ret || ret == -ENOENT);
	return !ret;
}

uint32_t nic_run_all(struct ibv_qp *qp)
{
	uint32_t count = 0;

	while (nic_run(qp, 0, IBV_WC_SUCCESS))
		count++;
	return count;
}

void nic_pretend(struct ibv_qp *qp)
{
	struct ibv_send_wr wr;

	assert_ok(dca_nic_peek(qp, 0, &wr));
	for (int i = 0; i < wr.num_sge; i++)
		require(key_reaches(qp->pd, wr.sg_list[i].lkey,
				    (void *)(uintptr_t)wr.sg_list[i].addr));
	on_request(NULL, qp, &wr);
	assert_ok(dca_nic_finish(qp, 0, IBV_WC_SUCCESS));
}

uint32_t nic_pending(struct ibv_qp *qp)
{
	return (uint32_t)dca_nic_pending_sends(qp);
}

void nic_complete(struct ibv_cq *cq, struct ibv_wc wc)
{
	/* The opcode of a failure means nothing. */
	if (wc.status)
		wc.opcode = wc.wr_id & 8 ? IBV_WC_RECV : IBV_WC_SEND;
	assert_ok(dca_nic_complete(cq, &wc));
}

uint32_t nic_posted(struct ibv_srq *srq)
{
	return (uint32_t)dca_nic_srq_receives(srq);
}

static bool begin_message(struct ibv_qp *peer, struct ibv_sge entry)
{
	struct ibv_send_wr *bad,
		wr = { .sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND };

	wr.send_flags = entry.lkey ? 0 : IBV_SEND_INLINE;
	poll_peer(peer);
	assert_ok(ibv_post_send(peer, &wr, &bad));
	if (dca_nic_stall_midway(peer) != -EAGAIN)
		return true;
	/* It is as if it had never been sent. */
	assert_ok(dca_nic_finish(peer, 0, IBV_WC_SUCCESS));
	return false;
}

bool nic_begin_receive(struct ibv_qp *qp, uint32_t text)
{
	return begin_message(peer_of(qp), (struct ibv_sge){ (uintptr_t)&text,
							    sizeof(text), 0 });
}

void nic_end_receive(struct ibv_qp *qp)
{
	assert_ok(dca_nic_step(peer_of(qp), 0));
}

bool nic_receive(struct ibv_qp *qp, uint32_t text)
{
	if (!nic_begin_receive(qp, text))
		return false;
	nic_end_receive(qp);
	return true;
}

void nic_receive_too_much(struct ibv_qp *qp)
{
	const struct ibv_sge all = { (uintptr_t)own, sizeof(own), own_lkey };

	expected_violations++;
	require(begin_message(peer_of(qp), all));
}

static void run_at_peer(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;

	poll_peer(peer_of(qp));
	assert_ok(ibv_post_send(peer_of(qp), &wr, &bad));
	nic_end_receive(qp);
}

void nic_receive_nothing(struct ibv_qp *qp)
{
	run_at_peer(qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

void nic_take_write(struct ibv_qp *qp, uint32_t length)
{
	struct ibv_sge from = { (uintptr_t)own + length, length, own_lkey };

	run_at_peer(qp,
		    (struct ibv_send_wr){
			    .sg_list = &from,
			    .num_sge = 1,
			    .opcode = IBV_WR_RDMA_WRITE,
			    .wr.rdma = { (uintptr_t)own, own_region->rkey } });
}
