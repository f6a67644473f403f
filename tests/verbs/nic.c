// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "nic.h"

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge entries[NIC_ENTRIES];
	uint8_t header[8];
};

struct nic_qp {
	struct ibv_qp qp;
	struct ibv_qp_init_attr init;
	bool to_itself;
	uint32_t pending;
	struct request queue[NIC_DEPTH];
};

struct nic_cq {
	struct ibv_cq cq;
	int first, count;
	bool armed;
	struct ibv_wc ring[];
};

struct nic_srq {
	struct ibv_srq srq;
	uint32_t size, first, count, users;
	struct nic_qp *retrying;
	struct posted {
		uint64_t wr_id, addr;
	} ring[];
};

struct nic nic;
_Thread_local _Atomic unsigned int *nic_polls;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *__real_calloc(size_t count, size_t size);

static void *new_object(size_t size)
{
	__atomic_add_fetch(&nic.objects, 1, __ATOMIC_RELAXED);
	return __real_calloc(1, size);
}

static int free_object(void *object)
{
	__atomic_sub_fetch(&nic.objects, 1, __ATOMIC_RELAXED);
	free(object);
	return 0;
}

static int refuse(int error)
{
	errno = error;
	return fake_refusal();
}

static void push(struct ibv_cq *real, struct ibv_wc wc)
{
	struct nic_cq *cq = (struct nic_cq *)real;

	require(cq->count < real->cqe);
	/* Only the wr_id, the status and the QP of a failure mean anything. */
	if (wc.status)
		wc.opcode = wc.wr_id & 8 ? IBV_WC_RECV : IBV_WC_SEND;
	cq->ring[(cq->first + cq->count++) % real->cqe] = wc;
	nic.wakes += cq->armed;
	cq->armed = false;
}

static int req_notify_cq(struct ibv_cq *real, int solicited_only)
{
	require(!solicited_only);
	pthread_mutex_lock(&lock);
	((struct nic_cq *)real)->armed = true;
	return pthread_mutex_unlock(&lock);
}

static int poll_cq(struct ibv_cq *real, int max, struct ibv_wc *wc)
{
	struct nic_cq *cq = (struct nic_cq *)real;
	int count = 0;

	if (nic_polls)
		++*nic_polls;
	if (nic.fails_polls)
		return -1;
	pthread_mutex_lock(&lock);
	for (; count < max && cq->count; cq->count--) {
		wc[count++] = cq->ring[cq->first];
		cq->first = (cq->first + 1) % real->cqe;
	}
	pthread_mutex_unlock(&lock);
	return count;
}

static bool consume(struct ibv_qp *qp, struct ibv_wc *wc, const uint32_t *text)
{
	struct nic_srq *srq = (struct nic_srq *)qp->srq;
	const struct posted *oldest = &srq->ring[srq->first];

	if (!srq->count)
		return false;
	*wc = (struct ibv_wc){ .wr_id = oldest->wr_id,
			       .opcode = IBV_WC_RECV,
			       .qp_num = qp->qp_num };
	if (text)
		memcpy((void *)(uintptr_t)oldest->addr, text, sizeof(*text));
	srq->first = (srq->first + 1) % srq->size;
	srq->count--;
	return true;
}

static void transmit(struct nic_qp *qp, struct request *request)
{
	static uint8_t bytes[LONGEST_MESSAGE];
	uint32_t length = 0;

	for (int i = 0; i < request->wr.num_sge; i++) {
		const struct ibv_sge *entry = &request->entries[i];
		struct dca_lease run = {
			.addr = (void *)(uintptr_t)entry->addr
		};

		if (!entry->length)
			continue;
		require(entry->lkey == OWN_LKEY ||
			fake_key_reaches(qp->qp.pd, entry->lkey, &run));
		require(entry->length <= sizeof(bytes) - length);
		memcpy(bytes + length, run.addr, entry->length);
		length += entry->length;
	}
	if (request->wr.opcode == IBV_WR_TSO)
		request->wr.tso.hdr = request->header;
	if (request->wr.opcode == IBV_WR_RDMA_WRITE && !length)
		nic.empty_writes++;
	else if (nic.on_wire)
		nic.on_wire(&qp->qp, &request->wr, bytes, length);
}

static void finish(struct nic_qp *qp, uint32_t place, enum ibv_wc_status status)
{
	struct request *request = &qp->queue[place];
	struct ibv_wc wc = { .wr_id = request->wr.wr_id,
			     .status = status,
			     .qp_num = qp->qp.qp_num };

	if (request->wr.opcode == IBV_WR_RDMA_WRITE)
		wc.opcode = IBV_WC_RDMA_WRITE;
	if (status ? !(nic.drops_flushes && status == IBV_WC_WR_FLUSH_ERR) :
		     qp->init.sq_sig_all ||
			     request->wr.send_flags & IBV_SEND_SIGNALED)
		push(qp->qp.send_cq, wc);
	memmove(request, request + 1,
		(--qp->pending - place) * sizeof(*request));
}

static void fail_qp(struct nic_qp *qp)
{
	qp->qp.state = IBV_QPS_ERR;
	while (qp->pending && !nic.delays_flushes)
		finish(qp, 0, IBV_WC_WR_FLUSH_ERR);
}

/* What finds the SRQ empty is sent again when a receive is posted. */
static void send_to_itself(struct nic_qp *qp)
{
	struct ibv_wc wc;

	while (qp->pending && consume(&qp->qp, &wc, NULL)) {
		push(qp->qp.recv_cq, wc);
		finish(qp, 0, IBV_WC_SUCCESS);
	}
	((struct nic_srq *)qp->qp.srq)->retrying = qp->pending ? qp : NULL;
}

static int post_send(struct ibv_qp *real, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad)
{
	struct nic_qp *qp = (struct nic_qp *)real;
	int ret = 0;

	pthread_mutex_lock(&lock);
	if (real->state == IBV_QPS_ERR && nic.refuses_in_err) {
		*bad = wr = NULL;
		ret = refuse(ENOTCONN);
	}
	for (; wr; wr = wr->next) {
		struct request *request = &qp->queue[qp->pending];

		if ((nic.refuse_in && !--nic.refuse_in) ||
		    nic.refused_opcodes >> wr->opcode & 1) {
			*bad = wr;
			ret = refuse(nic.refusal);
			break;
		}
		require(qp->pending++ < qp->init.cap.max_send_wr);
		require(wr->num_sge <= NIC_ENTRIES);
		require(!(wr->send_flags & IBV_SEND_INLINE));
		nic.signals += !!(wr->send_flags & IBV_SEND_SIGNALED);
		request->wr = *wr;
		if (wr->opcode == IBV_WR_TSO)
			memcpy(request->header, wr->tso.hdr, wr->tso.hdr_sz);
		for (int i = 0; i < wr->num_sge; i++)
			request->entries[i] = wr->sg_list[i];
	}
	if (real->state == IBV_QPS_ERR)
		fail_qp(qp);
	if (qp->to_itself)
		send_to_itself(qp);
	pthread_mutex_unlock(&lock);
	return ret;
}

static int post_srq_recv(struct ibv_srq *real, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad)
{
	struct nic_srq *srq = (struct nic_srq *)real;

	(void)bad;
	pthread_mutex_lock(&lock);
	for (; wr; wr = wr->next) {
		require(srq->count < srq->size && wr->num_sge == 1);
		srq->ring[(srq->first + srq->count++) % srq->size] =
			(struct posted){ wr->wr_id, wr->sg_list->addr };
	}
	if (srq->retrying)
		send_to_itself(srq->retrying);
	return pthread_mutex_unlock(&lock);
}

struct ibv_cq *__wrap_ibv_create_cq(struct ibv_context *context, int size,
				    void *user,
				    struct ibv_comp_channel *channel,
				    int vector)
{
	struct nic_cq *cq =
		new_object(sizeof(*cq) + (size_t)size * sizeof(*cq->ring));

	(void)vector;
	cq->cq = (struct ibv_cq){ .context = context,
				  .channel = channel,
				  .cq_context = user,
				  .cqe = size };
	return &cq->cq;
}

int __wrap_ibv_destroy_cq(struct ibv_cq *cq)
{
	return free_object(cq);
}

struct ibv_srq *__wrap_ibv_create_srq(struct ibv_pd *pd,
				      struct ibv_srq_init_attr *init)
{
	struct nic_srq *srq = new_object(
		sizeof(*srq) + init->attr.max_wr * sizeof(*srq->ring));

	srq->srq = (struct ibv_srq){ .context = pd->context, .pd = pd };
	srq->size = init->attr.max_wr;
	return &srq->srq;
}

int __wrap_ibv_destroy_srq(struct ibv_srq *srq)
{
	return ((struct nic_srq *)srq)->users ? refuse(EBUSY) :
						free_object(srq);
}

struct ibv_qp *__wrap_ibv_create_qp(struct ibv_pd *pd,
				    struct ibv_qp_init_attr *init)
{
	struct nic_qp *qp = new_object(sizeof(*qp));

	require(init->cap.max_send_wr <= NIC_DEPTH);
	pthread_mutex_lock(&lock);
	qp->init = *init;
	qp->init.cap.max_send_sge = NIC_ENTRIES;
	qp->qp = (struct ibv_qp){ .context = pd->context,
				  .pd = pd,
				  .send_cq = init->send_cq,
				  .recv_cq = init->recv_cq,
				  .srq = init->srq,
				  .qp_num = ++nic.last_qp_num,
				  .state = IBV_QPS_RTS,
				  .qp_type = init->qp_type };
	if (init->srq)
		((struct nic_srq *)init->srq)->users++;
	pthread_mutex_unlock(&lock);
	return &qp->qp;
}

int __wrap_ibv_destroy_qp(struct ibv_qp *qp)
{
	pthread_mutex_lock(&lock);
	if (qp->srq) {
		struct nic_srq *srq = (struct nic_srq *)qp->srq;

		srq->users--;
		if (srq->retrying == (struct nic_qp *)qp)
			srq->retrying = NULL;
	}
	pthread_mutex_unlock(&lock);
	return free_object(qp);
}

int __wrap_ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init)
{
	(void)mask;
	if (nic.query_error)
		return refuse(nic.query_error);
	pthread_mutex_lock(&lock);
	*attr = (struct ibv_qp_attr){ .qp_state = qp->state };
	*init = ((struct nic_qp *)qp)->init;
	init->sq_sig_all |= nic.claims_sig_all;
	return pthread_mutex_unlock(&lock);
}

int __wrap_ibv_modify_qp(struct ibv_qp *real, struct ibv_qp_attr *attr,
			 int mask)
{
	struct nic_qp *qp = (struct nic_qp *)real;

	if (nic.modify_error)
		return refuse(nic.modify_error);
	pthread_mutex_lock(&lock);
	real->state = attr->qp_state;
	if (mask & IBV_QP_DEST_QPN)
		qp->to_itself = attr->dest_qp_num == real->qp_num;
	if (real->state == IBV_QPS_ERR)
		fail_qp(qp);
	return pthread_mutex_unlock(&lock);
}

int __wrap_ibv_query_port(struct ibv_context *context, uint8_t number,
			  struct ibv_port_attr *port)
{
	(void)context;
	port->state = nic.port_is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
	port->lid = 1;
	return number == 1 ? 0 : EINVAL;
}

bool nic_run(struct ibv_qp *real, uint32_t place, enum ibv_wc_status status)
{
	struct nic_qp *qp = (struct nic_qp *)real;
	bool found;

	pthread_mutex_lock(&lock);
	found = place < qp->pending;
	if (found) {
		if (!status)
			transmit(qp, &qp->queue[place]);
		finish(qp, place, status);
		if (status)
			fail_qp(qp);
	}
	pthread_mutex_unlock(&lock);
	return found;
}

void nic_finish(struct ibv_qp *qp, enum ibv_wc_status status)
{
	pthread_mutex_lock(&lock);
	finish((struct nic_qp *)qp, 0, status);
	pthread_mutex_unlock(&lock);
}

uint32_t nic_run_all(struct ibv_qp *qp)
{
	uint32_t count = 0;

	while (nic_run(qp, 0, IBV_WC_SUCCESS))
		count++;
	return count;
}

uint32_t nic_pending(struct ibv_qp *qp)
{
	uint32_t pending;

	pthread_mutex_lock(&lock);
	pending = ((struct nic_qp *)qp)->pending;
	pthread_mutex_unlock(&lock);
	return pending;
}

void nic_complete(struct ibv_cq *cq, struct ibv_wc wc)
{
	pthread_mutex_lock(&lock);
	push(cq, wc);
	pthread_mutex_unlock(&lock);
}

uint32_t nic_posted(struct ibv_srq *srq)
{
	return ((struct nic_srq *)srq)->count;
}

bool nic_begin_receive(struct ibv_qp *qp, struct ibv_wc *wc, uint32_t text)
{
	bool found;

	pthread_mutex_lock(&lock);
	found = consume(qp, wc, &text);
	pthread_mutex_unlock(&lock);
	return found;
}

bool nic_receive(struct ibv_qp *qp, uint32_t text, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	if (!nic_begin_receive(qp, &wc, text))
		return false;
	wc.status = status;
	nic_complete(qp->recv_cq, wc);
	return true;
}

void nic_reset(void)
{
	nic = (struct nic){ .refusal = EINVAL };
	fake.context.ops.post_send = post_send;
	fake.context.ops.poll_cq = poll_cq;
	fake.context.ops.req_notify_cq = req_notify_cq;
	fake.context.ops.post_srq_recv = post_srq_recv;
	fake.limits.max_srq = 1;
	fake.limits.max_srq_wr = 8192;
}
