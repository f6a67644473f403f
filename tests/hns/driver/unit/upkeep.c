// SPDX-License-Identifier: BSD-2-Clause
/* The context's thread beside posts: idle QPs, a full pool, a lost device. */
#include <pthread.h>
#include <unistd.h>

#include "bench.h"

#define MOST_NAPS 60000

static const struct ibv_qp_cap cap = { .max_send_wr = 64, .max_send_sge = 3 };

static void wait_a_little(unsigned int *naps)
{
	require(++*naps < MOST_NAPS);
	usleep(1000);
}

static void post_gather(struct ibv_qp *qp)
{
	static const uint8_t byte;
	struct ibv_sge sge = { (uintptr_t)&byte, 1, 0 };
	struct ibv_sge sges[] = { sge, sge, sge };

	require_ok(post(qp, &(struct ibv_send_wr){ .sg_list = sges,
						   .num_sge = 3,
						   .opcode = IBV_WR_SEND }));
}

/* The model faults if a WQE or an offset of ATTACH is not where it should be. */
static void execute(const struct ibv_qp *qp, uint32_t head)
{
	struct standin_cqe unused;

	require_ok(hns_model_doorbell(kernel.model, qp->handle, head));
	require_eq(hns_model_poll(kernel.model, &unused), -EAGAIN);
}

static void check_tails(void)
{
	struct ibv_qp *done, *unfinished, *full;
	unsigned int naps = 0;

	prepare();
	bench.attr.settings.idle_ns = MS;
	open_bench();
	done = connected(create_qp(cap, NULL));
	unfinished = connected(create_qp(cap, NULL));
	full = connected(create_qp(cap, NULL));
	for (int i = 0; i < 64; i++)
		post_gather(full);
	post_gather(unfinished);
	for (int i = 0; i < 37; i++)
		post_gather(done);
	execute(done, 37);
	while (buffer_at(done, 0) || summary().tails_ended < 2 ||
	       !summary().qps_left_full) {
		hns_model_age(kernel.model);
		wait_a_little(&naps);
	}
	execute(unfinished, 1);
	execute(full, 64);
	post_gather(done);
	execute(done, 38);

	complete(bench.cq, (struct cqe){ full, .index = 63 });
	polled(bench.cq);
	while (summary().qps_left_full)
		wait_a_little(&naps);
	require_ok(dca__rc_destroy_qp(done));
	require_ok(dca__rc_destroy_qp(unfinished));
	require_ok(dca__rc_destroy_qp(full));
	require_eq(summary().peak_static_bytes, 3 * 2 * PAGE);
	finish();
}

static void *post_and_wait(void *qp)
{
	require_ok(post_send(qp, 0));
	return NULL;
}

/* One QP's rings take the whole pool, until it is stopped. */
static void check_full_pool(uint64_t wait_ns)
{
	const uint64_t size = (uint64_t)sysconf(_SC_PAGESIZE);
	const struct ibv_qp_cap whole = { .max_send_wr = (uint32_t)size / 64 };
	struct ibv_qp *holder, *waiter;
	unsigned int naps = 0;
	pthread_t thread;

	prepare();
	bench.attr.settings.max_size = size;
	bench.attr.settings.wait_ns = wait_ns;
	open_bench();
	holder = connected(create_qp(whole, NULL));
	waiter = connected(create_qp(whole, NULL));
	require_ok(post_send(holder, 0));
	if (wait_ns < SECOND) {
		require_eq(post_send(waiter, 0), ENOMEM);
		require(was_logged("no pages in time"));
	} else {
		require_ok(
			pthread_create(&thread, NULL, post_and_wait, waiter));
		while (!summary().posts_delayed)
			wait_a_little(&naps);
		require_ok(move_to(holder, IBV_QPS_ERR));
		require_ok(pthread_join(thread, NULL));
	}
	require_eq(summary().posts_timed_out, wait_ns < SECOND);
	require_eq(little_word(kernel.sq_record), wait_ns >= SECOND);
	require_ok(dca__rc_destroy_qp(holder));
	require_ok(dca__rc_destroy_qp(waiter));
	finish();
}

static void post_beside_ageing(void *qp, enum hns_model_point point,
			       struct wire_call *call)
{
	(void)call;
	if (point == HNS_MODEL_AGEING)
		require_eq(post_send(qp, 0), ENOMEM);
}

/* While the kernel holds a QP's lock bit, a post waits, but not for ever. */
static void check_ageing(void)
{
	unsigned int naps = 0;
	struct ibv_qp *qp;

	prepare();
	bench.attr.settings.idle_ns = MS;
	bench.attr.settings.wait_ns = MS;
	open_bench();
	qp = connected(create_qp(cap, NULL));
	post_gather(qp);
	execute(qp, 1);
	hns_model_set_hook(kernel.model, post_beside_ageing, qp);
	while (buffer_at(qp, 0)) {
		hns_model_age(kernel.model);
		wait_a_little(&naps);
	}
	require_eq(summary().posts_timed_out, 1);
	post_gather(qp);
	execute(qp, 2);
	require_ok(dca__rc_destroy_qp(qp));
	finish();
}

/* A kernel that fails a QP and does free its pages clears the QP's bit. */
static void check_dropped_pages(void)
{
	struct ibv_qp *qp;

	prepare();
	open_bench();
	qp = connected(create_qp(cap, NULL));
	require_ok(post_send(qp, 0));
	hns_model_fail(kernel.model, STANDIN_ATTACH, -EIO, 1);
	take_doorbell();
	require_ok(hns_model_modify_qp(kernel.model, qp->handle, STANDIN_ERR,
				       NULL));
	require_ok(post_send(qp, 0));
	require(!take_doorbell() && qp->state == IBV_QPS_ERR);

	/* Firmware that fails once fails one post. */
	require_ok(move_to(qp, IBV_QPS_RESET));
	require_eq(post_send(connected(qp), 0), EIO);
	require_ok(post_send(qp, 0));
	require_ok(dca__rc_destroy_qp(qp));
	finish();
}

enum loss {
	RESET_OF_5_10,
	RESET_OF_6_6,
	REMOVAL
};

static void check_loss(enum loss loss)
{
	unsigned int naps = 0;
	struct ibv_qp *qp;
	struct ibv_wc wc;

	prepare();
	kernel.reset_page[1] = loss == RESET_OF_6_6;
	open_bench();
	qp = connected(
		create_qp((struct ibv_qp_cap){ .max_recv_wr = 1 }, NULL));
	require_ok(post_send(qp, 7));
	complete(bench.cq, (struct cqe){ .qp = qp });
	if (loss == REMOVAL) {
		__atomic_store_n(&kernel.is_gone, true, __ATOMIC_RELAXED);
		while (!was_logged("reset or removed"))
			wait_a_little(&naps);
	} else {
		__atomic_fetch_xor(&kernel.reset_page[loss], 1,
				   __ATOMIC_RELAXED);
	}
	take_doorbell();
	require_eq(post_send(qp, 0), EIO);
	require_eq(post_recv(qp, 0), EIO);
	require_eq(ibv_req_notify_cq(bench.cq, 0), EIO);
	require_eq(polled(bench.cq).wr_id, 7);
	require_eq(ibv_poll_cq(bench.cq, 1, &wc), -EIO);
	require_eq(take_doorbell(), 0);
	require_ok(dca__rc_destroy_qp(qp));
	finish();
}

static bool is_racing;

static void *post_many(void *qp)
{
	for (unsigned int i = 0; __atomic_load_n(&is_racing, __ATOMIC_RELAXED);
	     i++) {
		const int error = i % 2 ? post_send(qp, 0) : post_recv(qp, 0);

		require(!error || error == EINVAL || error == ENOMEM);
		if (i % 16 == 0)
			usleep(10);
	}
	return NULL;
}

/* For the sanitizers: posts race with each other, polls, flushes and resets. */
static void check_races(uint32_t receives)
{
	pthread_t threads[2];
	struct ibv_qp *qp;
	struct ibv_wc wc;

	prepare();
	bench.attr.settings.idle_ns = MS;
	bench.attr.settings.wait_ns = 100 * SECOND;
	open_bench();
	qp = create_qp((struct ibv_qp_cap){ .max_recv_wr = receives }, NULL);
	is_racing = true;
	for (size_t i = 0; i < LENGTH(threads); i++)
		require_ok(pthread_create(&threads[i], NULL, post_many, qp));
	for (int round = 0; round < 100; round++) {
		connected(qp);
		require_eq(ibv_poll_cq(bench.cq, 1, &wc), 0);
		usleep(100);
		require_ok(move_to(qp, IBV_QPS_ERR));
		require_ok(move_to(qp, IBV_QPS_RESET));
	}
	__atomic_store_n(&is_racing, false, __ATOMIC_RELAXED);
	for (size_t i = 0; i < LENGTH(threads); i++)
		require_ok(pthread_join(threads[i], NULL));
	require_ok(dca__rc_destroy_qp(qp));
	finish();
}

static void *poll_many(void *cq)
{
	struct ibv_wc wc;

	while (__atomic_load_n(&is_racing, __ATOMIC_RELAXED)) {
		if (ibv_poll_cq(cq, 1, &wc))
			require_eq(wc.wr_id, wc.qp_num);
		else
			usleep(10);
	}
	return NULL;
}

/* QPs are reset and destroyed while another thread polls, and so fails them. */
static void check_polls_beside_destroys(void)
{
	pthread_t thread;

	prepare();
	bench.attr.settings.idle_ns = MS;
	open_bench();
	is_racing = true;
	require_ok(pthread_create(&thread, NULL, poll_many, bench.cq));
	for (unsigned int round = 0; round < 300; round++) {
		struct ibv_qp *qp = connected(create_qp(cap, NULL));

		for (uint32_t i = 0; i < 8; i++)
			require_ok(post_send(qp, qp->qp_num));
		for (uint32_t i = 0; i < 8; i++)
			complete(bench.cq,
				 (struct cqe){ qp, .status = i < 6 ? 0 : 0x15,
					       .index = i });
		if (round % 3)
			usleep(round);
		if (round % 2)
			require_ok(move_to(qp, IBV_QPS_RESET));
		require_ok(dca__rc_destroy_qp(qp));
	}
	__atomic_store_n(&is_racing, false, __ATOMIC_RELAXED);
	require_ok(pthread_join(thread, NULL));
	require(!was_logged("no known queue"));
	finish();
}

void test_upkeep(void)
{
	check_tails();
	check_full_pool(MS);
	check_full_pool(100 * SECOND);
	check_ageing();
	check_dropped_pages();
	for (enum loss loss = RESET_OF_5_10; loss <= REMOVAL; loss++)
		check_loss(loss);
	check_races(0);
	check_races(1);
	check_polls_beside_destroys();
}
