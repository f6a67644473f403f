// SPDX-License-Identifier: BSD-2-Clause
/* A layer above the core, which shares the pool's upkeep and its descriptor. */
#include "loop.h"

static struct dca_service *service;
static struct {
	atomic_int upkeeps, running, turns, leases, to_give, repeats;
	atomic_bool blocks, loses_device;
} layer;

static uint64_t upkeep(void *context, uint64_t now_ns)
{
	struct dca_event event;

	expect(context == &layer && now_ns <= clock_ns());
	expect_eq(layer.running++, 0);
	await(!layer.blocks);
	while (dca_service_poll(service, 1, &event) == 1) {
		if (event.kind == DCA_EVENT_TURN) {
			claim(nth_qp(event.user_data), 1);
			drain(nth_qp(event.user_data));
			layer.turns++;
		} else {
			expect_ok(dca_lease_put(pool, event.lease_id));
			layer.leases++;
		}
	}
	layer.running--;
	layer.upkeeps++;
	return layer.repeats-- > 0 ? now_ns + MS : UINT64_MAX;
}

static uint32_t take_events(void *context, uint32_t max,
			    struct dca_event *events)
{
	uint32_t count = 0;

	expect(context == &layer && max);
	if (layer.loses_device)
		expect_ok(dca_backend_set_lost(backend));
	for (; count < max && layer.to_give; count++)
		events[count] =
			(struct dca_event){ .kind = DCA_EVENT_TURN,
					    .user_data =
						    (uint64_t)layer.to_give-- };
	return count;
}

static void open_service(uint64_t flags)
{
	memset(&layer, 0, sizeof(layer));
	open_ring_pool(1, .idle_ns = AGES, .flags = flags);
	expect_ok(dca_service_create(pool,
				     &SIZED(dca_service_ops, .upkeep = upkeep,
					    .take_events = take_events),
				     &layer, &service));
}

static void close_service(void)
{
	for (uint64_t i = stats().qps; i--;)
		destroy_qp(nth_qp(i));
	expect_ok(dca_service_destroy(service));
}

enum tender {
	BY_DISPATCH,
	BY_WORKER,
	BY_MAINTAIN,
	BY_TEND,
	TENDERS
};

static void tend_until(enum tender tender, const atomic_int *count, int wanted)
{
	uint64_t end_ns = clock_ns() + PATIENCE;

	while (*count < wanted) {
		expect(clock_ns() < end_ns);
		if (tender == BY_DISPATCH) {
			expect(readable_within(PATIENCE));
			expect_eq(next_event().kind, 0);
			continue;
		}
		sleep_ns(MS);
		if (tender == BY_MAINTAIN)
			maintain(0);
		else if (tender == BY_TEND)
			dca_service_tend(service);
	}
}

TEST(a_service_refuses_bad_arguments)
{
	const struct dca_service_ops ops =
		SIZED(dca_service_ops, .upkeep = upkeep);
	struct dca_lease lease;
	struct dca_pool *other;

	open_pool();
	expect_eq(dca_service_create(pool, &SIZED(dca_service_ops), NULL,
				     &service),
		  -EINVAL);
	expect_eq(dca_service_create(pool, NULL, NULL, &service), -EINVAL);
	expect_eq(dca_service_create(NULL, &ops, NULL, &service), -EINVAL);
	expect_eq(dca_service_destroy(NULL), -EINVAL);
	expect_eq(dca_service_schedule(NULL, 0), -EINVAL);
	expect_eq(dca_service_notify(NULL), -EINVAL);
	expect_eq(dca_service_poll(NULL, 0, NULL), -EINVAL);
	expect(dca_service_tend(NULL) == UINT64_MAX);

	expect_ok(dca_pool_create(backend, NULL, &other));
	expect_ok(dca_service_create(other, &ops, NULL, &service));
	expect_eq(dca_service_notify(service), -EINVAL);
	expect_eq(dca_service_poll(service, 1, NULL), -EINVAL);
	expect_eq(try_qp(.service = service), -EINVAL);
	expect_eq(request_lease(&lease, .length = 1, .service = service),
		  -EINVAL);
	expect_eq(dca_pool_destroy(other), -EBUSY);
	expect_ok(dca_service_destroy(service));
	expect_ok(dca_pool_destroy(other));
}

REGISTER_TEST(upkeep_runs_when_it_is_due_and_only_then, TENDERS, false)
{
	uint64_t due_ns;

	open_service(_i == BY_WORKER ? DCA_POOL_WORKER : 0);
	expect_ok(dca_service_schedule(service, clock_ns() + AGES));
	expect_eq(next_event().kind, 0);
	expect(!readable_within(5 * MS));
	expect_eq(layer.upkeeps, 0);

	layer.repeats = 3;
	due_ns = clock_ns() + 5 * MS;
	expect_ok(dca_service_schedule(service, due_ns));
	expect_ok(dca_service_schedule(service, due_ns + AGES));
	tend_until(_i, &layer.upkeeps, 4);
	expect_ge(clock_ns(), due_ns + 3 * MS);
	expect(!readable_within(20 * MS));
	expect(dca_service_tend(service) == UINT64_MAX);
	expect_eq(layer.upkeeps, 4);
	close_service();
}

TEST(maintain_gives_the_time_of_a_service_on_the_callers_clock)
{
	open_service(0);
	expect(maintain(SECOND) == UINT64_MAX);
	expect_ok(dca_service_schedule(service, clock_ns() + AGES));
	expect_eq(wakes, 1);
	EXPECT_RANGE("next", maintain(SECOND), AGES - PATIENCE, AGES + SECOND);
	close_service();
}

REGISTER_TEST(turns_and_leases_go_to_their_service, TENDERS, false)
{
	struct dca_lease all;

	open_service(_i == BY_WORKER ? DCA_POOL_WORKER : 0);
	all = lease_of(RING);
	for (int i = 0; i < 20; i++) {
		refuse_and_wait(new_qp(.service = service));
		queue_lease(.length = RING - (uint64_t)i, .service = service);
	}
	put_lease(all);
	expect(!next_ready());
	tend_until(_i, &layer.leases, 20);
	expect_eq(layer.turns, 20);
	expect_eq(stats().leases, 0);
	close_service();
}

TEST(a_service_stays_while_anything_names_it)
{
	struct dca_lease all, waiting;

	open_service(0);
	new_qp(.service = service);
	expect_eq(dca_service_destroy(service), -EBUSY);
	destroy_qp(nth_qp(0));
	expect_ok(request_lease(&all, .length = RING, .service = service));
	waiting = queue_lease(.length = 1, .service = service);
	expect_eq(dca_service_destroy(service), -EBUSY);
	put_lease(waiting);
	expect_ok(dca_service_schedule(service, 0));
	expect_ok(dca_service_notify(service));
	expect_ok(dca_service_destroy(service));
	expect_eq(next_event().kind, 0);
	put_lease(all);
}

TEST(its_own_events_reach_the_program)
{
	struct dca_event events[2];

	open_service(0);
	layer.to_give = 5;
	expect_eq(next_event().kind, 0);
	expect_ok(dca_service_notify(service));
	expect_eq(wakes, 1);
	for (int left = 5; left > 0; left -= 2) {
		expect(readable_within(SECOND));
		expect_eq(dca_pool_dispatch(pool, 2, events), left > 1 ? 2 : 1);
		expect_eq(events[0].user_data, left);
	}
	expect(!readable_within(5 * MS));
	close_service();
}

TEST(a_busy_service_does_not_starve_other_events)
{
	struct dca_lease all, waiting;
	int told = 0;

	open_service(0);
	all = lease_of(RING);
	waiting = queue_lease(.length = 1);
	put_lease(all);
	layer.to_give = 1000;
	expect_ok(dca_service_notify(service));
	for (int i = 0; i < 10; i++)
		told += next_event().kind == DCA_EVENT_LEASE;
	expect_eq(told, 1);
	put_lease(waiting);
	close_service();
}

TEST(loss_makes_upkeep_due)
{
	open_service(0);
	expect_ok(dca_backend_set_lost(backend));
	await_event(DCA_EVENT_LOST);
	expect_eq(layer.upkeeps, 1);
	expect(!readable_within(5 * MS));
	close_service();
	expect_eq(dca_service_create(pool,
				     &SIZED(dca_service_ops, .upkeep = upkeep),
				     NULL, &service),
		  -ENODEV);
}

TEST(a_loss_during_dispatch_is_still_told_before_its_turns)
{
	struct dca_lease all;

	open_service(0);
	all = lease_of(RING);
	refuse_and_wait(new_qp());
	layer.loses_device = true;
	expect_ok(dca_service_notify(service));
	await_event(DCA_EVENT_LOST);
	await_event(DCA_EVENT_TURN);
	put_lease(all);
	close_service();
}

static void *tend(void *arg)
{
	dca_service_tend(service);
	return arg;
}

TEST_ONCE(a_time_that_maintain_gave_during_upkeep_is_corrected)
{
	pthread_t thread;

	open_service(0);
	layer.blocks = true;
	layer.repeats = 1;
	expect_ok(dca_service_schedule(service, 0));
	thread = start_thread(tend, NULL);
	await(layer.running);
	expect(maintain(0) == UINT64_MAX);
	wakes = 0;
	layer.blocks = false;
	join_thread(thread);
	expect_eq(wakes, 1);
	close_service();
}

static void *destroy_service(void *arg)
{
	expect_ok(dca_service_destroy(service));
	expect_eq(layer.upkeeps, 1);
	return arg;
}

TEST_ONCE(destroy_waits_for_upkeep_to_return)
{
	pthread_t thread;

	open_service(DCA_POOL_WORKER);
	layer.blocks = true;
	expect_ok(dca_service_schedule(service, 0));
	await(layer.running);
	thread = start_thread(destroy_service, NULL);
	sleep_ns(10 * MS);
	layer.blocks = false;
	join_thread(thread);
}

static void *schedule_and_tend(void *arg)
{
	for (int i = 0; i < 500; i++) {
		int before = layer.upkeeps;

		expect_ok(dca_service_schedule(service, 0));
		if (i % 50 == 0)
			tend_until(BY_TEND, &layer.upkeeps, before + 1);
		expect_eq(next_event().kind, 0);
	}
	return arg;
}

TEST_ONCE(one_thread_at_a_time_runs_upkeep)
{
	pthread_t thread;

	open_service(0);
	thread = start_thread(schedule_and_tend, NULL);
	schedule_and_tend(NULL);
	join_thread(thread);
	close_service();
}

TEST(a_service_is_told_the_pools_settings_and_state)
{
	struct dca_service_info seen = SIZED(dca_service_info);
	struct dca_lease lease;

	open_service(0);
	expect_eq(dca_service_query(NULL, &seen), -EINVAL);
	expect_eq(dca_service_query(service, NULL), -EINVAL);
	expect_eq(dca_service_query(service, &(struct dca_service_info){ 0 }),
		  -EINVAL);
	claim(new_qp(), 1);
	refuse_and_wait(new_qp());
	lease = queue_lease(.length = 1);
	expect_ok(dca_service_query(service, &seen));
	expect_eq(seen.unit_size, RING);
	expect_eq(seen.min_size, 0);
	expect_eq(seen.idle_ns, AGES);
	expect_eq(seen.waiters, 2);
	expect_eq(seen.device_lost, 0);

	expect_ok(dca_backend_set_lost(backend));
	expect_ok(dca_service_query(service, &seen));
	expect_eq(seen.waiters, 0);
	expect_eq(seen.device_lost, 1);
	put_lease(lease);
	close_service();
}

TEST(a_services_line_reaches_the_log_hook)
{
	open_service(0);
	dca_service_log(NULL, DCA_LOG_ERROR, "nobody's");
	dca_service_log(service, DCA_LOG_WARNING, "%d of %s", 3, "them");
	expect(logged("3 of them\n") && !logged("nobody's"));
	close_service();
}
