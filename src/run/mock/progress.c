// SPDX-License-Identifier: BSD-2-Clause
#include "progress.h"
#include "schedule.h"
#include "transport.h"

/* How long the thread leaves new work to the program's own polls. */
#define GRACE_NS UINT64_C(100000)

static struct {
	pthread_t thread;
	pthread_cond_t wake;
	bool exists;
	bool is_asleep; /* So that only a kick or a retry's time wakes it. */
	bool was_kicked;
} engine;

static struct request *next_request(struct nic_qp *qp)
{
	struct request *oldest = oldest_request(qp);

	/* On SRD, the second overtakes the first at every other PSN. */
	if (qp->ibv.qp_type == IBV_QPT_DRIVER && qp->pending > 1 &&
	    qp->attr.sq_psn % 2 == 0)
		return container_of(oldest->node.next, struct request, node);
	return oldest;
}

uint64_t dca__nic_run_until(uint64_t now_ns)
{
	uint64_t ended = 0;
	struct nic_qp *qp;

	if (dca__nic.is_removed)
		return 0;
	dca__nic_expire(now_ns);
	while ((qp = dca__nic_next_turn()))
		ended += dca__nic_execute(qp, next_request(qp), false) ==
			 REQUEST_ENDED;
	return ended;
}

static uint64_t next_due(void)
{
	if (dca__nic.is_removed || nic_has(DCA_NIC_MANUAL))
		return NEVER;
	return dca__nic_next_due();
}

static void run_what_is_due(void)
{
	if (next_due() != NEVER)
		dca__nic_run_until(monotonic_ns());
}

static void wait_until(uint64_t time_ns)
{
	const struct timespec deadline = timespec_of(time_ns);

	if (time_ns == NEVER)
		pthread_cond_wait(&engine.wake, &dca__nic.lock);
	else
		pthread_cond_timedwait(&engine.wake, &dca__nic.lock, &deadline);
}

/* One that has been told to stop may still run after the next has started. */
static bool is_the_engine(void)
{
	return engine.exists && pthread_equal(engine.thread, pthread_self());
}

static void *run_engine(void *unused)
{
	nic_lock();
	while (is_the_engine()) {
		if (engine.was_kicked) {
			engine.was_kicked = false;
			wait_until(monotonic_ns() + GRACE_NS);
			if (!nic_has(DCA_NIC_NO_THREAD))
				run_what_is_due();
			continue;
		}
		engine.is_asleep = true;
		wait_until(nic_has(DCA_NIC_NO_THREAD) ? NEVER : next_due());
		if (is_the_engine())
			engine.is_asleep = false;
		engine.was_kicked = true;
	}
	nic_unlock(0);
	return unused;
}

int dca__nic_start_thread(void)
{
	int error;

	if (engine.exists || nic_has(DCA_NIC_MANUAL | DCA_NIC_NO_THREAD))
		return 0;
	error = start_thread_without_signals(&engine.thread, run_engine, NULL);
	if (error)
		return -error;
	engine.exists = true;
	return 0;
}

void dca__nic_stop_thread(void)
{
	pthread_t thread = engine.thread;
	int state;

	if (!engine.exists)
		return;
	engine.exists = engine.is_asleep = false;
	pthread_cond_broadcast(&engine.wake);
	nic_unlock(0);
	state = defer_cancel();
	pthread_join(thread, NULL);
	allow_cancel(state);
	nic_lock();
}

static void wake_engine(void)
{
	if (nic_has(DCA_NIC_NO_THREAD) || next_due() == NEVER)
		return;
	/* After a fork or a change of settings. If it fails, the next kick tries. */
	dca__nic_start_thread();
	if (engine.is_asleep && !engine.was_kicked)
		pthread_cond_broadcast(&engine.wake);
	engine.was_kicked = true;
}

void dca__nic_catch_up(void)
{
	run_what_is_due();
	wake_engine();
}

void dca__nic_kick(void)
{
	if (nic_has(DCA_NIC_EAGER))
		run_what_is_due();
	wake_engine();
}

static void unlock_in_parent(void)
{
	nic_unlock(0);
}

/* The child has a copy of the device, and none of the parent's threads. */
static void unlock_in_child(void)
{
	engine.exists = engine.is_asleep = false;
	cond_init_monotonic(&engine.wake);
	pthread_cond_init(&dca__nic.event_acked, NULL);
	nic_unlock(0);
}

__attribute__((constructor)) static void prepare_engine(void)
{
	cond_init_monotonic(&engine.wake);
	pthread_atfork(nic_lock, unlock_in_parent, unlock_in_child);
}
