// SPDX-License-Identifier: BSD-2-Clause
/* Opens and closes what a random program runs on. */
#include "running.h"

#define FAR_CQ_SIZE (MOST_LANES * (MOST_REQUESTS + USUAL_REQUESTS + 1))
#define IDLE_NS (4 * NS_PER_MS)
#define CAPPED_UNIT (128 * KIB)
/* In the encoding of ibv_qp_attr::timeout: 1 ms, and over a minute. */
#define SHORT_TIMEOUT 8
#define LONG_TIMEOUT 24

/* The rule lets libdca refuse a CQ that it can neither enlarge nor keep within. */
static bool is_accepted(int ret, const char *what)
{
	insist(!ret || (run.program->cq_sizes[0] != ROOMY_CQ &&
			!device.resizes_cqs && *warnings),
	       "%s gave %d", what, ret);
	return !ret;
}

static struct ibv_cq *open_cq(uint32_t size, struct queue *queue)
{
	struct ibv_cq *cq = ibv_create_cq(device.pd->context, (int)size, queue,
					  run.channel, 0);

	ck_assert_ptr_nonnull(cq);
	if (run.channel)
		expect_ok(ibv_req_notify_cq(cq, 0));
	return cq;
}

static bool open_queue(uint32_t index)
{
	struct queue *queue = &run.queues[index];
	const struct dca_verbs_cq_attr attr = {
		.struct_size = sizeof(attr),
		.max_sends = run.program->max_sends,
	};

	queue->real = open_cq(run.program->cq_sizes[index], queue);
	return !run.through_libdca ||
	       is_accepted(dca_verbs_cq_create(pool, queue->real, &attr,
					       &queue->wrapped),
			   "wrapping a CQ");
}

static uint32_t receive_flags(void)
{
	return has_hazard(run.program, FIT) ? DCA_VERBS_RECEIVE_FIT : 0;
}

static uint32_t most_receives(void)
{
	return run.program->leaves_receives_default ? 0 : run.program->receives;
}

static void open_srq(void)
{
	const struct program *program = run.program;
	struct ibv_srq_init_attr init = { .attr = { program->receives, 1, 0 } };
	const struct dca_verbs_srq_attr attr = {
		.struct_size = sizeof(attr),
		.buffer_size = program->buffer_size,
		.min_posted = program->receives_at_rest,
		.max_posted = most_receives(),
		.flags = receive_flags(),
	};

	if (run.through_libdca) {
		const int ret = dca_verbs_srq_create(pool, &attr, &run.srq);

		insist(!ret, "creating the SRQ gave %d", ret);
		run.real_srq = dca_verbs_srq_handle(run.srq);
		return;
	}
	run.real_srq = ibv_create_srq(device.pd, &init);
	ck_assert_ptr_nonnull(run.real_srq);
	post_buffers(NULL, 0);
}

static bool wrap(struct runner *runner, const struct ibv_qp_init_attr *created)
{
	const struct lane *lane = runner->lane;
	struct dca_verbs_qp_attr attr = {
		.struct_size = sizeof(attr),
		.user_data = runner->index,
		.depth = lane->depth,
		.signal_every = lane->signal_every,
		.created = lane->passes_created ? created : NULL,
	};

	if (run.program->receiving == RECEIVE_PRIVATE) {
		attr.receive_size = run.program->buffer_size;
		attr.min_receives = run.program->receives_at_rest;
		/* A device that cannot be queried leaves no default to take. */
		attr.max_receives = attr.created ? most_receives() :
						   run.program->receives;
		attr.receive_flags = receive_flags();
	}
	return is_accepted(
		dca_verbs_qp_create(run.queues[lane->send_cq].wrapped,
				    runner->near.real, &attr,
				    &runner->near.wrapped),
		"wrapping a QP");
}

static void connect_ends(const struct runner *runner)
{
	struct timers near = device.timers, far = device.timers;

	if (runner->lane->fate == PEER_DIES)
		near.timeout = SHORT_TIMEOUT;
	else if (runner->lane->fate == ABANDONED)
		near.timeout = LONG_TIMEOUT;
	far.rnr_retry = runner->lane->peers_rnr_retry;
	device_connect(runner->near.real, near, runner->far, far);
}

static bool open_runner(struct runner *runner)
{
	const struct lane *lane = runner->lane;
	struct ibv_qp_init_attr near = {
		.send_cq = run.queues[lane->send_cq].real,
		.recv_cq = run.queues[lane->receive_cq].real,
		.srq = run.real_srq,
		.cap = { .max_send_wr = run.through_libdca ? lane->real_depth :
							     run.program->depth,
			 .max_recv_wr = run.real_srq ? 0 :
						       run.program->receives,
			 .max_send_sge = MOST_PARTS,
			 .max_recv_sge = !run.real_srq,
			 .max_inline_data = lane->inline_size },
		.qp_type = lane->type,
		.sq_sig_all = lane->sq_sig_all,
	};
	struct ibv_qp_init_attr far = {
		.send_cq = run.far_queue.real,
		.recv_cq = run.far_queue.real,
		.cap = { USUAL_REQUESTS + 1, run.program->depth, 2, 1, 0 },
		.qp_type = lane->type,
	};

	runner->near.real = device_create_qp(&near);
	runner->far = device_create_qp(&far);
	runner->near_number = runner->near.real->qp_num;
	runner->far_number = runner->far->qp_num;
	connect_ends(runner);
	prepare_windows(runner);
	await_requests(runner, lane->good);
	if (!run.real_srq && !receives_in_leases())
		post_buffers(runner->near.real, runner->index);
	return !run.through_libdca || wrap(runner, &near);
}

static void open_pool(void)
{
	const struct program *program = run.program;

	if (program->memory_room)
		device_limit_memory(program->memory_room);
	expect_ok(dca_verbs_backend_create(device.pd, NULL, &backend));
	pool = new_pool((struct dca_pool_attr){
		.flags = program->pool_flags,
		.unit_size = program->cap ? CAPPED_UNIT : 0,
		.max_size = (program->cap + CAPPED_UNIT - 1) / CAPPED_UNIT *
			    CAPPED_UNIT,
		.idle_ns = program->rests ? IDLE_NS : 0,
	});
}

bool open_run(void)
{
	const struct program *program = run.program;

	if (run.through_libdca)
		open_pool();
	if (program->uses_channel) {
		run.channel = ibv_create_comp_channel(device.pd->context);
		ck_assert_ptr_nonnull(run.channel);
	}
	if (!device.is_iwarp)
		run.address = create_own_address(device.pd);
	run.far_queue.real = open_cq(FAR_CQ_SIZE, &run.far_queue);
	for (uint32_t i = 0; i < program->cq_count; i++) {
		if (!open_queue(i))
			return false;
	}
	if (program->receiving == RECEIVE_SHARED)
		open_srq();
	for_each_runner(runner) {
		runner->index = (uint32_t)(runner - run.runners);
		runner->lane = &program->lanes[runner->index];
		runner->records = run.outcome->records[runner->index];
		if (!open_runner(runner))
			return false;
	}
	return true;
}

static void close_windows(struct runner *runner)
{
	for (uint32_t i = 0; i < MOST_REQUESTS; i++) {
		if (runner->windows[i])
			expect_ok(ibv_dealloc_mw(runner->windows[i]));
		runner->windows[i] = NULL;
	}
}

static int destroy_qp(void *qp)
{
	return dca_verbs_qp_destroy(qp);
}

void close_near_end(struct runner *runner)
{
	if (runner->near.wrapped)
		expect_ok(call_library(destroy_qp, runner->near.wrapped));
	close_windows(runner);
	expect_ok(ibv_destroy_qp(runner->near.real));
	runner->near = (struct end){ 0 };
	run.steps++;
}

void close_far_end(struct runner *runner)
{
	close_windows(runner);
	expect_ok(ibv_destroy_qp(runner->far));
	runner->far = NULL;
	run.steps++;
}

static int destroy_srq(void *srq)
{
	return dca_verbs_srq_destroy(srq);
}

static int destroy_pool(void *unused)
{
	(void)unused;
	return dca_pool_destroy(pool);
}

static void close_pool(void)
{
	const struct dca_pool_stats left = pool_stats();

	insist(!left.leases && !left.attached_bytes && !left.leased_bytes,
	       "%d leases and %d bytes are left in the pool", (int)left.leases,
	       (int)(left.attached_bytes + left.leased_bytes));
	expect_ok(call_library(destroy_pool, NULL));
	pool = NULL;
	close_all();
	device_limit_memory(UINT64_MAX);
}

void close_run(void)
{
	for_each_runner(runner) {
		if (runner->near.real)
			close_near_end(runner);
		if (runner->far)
			close_far_end(runner);
	}
	if (run.srq)
		expect_ok(call_library(destroy_srq, run.srq));
	else if (run.real_srq)
		expect_ok(ibv_destroy_srq(run.real_srq));
	for_each_runner(runner)
		read_held_leases(runner);
	for (uint32_t i = 0; i < run.program->cq_count; i++)
		queue_close(run.queues[i]);
	queue_close(run.far_queue);
	if (run.address)
		expect_ok(ibv_destroy_ah(run.address));
	if (run.channel)
		expect_ok(ibv_destroy_comp_channel(run.channel));
	if (run.through_libdca)
		close_pool();
}
