// SPDX-License-Identifier: BSD-2-Clause
/* The thread that does the upkeep which a program leaves overdue. */
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

static struct dca_service *service;
static atomic_int upkeeps, lines;
static pthread_t program;
/* Of the thread that last ran the service. They are set before @upkeeps rises. */
static pthread_t tender;
static pid_t tender_id;
static sigset_t tender_mask;

static uint64_t upkeep(void *context, uint64_t now_ns)
{
	(void)context;
	(void)now_ns;
	tender = pthread_self();
	tender_id = (pid_t)syscall(SYS_gettid);
	pthread_sigmask(SIG_SETMASK, NULL, &tender_mask);
	dca_service_log(service, DCA_LOG_WARNING, "upkeep %d", upkeeps + 1);
	upkeeps++;
	return UINT64_MAX;
}

static void count_line(void *context, enum dca_log_level level,
		       const char *message)
{
	(void)context;
	expect(pthread_equal(pthread_self(), program));
	lines += level == DCA_LOG_WARNING && !strcmp(message, "upkeep 1");
}

static void ignore_wake(void *context)
{
	(void)context;
}

/* The fixture's own pools all have a wake hook. */
static void open_service(struct dca_pool_attr attr)
{
	upkeeps = lines = 0;
	program = pthread_self();
	open_mock();
	expect_ok(dca_pool_create(backend, &attr, &pool));
	expect_ok(dca_service_create(pool,
				     &SIZED(dca_service_ops, .upkeep = upkeep),
				     NULL, &service));
}

static void leave_upkeep_overdue(void)
{
	int before = upkeeps;

	expect_ok(dca_service_schedule(service, 0));
	await(upkeeps > before);
	expect(!pthread_equal(tender, program));
}

static const struct {
	uint64_t flags;
	bool has_wake_hook, is_lost, gets_thread;
} pools[] = {
	{ .gets_thread = true },
	{ .flags = DCA_POOL_WORKER, .gets_thread = true },
	{ .flags = DCA_POOL_WORKER,
	  .has_wake_hook = true,
	  .gets_thread = true },
	{ .flags = DCA_POOL_NO_THREAD },
	{ .flags = DCA_POOL_SINGLE_THREADED },
	{ .has_wake_hook = true },
	{ .is_lost = true },
};

REGISTER_TEST(only_some_pools_get_a_thread, COUNT(pools), false)
{
	open_service(
		SIZED(dca_pool_attr, .flags = pools[_i].flags,
		      .wake = pools[_i].has_wake_hook ? ignore_wake : NULL));
	if (pools[_i].is_lost)
		expect_ok(dca_backend_set_lost(backend));
	for (int i = 0; i < 2; i++)
		expect_eq(dca_service_stand_by(service), pools[_i].gets_thread);
	if (pools[_i].gets_thread) {
		leave_upkeep_overdue();
	} else {
		expect_ok(dca_service_schedule(service, 0));
		sleep_ns(20 * MS);
		expect_eq(upkeeps, 0);
	}
	expect_ok(dca_service_destroy(service));
}

TEST_ONCE(a_worker_and_no_thread_contradict_each_other)
{
	expect_eq(try_pool(.flags = DCA_POOL_WORKER | DCA_POOL_NO_THREAD),
		  -EINVAL);
	expect_eq(dca_service_stand_by(NULL), -EINVAL);
}

REGISTER_TEST(a_forked_child_has_no_thread, 2, false)
{
	pid_t child;
	int status;

	open_service(SIZED(dca_pool_attr, .flags = _i ? DCA_POOL_WORKER : 0));
	expect_eq(dca_service_stand_by(service), 1);
	leave_upkeep_overdue();
	child = fork();
	if (!child) {
		/* What it has not freed would be a leak to Valgrind. */
		if (!dca_service_stand_by(service))
			execlp("true", "true", NULL);
		_exit(1);
	}
	expect_eq(waitpid(child, &status, 0), child);
	expect_eq(status, 0);
	leave_upkeep_overdue();
	expect_ok(dca_service_destroy(service));
}

TEST_ONCE(the_standby_gives_idle_memory_back)
{
	open_service(SIZED(dca_pool_attr, .idle_ns = MS));
	expect_eq(dca_service_stand_by(service), 1);
	for (int i = 0; i < 2; i++) {
		put_lease(lease_of(MIB));
		await(!device().pinned_bytes);
	}
	expect_ok(dca_service_destroy(service));
}

static bool sleeps_for(pthread_t thread, uint64_t ns)
{
	struct timespec before, after;
	clockid_t cpu_time;

	expect_ok(pthread_getcpuclockid(thread, &cpu_time));
	expect_ok(clock_gettime(cpu_time, &before));
	sleep_ns(ns);
	expect_ok(clock_gettime(cpu_time, &after));
	return before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec;
}

TEST_ONCE(the_standby_takes_no_signal_sleeps_and_ends_with_the_pool)
{
	sigset_t own_mask;

	open_service(SIZED(dca_pool_attr));
	expect_eq(dca_service_stand_by(service), 1);
	leave_upkeep_overdue();
	pthread_sigmask(SIG_SETMASK, NULL, &own_mask);
	expect(!sigismember(&own_mask, SIGTERM));
	expect(sigismember(&tender_mask, SIGTERM) &&
	       sigismember(&tender_mask, SIGALRM) &&
	       sigismember(&tender_mask, SIGUSR1));

	await(sleeps_for(tender, 200 * MS));
	leave_upkeep_overdue();
	expect_ok(dca_service_destroy(service));
	close_pool();
	await(syscall(SYS_tgkill, getpid(), tender_id, 0));
}

TEST_ONCE(the_standbys_log_lines_arrive_on_the_programs_thread)
{
	open_service(SIZED(dca_pool_attr, .log = count_line));
	expect_eq(dca_service_stand_by(service), 1);
	leave_upkeep_overdue();
	expect_eq(lines, 0);
	expect_ok(dca_service_destroy(service));
	expect_eq(lines, 1);
}

static void *schedule_and_tend(void *arg)
{
	for (int i = 0; i < 200; i++) {
		int before = upkeeps;

		expect_ok(dca_service_schedule(service, 0));
		if (i % 20)
			dca_service_tend(service);
		await(upkeeps > before);
	}
	return arg;
}

TEST_ONCE(no_upkeep_is_lost_between_the_standby_and_the_program)
{
	pthread_t thread;

	open_service(SIZED(dca_pool_attr));
	expect_eq(dca_service_stand_by(service), 1);
	thread = start_thread(schedule_and_tend, NULL);
	schedule_and_tend(NULL);
	join_thread(thread);
	expect_ok(dca_service_destroy(service));
}
