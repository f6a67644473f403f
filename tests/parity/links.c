// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <unistd.h>

#include "links.h"

#define DEFAULT_DEPTH 8
#define FAR_CQ_SIZE 8191
#define MOST_OBJECTS 16384
#define BATCH 32
#define GRH_SIZE 40
#define PAUSE_US 200
/* Of the far end's sends. Its receives have 0. */
#define PEERS_MESSAGE 1

struct links links;

static struct {
	struct queue far_queue, *queues[MOST_OBJECTS];
	struct link *links[MOST_OBJECTS];
	uint32_t queue_count, link_count;
	struct ibv_mr *inbox;
	struct ibv_ah *address;
} made;

void open_links_within(uint64_t room, struct dca_pool_attr attr)
{
	made.queue_count = made.link_count = 0;
	made.far_queue.real =
		ibv_create_cq(device.pd->context, FAR_CQ_SIZE, NULL, NULL, 0);
	ck_assert_ptr_nonnull(made.far_queue.real);
	made.inbox = open_region(TEXT_SIZE);
	made.address = device.is_iwarp ? NULL : create_own_address(device.pd);
	links = (struct links){ .text = open_region(TEXT_SIZE) };
	for (uint32_t i = 0; i < TEXT_SIZE; i++)
		((uint8_t *)links.text->addr)[i] = (uint8_t)(1 + i % 251);
	device_limit_memory(room);
	expect_ok(dca_verbs_backend_create(device.pd, NULL, &backend));
	pool = new_pool(attr);
}

void open_links(struct dca_pool_attr attr)
{
	open_links_within(UINT64_MAX, attr);
}

void close_links(void)
{
	for (uint32_t i = 0; i < made.link_count; i++) {
		if (made.links[i]->near.real)
			close_near(made.links[i]);
		if (made.links[i]->far)
			close_far(made.links[i]);
		free(made.links[i]);
	}
	if (links.srq)
		expect_ok(dca_verbs_srq_destroy(links.srq));
	for (uint32_t i = 0; i < made.queue_count; i++) {
		queue_close(*made.queues[i]);
		free(made.queues[i]);
	}
	close_all();
	queue_close(made.far_queue);
	if (made.address)
		expect_ok(ibv_destroy_ah(made.address));
	close_region(made.inbox);
	close_region(links.text);
}

void open_srq(struct dca_verbs_srq_attr attr)
{
	attr.struct_size = sizeof(attr);
	expect_ok(dca_verbs_srq_create(pool, &attr, &links.srq));
}

struct dca_verbs_srq_stats srq_stats(void)
{
	struct dca_verbs_srq_stats stats = { .struct_size = sizeof(stats) };

	expect_ok(dca_verbs_srq_query(links.srq, &stats));
	return stats;
}

struct queue *open_queue(uint32_t size)
{
	struct queue *queue = calloc(1, sizeof(*queue));

	expect(queue && made.queue_count < MOST_OBJECTS);
	made.queues[made.queue_count++] = queue;
	queue->real =
		ibv_create_cq(device.pd->context, (int)size, NULL, NULL, 0);
	expect(queue->real);
	expect_ok(
		dca_verbs_cq_create(pool, queue->real, NULL, &queue->wrapped));
	return queue;
}

static uint32_t or_default(uint32_t depth)
{
	return depth ? depth : DEFAULT_DEPTH;
}

static void connect_link(struct link *link, const struct shape *shape,
			 struct ibv_qp_init_attr *near)
{
	const uint32_t depth = or_default(shape->peers_depth);
	struct ibv_qp_init_attr far = { .send_cq = made.far_queue.real,
					.recv_cq = made.far_queue.real,
					.cap = { depth, depth, 2, 1, 0 },
					.qp_type = near->qp_type };
	struct timers peers = device.timers;
	struct ibv_qp *qps[2];

	if (shape->peers_rnr_retry)
		peers.rnr_retry = *shape->peers_rnr_retry;
	if (shape->connect) {
		shape->connect(near, &far, qps);
	} else {
		qps[0] = device_create_qp(near);
		qps[1] = device_create_qp(&far);
		device_connect(qps[0], device.timers, qps[1], peers);
	}
	link->near.real = qps[0];
	link->near_number = qps[0]->qp_num;
	link->far = qps[1];
	link->far_number = qps[1]->qp_num;
}

struct link *open_link(struct shape shape)
{
	struct link *link = calloc(1, sizeof(*link));
	struct ibv_qp_init_attr init = {
		.send_cq = shape.cq->real,
		.recv_cq =
			(shape.receive_cq ? shape.receive_cq : shape.cq)->real,
		.srq = dca_verbs_srq_handle(links.srq),
		.cap = { .max_send_wr = or_default(shape.real_depth),
			 .max_recv_wr = links.srq ? 0 : shape.receive_depth,
			 .max_send_sge = 2,
			 .max_recv_sge = 1,
			 .max_inline_data = shape.inline_size },
		.qp_type = shape.type ? shape.type : IBV_QPT_RC,
		.sq_sig_all = shape.sq_sig_all,
	};

	expect(link && made.link_count < MOST_OBJECTS);
	made.links[made.link_count++] = link;
	link->cq = shape.cq;
	/* siw takes no QP that has no receive queue at all. */
	init.cap.max_recv_wr += !init.srq && !shape.receive_depth;
	connect_link(link, &shape, &init);
	shape.attr.struct_size = sizeof(shape.attr);
	shape.attr.created = shape.passes_created ? &init : NULL;
	if (!shape.is_unwrapped)
		expect_ok(dca_verbs_qp_create(shape.cq->wrapped,
					      link->near.real, &shape.attr,
					      &link->near.wrapped));
	return link;
}

void close_near(struct link *link)
{
	if (link->near.wrapped)
		expect_ok(dca_verbs_qp_destroy(link->near.wrapped));
	expect_ok(ibv_destroy_qp(link->near.real));
	link->near = (struct end){ 0 };
}

void close_far(struct link *link)
{
	expect_ok(ibv_destroy_qp(link->far));
	link->far = NULL;
}

int send_sge(struct link *link, struct ibv_sge sge, unsigned int flags)
{
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = flags };

	return end_post(link->near, &wr, NULL);
}

int send_text(struct link *link, uint32_t length, unsigned int flags)
{
	return send_sge(link, part_of(links.text, 0, length), flags);
}

int send_patiently(struct link *link, uint32_t length, unsigned int flags)
{
	int ret;

	wait_until((ret = send_text(link, length, flags)) != -EAGAIN &&
			   ret != -ENOSPC,
		   run_loop(link->cq));
	return ret;
}

struct ibv_sge link_inbox(void)
{
	return part_of(made.inbox, 0, TEXT_SIZE);
}

void expect_arrivals(struct link *link, uint32_t count)
{
	while (count--)
		post_own_receive(link->far, 0, link_inbox());
}

void peer_sends(struct link *link, uint32_t count, uint32_t length)
{
	struct ibv_sge sge = part_of(links.text, 0, length);
	struct ibv_send_wr wr = {
		.wr_id = PEERS_MESSAGE,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = SIGNALED,
		.wr.ud = { made.address, link->near_number, QKEY },
	};

	for (link->sent += count; count; count--)
		expect_ok(
			end_post((struct end){ .real = link->far }, &wr, NULL));
}

/* Numbers are reused, so the newest link has the best claim to one. */
static struct link *link_of(uint32_t qp_num)
{
	for (uint32_t i = made.link_count; i--;) {
		if (made.links[i]->near_number == qp_num ||
		    made.links[i]->far_number == qp_num)
			return made.links[i];
	}
	ck_abort_msg("a completion of unknown QP %u", qp_num);
	abort();
}

static void take_message(struct link *link, const struct ibv_wc *wc)
{
	const uint32_t header =
		link->near.real->qp_type == IBV_QPT_UD ? GRH_SIZE : 0;
	struct dca_lease lease;

	link->received++;
	links.received++;
	/* No lease has that id. It is a receive of the test's own. */
	if (!wc->wr_id)
		return;
	expect_ok(dca_lease_find(pool, wc->wr_id, &lease));
	expect(!memcmp((uint8_t *)lease.addr + header, links.text->addr,
		       wc->byte_len - header));
	if (links.keep)
		links.keep(lease.id);
	else
		expect_ok(dca_lease_put(pool, lease.id));
}

static void note_near(const struct ibv_wc *wc)
{
	struct link *link = link_of(wc->qp_num);

	if (wc->status)
		link->failures++;
	else if (wc->opcode & IBV_WC_RECV)
		take_message(link, wc);
	else
		link->completions++;
}

void poll_near(struct queue *queue)
{
	struct ibv_wc batch[BATCH];
	int count;

	do {
		count = queue_poll(*queue, BATCH, batch);
		expect_ge(count, 0);
		for (int i = 0; i < count; i++)
			note_near(&batch[i]);
	} while (count == BATCH);
}

void poll_far(void)
{
	struct ibv_wc wc;

	while (queue_poll(made.far_queue, 1, &wc) > 0) {
		if (wc.wr_id == PEERS_MESSAGE) {
			expect_eq(wc.status, IBV_WC_SUCCESS);
			link_of(wc.qp_num)->acknowledged++;
		} else if (!wc.status && wc.opcode & IBV_WC_RECV) {
			link_of(wc.qp_num)->arrivals++;
		}
	}
}

void run_loop(struct queue *queue)
{
	struct dca_event event;

	if (queue)
		poll_near(queue);
	poll_far();
	while (dca_pool_dispatch(pool, 1, &event) > 0)
		links.turns += event.kind == DCA_EVENT_TURN;
}

void run_loop_for(struct queue *queue, uint64_t ms)
{
	for (const uint64_t end_ns = now_ns() + ms * NS_PER_MS;
	     now_ns() < end_ns; usleep(PAUSE_US))
		run_loop(queue);
}

void be_patient(uint64_t start_ns, const char *file, int line,
		const char *condition)
{
	const uint64_t waited_ns = now_ns() - start_ns;

	if (waited_ns > device.patience_ns) {
		const char *fault = device_fault();

		ck_abort_msg("%s:%d: on %s, never %s. %s", file, line,
			     device.name, condition, fault ? fault : "");
	}
	if (waited_ns > NS_PER_MS)
		usleep(PAUSE_US);
}
