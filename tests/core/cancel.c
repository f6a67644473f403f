// SPDX-License-Identifier: BSD-2-Clause
/* A thread that is cancelled inside a call ends that call first. */
#include <stdio.h>

#include "loop.h"
#include "plain_ops.h"

static struct dca_service *service;
static int (*call)(void);
static int result, points_passed, closes;

/* Stands for a write() or a sleep in the program's or the backend's code. */
static void pass_cancellation_point(void)
{
	pthread_testcancel();
	points_passed++;
}

static void *call_while_cancelled(void *arg)
{
	pthread_cancel(pthread_self());
	result = call();
	pthread_testcancel();
	return arg;
}

/* The call must succeed, and the thread must end at its next chance. */
static void expect_call_to_end_first(int (*the_call)(void))
{
	void *ending;

	call = the_call;
	result = 1;
	points_passed = 0;
	expect_ok(pthread_join(start_thread(call_while_cancelled, NULL),
			       &ending));
	expect(ending == PTHREAD_CANCELED);
	expect_ok(result);
	expect(points_passed);
}

static int cancellable_dereg(void *priv, const struct dca_mem *mem)
{
	pass_cancellation_point();
	return plain_dereg(priv, mem);
}

static void cancellable_close(void *priv)
{
	(void)priv;
	pass_cancellation_point();
	closes++;
}

static int destroy_pool(void)
{
	return dca_pool_destroy(pool);
}

TEST_ONCE(a_pool_is_destroyed_whole_with_its_worker_and_backend)
{
	struct dca_backend_ops ops = plain_ops();

	ops.dereg_mem = cancellable_dereg;
	ops.close = cancellable_close;
	closes = 0;
	expect_ok(dca_backend_create(&ops, NULL, &backend));
	open_pool(.min_size = RING, .flags = DCA_POOL_WORKER);
	expect_ge(dca_pool_fd(pool), 0);
	expect_ok(dca_pool_adopt_backend(pool));
	expect_call_to_end_first(destroy_pool);
	expect_eq(points_passed, 2);
	expect_eq(closes, 1);
	pool = NULL;
	backend = NULL;
}

static void cancellable_log(void *context, enum dca_log_level level,
			    const char *message)
{
	(void)context;
	(void)level;
	(void)message;
	pass_cancellation_point();
}

static void cancellable_wake(void *context)
{
	(void)context;
	pass_cancellation_point();
}

static int grow_pool(void)
{
	return dca_pool_grow(pool, RING);
}

TEST_ONCE(both_hooks_run_to_their_end)
{
	open_pool(.log = cancellable_log, .wake = cancellable_wake);
	maintain(0);
	expect_call_to_end_first(grow_pool);
	expect_eq(points_passed, 2);
}

static ssize_t cancellable_write(void *cookie, const char *data, size_t size)
{
	(void)cookie;
	(void)data;
	pass_cancellation_point();
	return (ssize_t)size;
}

static FILE *out;

static int dump_pool(void)
{
	return dca_pool_dump(pool, DCA_DUMP_JSON, out);
}

TEST_ONCE(a_dump_is_written_whole)
{
	open_pool();
	claim(new_qp(), 1);
	out = fopencookie(NULL, "w",
			  (cookie_io_functions_t){ .write =
							   cancellable_write });
	expect(out);
	expect_call_to_end_first(dump_pool);
	expect_ok(fclose(out));
}

static uint64_t cancellable_upkeep(void *context, uint64_t now_ns)
{
	(void)context;
	(void)now_ns;
	pass_cancellation_point();
	return UINT64_MAX;
}

static uint32_t cancellable_take_events(void *context, uint32_t max,
					struct dca_event *events)
{
	(void)context;
	(void)max;
	(void)events;
	pass_cancellation_point();
	return 0;
}

static int dispatch(void)
{
	struct dca_event event;

	return dca_pool_dispatch(pool, 1, &event);
}

TEST_ONCE(a_services_ops_run_to_their_end)
{
	open_pool();
	expect_ok(dca_service_create(
		pool,
		&SIZED(dca_service_ops, .upkeep = cancellable_upkeep,
		       .take_events = cancellable_take_events),
		NULL, &service));
	expect_ok(dca_service_schedule(service, 0));
	expect_ok(dca_service_notify(service));
	expect_call_to_end_first(dispatch);
	expect_eq(points_passed, 2);
	expect_ok(dca_service_destroy(service));
}
