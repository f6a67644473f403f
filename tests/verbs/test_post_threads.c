// SPDX-License-Identifier: BSD-2-Clause
/* Posts that block, and posts, polls, upkeep and destroys on several threads. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "posting.h"

#define THREADED_POSTS 2000

static void *post_many(void *link)
{
	for (uint64_t i = 0; i < THREADED_POSTS; i++)
		assert_ok(post_bytes(*(struct link *)link, i, 5000, SIGNALED));
	return NULL;
}

START_TEST(posters_block_beside_a_poller)
{
	uint64_t next[2] = { 0 };
	pthread_t posters[2];
	struct link links[2];

	open_cq((struct dca_pool_attr){ .max_size = 128 * KIB,
					.flags = _i ? DCA_POOL_WORKER : 0 },
		12, 0);
	for (int i = 0; i < 2; i++) {
		links[i] = open_link((struct dca_verbs_qp_attr){
			.depth = 16, .timeout_ns = UINT64_MAX });
		assert_ok(pthread_create(&posters[i], NULL, post_many,
					 &links[i]));
	}
	while (next[0] < THREADED_POSTS || next[1] < THREADED_POSTS) {
		struct ibv_wc wc;

		nic_run_all(links[0].real);
		nic_run_all(links[1].real);
		if (dca_verbs_poll_cq(cq, 1, &wc))
			require(wc.wr_id ==
				next[wc.qp_num == links[1].real->qp_num]++);
		else
			sched_yield();
	}
	for (int i = 0; i < 2; i++) {
		assert_ok(pthread_join(posters[i], NULL));
		close_link(links[i]);
	}
}
END_TEST

static void *post_in_vain(void *link)
{
	require(post_bytes(*(struct link *)link, 0, 60 * KIB, 0) == -EPIPE);
	return NULL;
}

START_TEST(a_blocked_post_ends_with_its_time_or_its_qp)
{
	struct link hog, patient;
	pthread_t poster;

	open_short();
	hog = open_link((struct dca_verbs_qp_attr){ .depth = 1,
						    .timeout_ns = NS_PER_MS });
	patient = open_link(
		(struct dca_verbs_qp_attr){ .timeout_ns = UINT64_MAX });
	assert_ok(post_bytes(hog, 0, 60 * KIB, 0));
	ck_assert_int_eq(post_bytes(hog, 0, 8, 0), -ENOSPC);
	assert_ok(pthread_create(&poster, NULL, post_in_vain, &patient));
	while (!pool_stats().waiting_qps)
		sched_yield();
	close_link(patient);
	assert_ok(pthread_join(poster, NULL));
	close_link(hog);
}
END_TEST

static atomic_uint poster_polls;

static void *post_until_lost(void *link)
{
	nic_polls = &poster_polls;
	require(post_own(*(struct link *)link, 0, IBV_WR_SEND) == -ENODEV);
	return NULL;
}

START_TEST(a_blocked_post_ends_with_its_device)
{
	pthread_t poster;
	struct link link;

	open_cq((struct dca_pool_attr){ .flags = _i ? DCA_POOL_WORKER : 0 }, 64,
		0);
	link = open_link(
		(struct dca_verbs_qp_attr){ .timeout_ns = UINT64_MAX });
	fill_real_queue(link);
	poster_polls = 0;
	assert_ok(pthread_create(&poster, NULL, post_until_lost, &link));
	/* A blocked post polls between its naps. */
	while (poster_polls < 4)
		sched_yield();
	assert_ok(dca_backend_set_lost(backend));
	assert_ok(pthread_join(poster, NULL));
	close_link(link);
}
END_TEST

START_TEST(a_cancelled_poster_does_not_keep_its_qp)
{
	struct dca_lease all;
	pthread_t poster;
	struct link link;

	open_short();
	link = open_link(
		(struct dca_verbs_qp_attr){ .timeout_ns = UINT64_MAX });
	all = get_lease(SHORT_CAP);
	assert_ok(pthread_create(&poster, NULL, post_in_vain, &link));
	while (!pool_stats().waiting_qps)
		sched_yield();
	assert_ok(pthread_cancel(poster));
	nanosleep(&(struct timespec){ .tv_nsec = 5 * NS_PER_MS }, NULL);
	close_link(link);
	assert_ok(pthread_join(poster, NULL));
	assert_ok(dca_lease_put(pool, all.id));
}
END_TEST

static void *destroy_while_cancelled(void *link)
{
	pthread_cancel(pthread_self());
	require(!dca_verbs_qp_destroy(((struct link *)link)->qp));
	return NULL;
}

START_TEST(a_cancelled_thread_finishes_destroying_its_qp)
{
	pthread_t destroyer;
	struct link link;

	open_plain();
	set_nic_flag(DCA_NIC_DROPS_FLUSHES, true);
	link = open_deep(0);
	assert_ok(post_bytes(link, 1, 8, SIGNALED));
	assert_ok(pthread_create(&destroyer, NULL, destroy_while_cancelled,
				 &link));
	assert_ok(pthread_join(destroyer, NULL));
	ck_assert_uint_eq(cq_stats().qps, 0);
	assert_ok(ibv_destroy_qp(link.real));
}
END_TEST

#define OWNERS 3
#define LIVES 40
#define POSTS_IN_A_LIFE 60

/* Each owner's QP; a wr_id is its owner, its life and its request. */
static struct owner {
	pthread_t thread;
	uint64_t next_id; /* the poller's: no completion may have a lower one */
	/* Those below this have been destroyed. */
	atomic_uint_fast64_t live_from;
} owners[OWNERS];

static atomic_bool all_done;

static uint64_t id_of(const struct owner *owner, uint64_t life,
		      uint64_t request)
{
	return (life * POSTS_IN_A_LIFE + request) * OWNERS +
	       (uint64_t)(owner - owners);
}

static void check_bytes(struct ibv_qp *qp, const struct ibv_send_wr *wr,
			const uint8_t *bytes, uint32_t length)
{
	(void)qp;
	require(bytes[0] == (uint8_t)wr->imm_data &&
		bytes[length - 1] == bytes[0]);
}

static int post_checked(struct link link, uint64_t id)
{
	uint8_t text[6000];
	struct ibv_sge entry = { (uintptr_t)text,
				 (uint32_t)(1 + id * 997 % sizeof(text)), 0 };
	struct ibv_send_wr wr = { .wr_id = id,
				  .sg_list = &entry,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = id % 5 ? 0 : SIGNALED,
				  .imm_data = (uint32_t)id };
	int ret = id % 7 ? 0 : dca_verbs_reserve(link.qp, entry.length, &entry);

	if (ret)
		return ret;
	if (id % 7)
		wr.send_flags |= IBV_SEND_INLINE;
	memset((void *)(uintptr_t)entry.addr, (uint8_t)id, entry.length);
	return dca_verbs_post_send(link.qp, &wr, NULL);
}

static void *live_many_lives(void *context)
{
	struct owner *owner = context;

	for (uint64_t life = 0; life < LIVES; life++) {
		struct link link = open_link((struct dca_verbs_qp_attr){
			.depth = 12,
			.signal_every = life % 2 * 8,
			.flags = DCA_VERBS_QP_PEER_TAKES_WRITES,
		});

		for (uint64_t i = 0; i < POSTS_IN_A_LIFE; i++) {
			int ret = post_checked(link, id_of(owner, life, i));

			require(!ret || ret == -EAGAIN || ret == -ENOSPC);
			if (ret || i % 3 == 0)
				nic_run_all(link.real);
			if (ret || i % 16 == 0)
				sched_yield();
		}
		/* The others' closes wait for a device that stands still. */
		if (life % 9)
			break_link(link);
		close_link(link);
		atomic_store(&owner->live_from, id_of(owner, life + 1, 0));
	}
	return NULL;
}

static void *poll_until_done(void *unused)
{
	while (!atomic_load(&all_done)) {
		uint64_t live_from[OWNERS], found;
		struct ibv_wc wcs[4];
		int count;

		for (int i = 0; i < OWNERS; i++)
			live_from[i] = atomic_load(&owners[i].live_from);
		count = dca_verbs_poll_cq(cq, 4, wcs);
		for (struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
			struct owner *owner = &owners[wc->wr_id % OWNERS];

			require(wc->wr_id >= live_from[owner - owners]);
			require(wc->wr_id >= owner->next_id);
			require(wc->status || wc->wr_id % 5 == 0);
			owner->next_id = wc->wr_id + 1;
			dca_verbs_cq_find_qp(cq, wc->qp_num, &found);
		}
		if (!count)
			sched_yield();
	}
	return unused;
}

static void *dispatch_until_done(void *unused)
{
	while (!atomic_load(&all_done)) {
		dispatch();
		require(cq_stats().in_flight <= 10);
		sched_yield();
	}
	return unused;
}

START_TEST(qps_come_and_go_beside_a_poller_and_upkeep)
{
	pthread_t poller, dispatcher;

	has_standby = _i == 2;
	open_cq((struct dca_pool_attr){ .max_size = SHORT_CAP,
					.flags = _i == 1 ? DCA_POOL_WORKER :
							   0 },
		20, 10);
	nic.on_wire = check_bytes;
	memset(owners, 0, sizeof(owners));
	atomic_store(&all_done, false);
	assert_ok(pthread_create(&poller, NULL, poll_until_done, NULL));
	assert_ok(pthread_create(&dispatcher, NULL, dispatch_until_done, NULL));
	for (int i = 0; i < OWNERS; i++)
		assert_ok(pthread_create(&owners[i].thread, NULL,
					 live_many_lives, &owners[i]));
	for (int i = 0; i < OWNERS; i++)
		assert_ok(pthread_join(owners[i].thread, NULL));
	atomic_store(&all_done, true);
	assert_ok(pthread_join(poller, NULL));
	assert_ok(pthread_join(dispatcher, NULL));
	assert_nothing_attached();
	expect_none();
}
END_TEST

static sem_t has_begun, may_end;

static uint64_t hold_up_upkeep(void *unused, uint64_t now_ns)
{
	(void)unused;
	(void)now_ns;
	sem_post(&has_begun);
	sem_wait(&may_end);
	sem_post(&may_end);
	return UINT64_MAX;
}

static uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

/* A close would take it for stalled, and drop what it has just taken. */
START_TEST(a_post_is_not_dated_by_a_clock_that_upkeep_left_standing)
{
	const struct dca_service_ops ops = { .struct_size = sizeof(ops),
					     .upkeep = hold_up_upkeep };
	struct dca_service *service;
	uint64_t start_ns, stalled_ns;
	struct link link;

	has_standby = true;
	open_plain();
	link = open_deep(0);
	sem_init(&has_begun, 0, 0);
	sem_init(&may_end, 0, 0);
	assert_ok(dca_service_create(pool, &ops, NULL, &service));
	dca_service_schedule(service, 1);
	sem_wait(&has_begun);
	for (int i = 0; i < THREADED_POSTS; i++)
		warm_up(link);
	usleep(300000);

	start_ns = clock_ns();
	assert_ok(post_bytes(link, 0, 8, 0));
	stalled_ns = qp_stats(link).stalled_ns;
	ck_assert_uint_le(stalled_ns, clock_ns() - start_ns + 100 * NS_PER_MS);
	sem_post(&may_end);
	dca_service_destroy(service);
	abandon_link(link);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("post threads", &tests);

	tcase_add_loop_test(tests, posters_block_beside_a_poller, 0, 2);
	tcase_add_test(tests, a_blocked_post_ends_with_its_time_or_its_qp);
	tcase_add_loop_test(tests, a_blocked_post_ends_with_its_device, 0, 2);
	tcase_add_test(tests, a_cancelled_poster_does_not_keep_its_qp);
	tcase_add_test(tests, a_cancelled_thread_finishes_destroying_its_qp);
	tcase_add_loop_test(tests, qps_come_and_go_beside_a_poller_and_upkeep,
			    0, 3);
	tcase_add_test(
		tests,
		a_post_is_not_dated_by_a_clock_that_upkeep_left_standing);
	return suite;
}
