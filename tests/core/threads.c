// SPDX-License-Identifier: BSD-2-Clause
/* Chosen interleavings of threads, and the worker. */
#include <dirent.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "loop.h"
#include "plain_ops.h"

static atomic_bool gate_shut;
static atomic_uint registrations;

static int gated_reg(void *priv, struct dca_mem *mem)
{
	registrations++;
	await(!gate_shut);
	return plain_reg(priv, mem);
}

static void open_gated_backend(void)
{
	struct dca_backend_ops ops = plain_ops();

	gate_shut = false;
	registrations = 0;
	ops.reg_mem = gated_reg;
	expect_ok(dca_backend_create(&ops, NULL, &backend));
}

struct job {
	pthread_t thread;
	int (*call)(struct dca_qp *qp);
	struct dca_qp *qp;
	int ret;
	atomic_bool done;
};

static void *run_job(void *arg)
{
	struct job *job = arg;

	job->ret = job->call(job->qp);
	job->done = true;
	return NULL;
}

static void start(struct job *job, int (*call)(struct dca_qp *),
		  struct dca_qp *qp)
{
	*job = (struct job){ .call = call, .qp = qp };
	job->thread = start_thread(run_job, job);
}

static int finish(struct job *job)
{
	join_thread(job->thread);
	return job->ret;
}

static int claim_one(struct dca_qp *qp)
{
	return try_claim(qp, 1);
}

static int grow_one(struct dca_qp *qp)
{
	(void)qp;
	return dca_pool_grow(pool, 1);
}

static int lose_device(struct dca_qp *qp)
{
	(void)qp;
	return dca_backend_set_lost(backend);
}

TEST_ONCE(two_claims_with_room_for_one_mem_register_once)
{
	struct job first, second;

	open_gated_backend();
	open_pool(.unit_size = MIB, .max_size = MIB);
	new_qps(2);
	gate_shut = true;
	start(&first, claim_one, nth_qp(0));
	await(registrations);
	start(&second, claim_one, nth_qp(1));
	sleep_ns(20 * MS);
	expect(!second.done);

	gate_shut = false;
	expect_ok(finish(&first));
	expect_ok(finish(&second));
	expect_eq(registrations, 1);
}

TEST_ONCE(two_grows_with_room_for_one_mem_register_once)
{
	struct job first, second;

	open_gated_backend();
	open_ring_pool(1);
	gate_shut = true;
	start(&first, grow_one, NULL);
	await(registrations);
	start(&second, grow_one, NULL);
	sleep_ns(20 * MS);

	gate_shut = false;
	expect_ok(finish(&first));
	expect_eq(finish(&second), -EAGAIN);
	expect_eq(registrations, 1);
}

/* One is cancelled in the backend's op, and the other as it waits for that. */
TEST_ONCE(a_cancelled_thread_ends_its_claim_first)
{
	struct job first, second;

	open_gated_backend();
	open_4mib_pool();
	new_qps(2);
	gate_shut = true;
	start(&first, claim_one, nth_qp(0));
	await(registrations);
	start(&second, claim_one, nth_qp(1));
	expect_ok(pthread_cancel(first.thread));
	expect_ok(pthread_cancel(second.thread));
	sleep_ns(20 * MS);

	gate_shut = false;
	expect_ok(finish(&first));
	expect_ok(finish(&second));
	expect(first.done && second.done);
	expect_eq(stats().attached_qps, 2);
}

TEST_ONCE(claims_go_on_during_a_slow_registration)
{
	struct job grower;

	open_gated_backend();
	open_4mib_pool();
	new_qps(2);
	new_qp(.flags = DCA_QP_SPARSE);
	claim(nth_qp(0), 1);
	gate_shut = true;
	start(&grower, claim_one, new_qp(.send = { 1, MIB }));
	await(registrations == 2);

	/* The registration cannot end until all of this has. */
	for (uint32_t seq = 0; seq < 1000; seq++) {
		claim_each(0, 3);
		expect_ok(dca_qp_complete(nth_qp(0), SEND, seq));
		drain_each(1, 3);
	}
	expect_eq(stats().mems, 1);
	sleep_ns(50 * MS);
	gate_shut = false;
	expect_ok(finish(&grower));
	expect_ge(stats().slowest_reg_ns, 50 * MS);
}

TEST_ONCE(reporting_loss_waits_for_a_running_op)
{
	struct job grower, reporter;

	open_gated_backend();
	open_4mib_pool();
	gate_shut = true;
	start(&grower, claim_one, new_qp());
	await(registrations);
	start(&reporter, lose_device, NULL);
	await(stats().device_lost);
	sleep_ns(20 * MS);
	expect(!reporter.done);

	gate_shut = false;
	expect_ok(finish(&reporter));
	expect_eq(finish(&grower), -ENODEV);
}

static int event_fd;

static void write_event(void *context)
{
	(void)context;
	expect_ok(eventfd_write(event_fd, 1));
}

/* Returns the QPs' numbers as decimal digits, in the order served. */
static int serve_three_turns(struct dca_qp *qp)
{
	int order = 0;

	while (order < 100) {
		eventfd_t events;

		expect_ok(eventfd_read(event_fd, &events));
		while ((qp = next_ready())) {
			claim(qp, 1);
			await(!gate_shut);
			order = order * 10 + (int)dca_qp_user_data(qp) + 1;
			drain(qp);
		}
	}
	return order;
}

TEST_ONCE(a_completion_wakes_the_waiters_thread)
{
	struct job loop;

	event_fd = eventfd(0, 0);
	open_ring_pool(1, .wake = write_event);
	new_qps(3);
	claim(nth_qp(0), 1);
	refuse_and_wait(nth_qp(1));
	refuse_and_wait(nth_qp(2));
	gate_shut = true;
	start(&loop, serve_three_turns, NULL);

	drain(nth_qp(0));
	refuse_and_wait(nth_qp(0));
	gate_shut = false;
	expect_eq(finish(&loop), 231);
	close_pool();
	close(event_fd);
}

static int count_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	int count = 0;

	ck_assert_ptr_nonnull(tasks);
	while (readdir(tasks))
		count++;
	closedir(tasks);
	return count;
}

TEST_ONCE(no_thread_starts_unless_asked_for)
{
	int before = count_threads();

	open_4mib_pool(.flags = DCA_POOL_DEFERRED_GROWTH, .headroom_size = MIB);
	maintain(0);
	claim(new_qp(), 1);
	expect_le(count_threads(), before);
}

TEST_ONCE(the_worker_releases_idle_memory_each_time)
{
	open_4mib_pool(.flags = DCA_POOL_WORKER, .idle_ns = MS);
	new_qp();
	for (int round = 0; round < 3; round++) {
		claim(nth_qp(0), 1);
		drain(nth_qp(0));
		await(!device().pinned_bytes);
		sleep_ns(5 * MS);
	}
	expect_ok(dca_pool_grow(pool, MIB));
	await(!device().pinned_bytes);
	expect_eq(device().calls[DCA_MOCK_OP_DEREG], 4);
}

TEST_ONCE(the_worker_grows_for_a_waiter)
{
	struct dca_qp *qp;

	open_4mib_pool(.flags = DCA_POOL_WORKER | DCA_POOL_DEFERRED_GROWTH,
		       .idle_ns = 3600 * SECOND);
	qp = new_qp();
	refuse_and_wait(qp);
	await(next_ready() == qp);
	claim(qp, 1);
}

TEST_ONCE(the_worker_outlives_a_refused_destroy)
{
	open_4mib_pool(.flags = DCA_POOL_WORKER, .idle_ns = MS);
	claim(new_qp(), 1);
	expect_eq(dca_pool_destroy(pool), -EBUSY);
	fail_all(DCA_MOCK_OP_DEREG, -EIO);
	destroy_qp(nth_qp(0));
	expect_eq(dca_pool_destroy(pool), -EIO);
	stop_failing(DCA_MOCK_OP_DEREG);
	await(!device().pinned_bytes);
	expect_eq(device().mems, 0);
}

static _Thread_local bool is_registering;
static atomic_int own_lines, stray_lines;

static void note_thread(void *context, enum dca_log_level level,
			const char *message)
{
	(void)context;
	(void)level;
	(void)message;
	own_lines += is_registering;
	stray_lines += !is_registering;
}

static void *query_once(void *arg)
{
	stats();
	return arg;
}

static int log_and_let_another_query(void *priv, struct dca_mem *mem)
{
	(void)priv;
	dca_mem_log(mem, DCA_LOG_WARNING, "from reg_mem");
	join_thread(start_thread(query_once, NULL));
	return 0;
}

TEST_ONCE(the_log_hook_runs_on_the_thread_whose_op_logged)
{
	struct dca_backend_ops ops = plain_ops();

	ops.reg_mem = log_and_let_another_query;
	expect_ok(dca_backend_create(&ops, NULL, &backend));
	open_pool(.log = note_thread);
	is_registering = true;
	expect_ok(dca_pool_grow(pool, 1));
	expect(own_lines);
	expect_eq(stray_lines, 0);
}

static void *get_one_lease(void *lease)
{
	expect_ok(dca_lease_get(pool, DCA_PAGE_SIZE, lease));
	return NULL;
}

/* An id ends in the index of its record, and two records fill a cache line. */
TEST_ONCE(the_leases_of_two_threads_have_their_records_apart)
{
	struct dca_lease mine, theirs;

	open_gated_backend();
	open_pool(.unit_size = 0);
	get_one_lease(&mine);
	join_thread(start_thread(get_one_lease, &theirs));
	expect((uint16_t)mine.id / 2 != (uint16_t)theirs.id / 2);
	put_lease(mine);
	put_lease(theirs);
}

static _Atomic uint64_t latest_token;
static atomic_uint shapers;

/* Each QP is the only one of its shape, so all that it shared goes with it. */
static void *make_qps_of_new_shapes(void *arg)
{
	for (uint32_t i = 0; i < 3000; i++) {
		struct dca_qp_attr attr = SIZED(dca_qp_attr,
						.send = { 4, 1 + i % 1000 },
						.user_data = 7);
		struct dca_slot slot;
		struct dca_qp *qp;

		expect_ok(dca_qp_create(pool, &attr, &qp));
		expect_ok(dca_qp_claim(qp, SEND, 1, &slot));
		latest_token = dca_qp_token(qp, SEND, slot.seq);
		expect_ok(dca_qp_destroy(qp));
		if (i % 16 == 0)
			expect_ok(dca_pool_maintain(pool, 0, NULL));
	}
	shapers--;
	return arg;
}

TEST_ONCE(tokens_may_race_with_the_last_qp_of_a_shape)
{
	pthread_t threads[2];

	open_pool(.min_size = MIB);
	latest_token = 0;
	shapers = COUNT(threads);
	for (int i = 0; i < COUNT(threads); i++)
		threads[i] = start_thread(make_qps_of_new_shapes, NULL);
	while (shapers) {
		uint64_t tokens[2] = { latest_token, latest_token },
			 user_data = 7;

		dca_pool_complete(pool, latest_token, &user_data);
		expect_eq(user_data, 7);
		dca_pool_complete_many(pool, COUNT(tokens), tokens, NULL, NULL);
	}
	for (int i = 0; i < COUNT(threads); i++)
		join_thread(threads[i]);
	expect_eq(stats().attached_bytes, 0);
}
