// SPDX-License-Identifier: BSD-2-Clause
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

#define CQ_SIZE 1023
#define BATCH 5
#define QKEY 0x11111111
#define PATIENCE_MS 60000

struct queue {
	struct ibv_cq *real;
	struct dca_verbs_cq *wrapped;
};

/* The far QP is always plain, so its completions only pass through the layer. */
struct runner {
	const struct lane *lane;
	struct pair real;
	struct dca_verbs_qp *wrapped;
	struct ibv_ah *ah;
	struct ibv_mw *windows[MOST_REQUESTS];
	uint32_t keys[MOST_REQUESTS];
	struct ibv_sge reserved[MOST_REQUESTS];
	struct record *sends, *receives;
	uint32_t posted, good_sends, all_sends, all_receives;
	bool refused, killed;
};

static struct run {
	struct ibv_mr *arena;
	struct ibv_comp_channel *channel;
	struct queue queues[2];
	struct runner runners[MOST_LANES];
	uint32_t queue_count, runner_count, partial_posts;
	bool layered;
} run;

/* Unregistered memory for inline requests, which is spoilt after each post. */
static uint8_t scratch[MOST_CHAIN * SOURCE_SIZE];

static uint8_t *bytes_at(uint32_t offset)
{
	return (uint8_t *)run.arena->addr + offset;
}

static struct ibv_sge sge_of(struct part part)
{
	return (struct ibv_sge){ (uintptr_t)bytes_at(part.offset), part.length,
				 run.arena->lkey };
}

static struct ibv_qp *create_qp(const struct lane *lane, uint32_t depth,
				struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = depth,
			 .max_recv_wr = MOST_REQUESTS,
			 .max_send_sge = MOST_PARTS,
			 .max_recv_sge = 1 },
		.qp_type = lane->type,
		.sq_sig_all = lane->sq_sig_all,
	};
	struct ibv_qp *qp = ibv_create_qp(net.pd, &init);

	assert_ok(qp ? 0 : errno);
	return qp;
}

static struct ibv_send_wr bind_request(struct runner *runner, uint32_t index)
{
	return (struct ibv_send_wr){
		.opcode = IBV_WR_BIND_MW,
		.bind_mw = { .mw = runner->windows[index],
			     .rkey = runner->keys[index],
			     .bind_info = { run.arena, (uintptr_t)bytes_at(0),
					    64, IBV_ACCESS_REMOTE_READ } },
	};
}

static void prepare_window(struct runner *runner, uint32_t index, bool at_peer)
{
	struct ibv_send_wr bind;
	struct ibv_wc wc;

	runner->windows[index] = ibv_alloc_mw(net.pd, IBV_MW_TYPE_2);
	assert_ok(!runner->windows[index]);
	runner->keys[index] = ibv_inc_rkey(runner->windows[index]->rkey);
	if (!at_peer)
		return;
	bind = bind_request(runner, index);
	bind.send_flags = IBV_SEND_SIGNALED;
	post(runner->real.far, &bind);
	while (!ibv_poll_cq(runner->real.far->send_cq, 1, &wc))
		sched_yield();
	assert_ok(wc.status);
}

static void prepare_request(struct runner *runner, uint32_t index)
{
	const struct lane *lane = runner->lane;
	const struct request *request = &lane->requests[index];
	struct ibv_sge sge = sge_of(
		(struct part){ request->remote, GRH_SIZE + request->length });
	struct ibv_recv_wr wr = { index, NULL, &sge, 1 }, *refused;

	if (request->opcode == IBV_WR_BIND_MW ||
	    request->opcode == IBV_WR_SEND_WITH_INV)
		prepare_window(runner, index,
			       request->opcode == IBV_WR_SEND_WITH_INV);
	if (index >= lane->good) {
		runner->all_sends++;
		return;
	}
	if (lane->sq_sig_all || request->flags & IBV_SEND_SIGNALED)
		runner->all_sends = ++runner->good_sends;
	if (takes_receive(request)) {
		assert_ok(ibv_post_recv(runner->real.far, &wr, &refused));
		runner->all_receives++;
	}
}

static void open_runner(struct runner *runner)
{
	const struct lane *lane = runner->lane;
	const struct dca_verbs_qp_attr attr = {
		.struct_size = sizeof(attr),
		.user_data = (uint64_t)(runner - run.runners),
		.depth = lane->depth,
		.signal_every = lane->signal_every,
	};

	runner->real.near =
		create_qp(lane, run.layered ? lane->real_depth : MOST_REQUESTS,
			  run.queues[0].real);
	runner->real.far =
		create_qp(lane, 4, run.queues[run.queue_count - 1].real);
	if (lane->type == IBV_QPT_UD)
		runner->ah = ready_datagrams(runner->real, QKEY);
	else
		connect_qps(runner->real);
	for (uint32_t i = 0; i < lane->count; i++)
		prepare_request(runner, i);
	if (run.layered)
		assert_ok(dca_verbs_qp_create(run.queues[0].wrapped,
					      runner->real.near, &attr,
					      &runner->wrapped));
}

static void close_runner(struct runner *runner)
{
	if (run.layered)
		assert_ok(dca_verbs_qp_destroy(runner->wrapped));
	for (uint32_t i = 0; i < runner->lane->count; i++) {
		if (runner->windows[i])
			assert_ok(ibv_dealloc_mw(runner->windows[i]));
	}
	destroy_pair(runner->real);
	if (runner->ah)
		assert_ok(ibv_destroy_ah(runner->ah));
}

static struct ibv_send_wr address_request(struct runner *runner, uint32_t index)
{
	const struct request *request = &runner->lane->requests[index];
	const uint64_t remote = (uintptr_t)bytes_at(request->remote);
	struct ibv_send_wr wr = { .opcode = request->opcode,
				  .imm_data = (uint32_t)request->operand };

	if (runner->ah) {
		wr.wr.ud.ah = runner->ah;
		wr.wr.ud.remote_qpn = runner->real.far->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
		return wr;
	}
	switch (request->opcode) {
	case IBV_WR_BIND_MW:
		return bind_request(runner, index);
	case IBV_WR_LOCAL_INV:
	case IBV_WR_SEND_WITH_INV:
		wr.invalidate_rkey = runner->keys[request->window];
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wr.wr.atomic.remote_addr = remote;
		wr.wr.atomic.compare_add = request->operand % 2;
		wr.wr.atomic.swap = request->operand;
		wr.wr.atomic.rkey = run.arena->rkey;
		break;
	default:
		wr.wr.rdma.remote_addr = remote;
		wr.wr.rdma.rkey = run.arena->rkey ^
				  (index == runner->lane->good);
	}
	return wr;
}

/* A reservation outlasts a refused post. False if there is none to be had yet. */
static bool fill_in_place(struct runner *runner, uint32_t index,
			  struct ibv_sge *sge)
{
	struct ibv_sge *reserved = &runner->reserved[index];

	if (!reserved->length) {
		int ret = dca_verbs_reserve(runner->wrapped, sge->length,
					    reserved);

		if (ret == -ENOSPC || ret == -EAGAIN)
			return false;
		assert_ok(ret || !reserved->addr || !sge->addr);
		memcpy((void *)(uintptr_t)reserved->addr,
		       (void *)(uintptr_t)sge->addr, sge->length);
	}
	*sge = *reserved;
	return true;
}

static size_t make_inline(struct ibv_send_wr *wr, size_t used)
{
	wr->send_flags |= IBV_SEND_INLINE;
	for (struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge;
	     sge++) {
		memcpy(scratch + used, (void *)(uintptr_t)sge->addr,
		       sge->length);
		sge->addr = (uintptr_t)(scratch + used);
		sge->lkey = 0;
		used += sge->length;
	}
	return used;
}

static void post_chain(struct runner *runner)
{
	struct ibv_send_wr chain[MOST_CHAIN], *refused = NULL;
	struct ibv_sge lists[MOST_CHAIN][MOST_PARTS] = { 0 };
	uint32_t count = 0;
	size_t used = 0;
	int ret;

	for (bool more = true; more; count++) {
		const uint32_t index = runner->posted + count;
		const struct request *request = &runner->lane->requests[index];
		struct ibv_send_wr *wr = &chain[count];

		*wr = address_request(runner, index);
		wr->wr_id = request->wr_id;
		wr->send_flags = request->flags;
		wr->sg_list = lists[count];
		wr->num_sge = request->part_count;
		wr->next = wr + 1;
		for (int i = 0; i < wr->num_sge; i++)
			wr->sg_list[i] = sge_of(request->parts[i]);
		if (run.layered && request->carriage == CARRY_INLINE)
			used = make_inline(wr, used);
		if (run.layered && request->carriage == CARRY_RESERVED &&
		    wr->num_sge && !fill_in_place(runner, index, wr->sg_list))
			break;
		more = !request->ends_chain;
	}
	runner->refused = !count;
	if (!count)
		return;
	chain[count - 1].next = NULL;

	ret = run.layered ?
		      dca_verbs_post_send(runner->wrapped, chain, &refused) :
		      ibv_post_send(runner->real.near, chain, &refused);
	if (run.layered && ret == -ENOSPC) {
		count = (uint32_t)(refused - chain);
		runner->refused = true;
		run.partial_posts += count > 0;
	} else {
		assert_ok(ret);
	}
	runner->posted += count;
	memset(scratch, 0xa5, used);
	explicit_bzero(lists, sizeof(lists));
	explicit_bzero(chain, sizeof(chain));
}

static void keep(struct record *record, struct ibv_wc wc)
{
	assert_ok(record->count == MOST_REQUESTS);
	record->completions[record->count++] = wc;
}

/* Keys and QP numbers differ from run to run, so they are checked here. */
static void note(struct ibv_wc wc)
{
	for (uint32_t i = 0; i < run.runner_count; i++) {
		struct runner *runner = &run.runners[i];

		if (wc.qp_num == runner->real.near->qp_num) {
			keep(runner->sends, wc);
			return;
		}
		if (wc.qp_num != runner->real.far->qp_num)
			continue;
		assert_ok(wc.status);
		if (wc.wc_flags & IBV_WC_WITH_INV)
			assert_ok(wc.invalidated_rkey - runner->keys[wc.wr_id]);
		if (runner->ah)
			memset(bytes_at(
				       runner->lane->requests[wc.wr_id].remote),
			       0, GRH_SIZE);
		keep(runner->receives, wc);
		return;
	}
	ck_abort_msg("a completion of unknown QP %u", wc.qp_num);
}

static void drain(const struct queue *queue)
{
	struct ibv_wc batch[BATCH];
	int count;

	do {
		count = run.layered ? dca_verbs_poll_cq(queue->wrapped, BATCH,
							batch) :
				      ibv_poll_cq(queue->real, BATCH, batch);
		assert_ok(count < 0 ? count : 0);
		for (int i = 0; i < count; i++)
			note(batch[i]);
	} while (count);
}

static void take_turns(void)
{
	struct dca_event event;

	while (dca_pool_dispatch(pool, 1, &event) > 0) {
		assert_ok(event.kind != DCA_EVENT_TURN);
		run.runners[event.user_data].refused = false;
	}
}

/* With a channel, a CQ is polled only when it has said so. */
static void await_news(void)
{
	struct pollfd fds[] = {
		{ .fd = dca_pool_fd(pool), .events = POLLIN },
		{ .fd = run.channel ? run.channel->fd : -1, .events = POLLIN },
	};
	struct ibv_cq *cq;
	void *queue;

	poll(fds, 2, run.channel ? PATIENCE_MS : 0);
	if (fds[0].revents)
		take_turns();
	if (fds[1].revents) {
		assert_ok(ibv_get_cq_event(run.channel, &cq, &queue));
		ibv_ack_cq_events(cq, 1);
		assert_ok(ibv_req_notify_cq(cq, 0));
		drain(queue);
	}
	for (uint32_t i = 0; !run.channel && i < run.queue_count; i++)
		drain(&run.queues[i]);
}

/* Says whether it has more to do. */
static bool advance(struct runner *runner)
{
	const struct lane *lane = runner->lane;

	while (runner->posted < lane->count && !runner->refused)
		post_chain(runner);
	if (lane->fault == FAULT_KILLED && !runner->killed &&
	    runner->sends->count >= runner->good_sends) {
		runner->killed = true;
		move_to_err(runner->real.near);
	}
	return runner->sends->count < runner->all_sends ||
	       runner->receives->count < runner->all_receives;
}

static void run_to_the_end(uint32_t seed)
{
	const uint64_t start = now_ns();

	for (;;) {
		const struct runner *busy = NULL;

		for (uint32_t i = 0; i < run.runner_count; i++) {
			if (advance(&run.runners[i]))
				busy = &run.runners[i];
		}
		if (!busy)
			break;
		if (now_ns() - start > PATIENCE_MS * NS_PER_MS)
			ck_abort_msg(
				"seed %u: %s lane %d is stuck: %u posted, %u of %u completed, %u of %u received",
				seed, run.layered ? "layered" : "plain",
				(int)(busy - run.runners), busy->posted,
				busy->sends->count, busy->all_sends,
				busy->receives->count, busy->all_receives);
		await_news();
	}
	/* Anything more is one too many, which the comparison will show. */
	for (uint32_t i = 0; i < run.queue_count; i++)
		drain(&run.queues[i]);
}

static void open_queue(struct queue *queue, uint32_t max_sends)
{
	const struct dca_verbs_cq_attr attr = { .struct_size = sizeof(attr),
						.max_sends = max_sends };

	queue->real =
		ibv_create_cq(net.pd->context, CQ_SIZE, queue, run.channel, 0);
	assert_ok(!queue->real);
	assert_ok(ibv_req_notify_cq(queue->real, 0));
	if (run.layered)
		assert_ok(dca_verbs_cq_create(pool, queue->real, &attr,
					      &queue->wrapped));
}

void run_program(const struct program *program, struct ibv_mr *arena,
		 bool layered, struct outcome *outcome)
{
	memset(outcome, 0, sizeof(*outcome));
	run = (struct run){ .arena = arena,
			    .layered = layered,
			    .queue_count = program->shares_cq ? 1 : 2,
			    .runner_count = program->lane_count };
	if (program->uses_channel)
		run.channel = ibv_create_comp_channel(net.pd->context);
	for (uint32_t i = 0; i < run.queue_count; i++)
		open_queue(&run.queues[i], program->max_sends);
	for (uint32_t i = 0; i < run.runner_count; i++) {
		run.runners[i].lane = &program->lanes[i];
		run.runners[i].sends = &outcome->sends[i];
		run.runners[i].receives = &outcome->receives[i];
		open_runner(&run.runners[i]);
	}

	run_to_the_end(program->seed);
	outcome->partial_posts = run.partial_posts;
	/* Before any QP is destroyed: the completions alone must free all. */
	assert_ok(pool_stats().attached_bytes || pool_stats().leases);

	for (uint32_t i = 0; i < run.runner_count; i++)
		close_runner(&run.runners[i]);
	for (uint32_t i = 0; i < run.queue_count; i++) {
		if (layered)
			assert_ok(dca_verbs_cq_destroy(run.queues[i].wrapped));
		assert_ok(ibv_destroy_cq(run.queues[i].real));
	}
	if (run.channel)
		assert_ok(ibv_destroy_comp_channel(run.channel));
}
