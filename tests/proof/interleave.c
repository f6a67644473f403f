// SPDX-License-Identifier: BSD-2-Clause
/*
 * Races, forced. One thread is held inside a backend op while others are run
 * until they finish or sleep, so no outcome depends on timing.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "rig.h"
#include "wrap.h"

/* A whole unit, whatever the system page. */
#define RING (64 * KIB)

struct job {
	pthread_t thread;
	int (*call)(struct job *job);
	struct rig_qp *qp;
	struct dca_slot slot;
	int ret;
	atomic_bool asleep, done;
};

static _Thread_local struct job *own_job;
static struct rig_qp qps[3], *const a = &qps[0], *const b = &qps[1];

static struct {
	enum spy_op op;
	bool after;
	atomic_bool armed;
	sem_t reached, opened;
} gate;

/* Only the pool sleeps this way. */
WRAP(int, pthread_cond_wait, pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	if (own_job)
		own_job->asleep = true;
	return __real_pthread_cond_wait(cond, mutex);
}

static void pass_gate(enum spy_op op, bool after, const struct dca_mem *mem)
{
	(void)mem;
	if (op != gate.op || after != gate.after ||
	    !atomic_exchange(&gate.armed, false))
		return;
	require_ok(sem_post(&gate.reached));
	require_ok(sem_wait(&gate.opened));
}

static void *run_job(void *arg)
{
	struct job *job = own_job = arg;

	job->ret = job->call(job);
	job->done = true;
	return NULL;
}

static void start(struct job *job)
{
	require_ok(pthread_create(&job->thread, NULL, run_job, job));
}

static void hold_at(enum spy_op op, bool after, struct job *job)
{
	gate.op = op;
	gate.after = after;
	gate.armed = true;
	start(job);
	require_ok(sem_wait(&gate.reached));
}

/* Starts a job, and says whether it went to sleep rather than finishing. */
static bool sleeps(struct job *job)
{
	start(job);
	while (!job->asleep && !job->done)
		sched_yield();
	return job->asleep;
}

static int finish(struct job *job)
{
	require_ok(pthread_join(job->thread, NULL));
	return job->ret;
}

static int release(struct job *held)
{
	require_ok(sem_post(&gate.opened));
	return finish(held);
}

static int claim(struct job *job)
{
	return dca_qp_claim(job->qp->qp, DCA_RING_SEND, 1, &job->slot);
}

static int claim_sge(struct job *job)
{
	return dca_qp_claim(job->qp->qp, DCA_RING_SGE, 1, &job->slot);
}

static int quiesce(struct job *job)
{
	return dca_qp_quiesce(job->qp->qp);
}

static int destroy(struct job *job)
{
	rig_destroy_qp(job->qp);
	return 0;
}

static int shrink(struct job *job)
{
	(void)job;
	return dca_pool_shrink(rig.pool, 0, NULL);
}

static int grow(struct job *job)
{
	(void)job;
	return dca_pool_grow(rig.pool, 2 * RING);
}

static int lose(struct job *job)
{
	(void)job;
	return dca_backend_set_lost(rig.backend);
}

static int maintain(struct job *job)
{
	(void)job;
	return dca_pool_maintain(rig.pool, rig.now_ns, NULL);
}

static int dispatch(struct job *job)
{
	struct dca_event events[4];

	(void)job;
	return dca_pool_dispatch(rig.pool, LENGTH(events), events);
}

static void open_pool(enum rig_kind kind, uint64_t rings)
{
	require_ok(rig_open_device(kind, 0));
	spy.hook = pass_gate;
	require_ok(rig_open_pool(&SIZED(dca_pool_attr, .unit_size = RING,
					.max_size = rings * RING)));
	for (size_t i = 0; i < 2; i++)
		require_ok(rig_create_qp(&SIZED(dca_qp_attr,
						.send = { RING / 64, 64 }),
					 &qps[i]));
}

static void close_pool(void)
{
	for (size_t i = 0; i < LENGTH(qps); i++) {
		if (qps[i].qp)
			rig_destroy_qp(&qps[i]);
	}
	rig_close();
}

static void check_slot(struct job *job)
{
	require(spy_mem_at(job->slot.addr));
	rig_check_slot(job->qp,
		       job->call == claim ? DCA_RING_SEND : DCA_RING_SGE,
		       &job->slot);
}

static void send_once(struct rig_qp *qp)
{
	struct job job = { .qp = qp };

	require_ok(claim(&job));
	rig_catch_up(qp);
	require_ok(dca_qp_complete(qp->qp, DCA_RING_SEND, job.slot.seq));
}

/* The next maintain detaches every drained QP. */
static void let_qps_idle(void)
{
	require_ok(maintain(NULL));
	rig_advance(2 * SECOND);
}

static void two_claims_have_room_for_one_mem(enum rig_kind kind)
{
	struct job first = { .call = claim, .qp = a };
	struct job second = { .call = claim, .qp = b };

	open_pool(kind, 1);
	hold_at(SPY_REG, false, &first);
	sleeps(&second);
	release(&first);
	require_eq(finish(&second) + first.ret, -EAGAIN);
	require_eq(spy.calls[SPY_REG], 1);
}

static void two_rings_of_one_qp_get_one_buffer(enum rig_kind kind)
{
	struct job send = { .call = claim, .qp = &qps[2] };
	struct job sge = { .call = claim_sge, .qp = &qps[2] };

	open_pool(kind, 4);
	require_ok(rig_create_qp(&SIZED(dca_qp_attr, .send = { 64, 64 },
					.sge = { 256, 16 }),
				 &qps[2]));
	hold_at(SPY_REG, false, &send);
	require(sleeps(&sge));
	require_ok(release(&send));
	require_ok(finish(&sge));
	check_slot(&send);
	check_slot(&sge);
	require_eq(rig_stats().attached_bytes, 2 * PAGE);
}

static void a_claim_comes_just_after_a_registration(enum rig_kind kind)
{
	struct job grower = { .call = grow };
	struct job sender = { .call = claim, .qp = a };

	open_pool(kind, 2);
	hold_at(SPY_REG, true, &grower);
	sleeps(&sender);
	require_ok(release(&grower));
	require_ok(finish(&sender));
	check_slot(&sender);
	require_eq(spy.calls[SPY_REG], 1);
}

static void a_claim_waits_for_room_that_is_being_released(enum rig_kind kind)
{
	struct job shrinker = { .call = shrink };
	struct job sender = { .call = claim, .qp = a };

	open_pool(kind, 1);
	require_ok(dca_pool_grow(rig.pool, RING));
	hold_at(SPY_DEREG, false, &shrinker);
	require(sleeps(&sender));
	require_eq(release(&shrinker), 1);
	require_ok(finish(&sender));
	check_slot(&sender);
	require_eq(spy.growths, 2);
}

static void two_shrinks_release_one_mem_once(enum rig_kind kind)
{
	struct job first = { .call = shrink }, second = { .call = shrink };

	open_pool(kind, 1);
	require_ok(dca_pool_grow(rig.pool, RING));
	hold_at(SPY_DEREG, false, &first);
	require(sleeps(&second));
	require_eq(release(&first), 1);
	require_eq(finish(&second), 0);
	require_eq(spy.calls[SPY_DEREG], 1);
}

static void a_qp_is_quiesced_while_its_claim_grows(enum rig_kind kind)
{
	struct job sender = { .call = claim, .qp = a };
	struct job quiescer = { .call = quiesce, .qp = a };
	uint64_t attaches;

	open_pool(kind, 1);
	hold_at(SPY_REG, false, &sender);
	require_eq(sleeps(&quiescer), rig_places_pages());
	release(&sender);
	require_ok(finish(&quiescer));
	require(sender.ret == -EPIPE || (rig_places_pages() && !sender.ret));

	attaches = spy.calls[SPY_ATTACH];
	require_eq(claim(&sender), -EPIPE);
	require_eq(spy.calls[SPY_ATTACH], attaches);
	require_eq(rig_stats().attached_bytes, 0);
}

static void the_device_dies_while_a_claim_grows(enum rig_kind kind)
{
	struct job sender = { .call = claim, .qp = a };
	struct job reporter = { .call = lose };

	open_pool(kind, 1);
	hold_at(SPY_REG, true, &sender);
	require(sleeps(&reporter));
	/* From here the spy allows no op but dereg_mem. */
	spy.lost = true;
	require_eq(release(&sender), -ENODEV);
	require_ok(finish(&reporter));
}

static void a_sparse_qp_drains_while_its_claim_grows(enum rig_kind kind)
{
	struct job sender = { .call = claim, .qp = &qps[2] };

	open_pool(kind, 2);
	require_ok(rig_create_qp(&SIZED(dca_qp_attr, .send = { 2, RING },
					.flags = DCA_QP_SPARSE),
				 &qps[2]));
	require_ok(claim(&sender));
	hold_at(SPY_REG, false, &sender);
	require_ok(dca_qp_complete(qps[2].qp, DCA_RING_SEND, 0));
	require_eq(rig_stats().attached_qps, 0);
	require_ok(release(&sender));
	check_slot(&sender);
	require_eq(rig_stats().attached_bytes, RING);
}

/* An empty pool has no memory to hold, so the turn is one to register. */
static void take_a_turn_to_grow(struct job *sender)
{
	struct dca_qp *ready;

	require_ok(dca_qp_wait(sender->qp->qp));
	require_ok(dca_pool_next_ready(rig.pool, &ready));
	hold_at(SPY_REG, false, sender);
}

static void a_wait_is_cancelled_while_its_turn_is_refused(enum rig_kind kind)
{
	struct job sender = { .call = claim, .qp = a };

	open_pool(kind, 1);
	spy.pin_limit = 1;
	take_a_turn_to_grow(&sender);
	require_ok(dca_qp_cancel_wait(a->qp));
	require_eq(release(&sender), -ENOMEM);
	require_eq(rig_stats().waiting_qps, 0);
}

static void a_waiter_comes_while_a_turn_is_growing(enum rig_kind kind)
{
	struct job sender = { .call = claim, .qp = a };
	struct dca_qp *ready;

	open_pool(kind, 1);
	take_a_turn_to_grow(&sender);
	require_ok(dca_qp_wait(b->qp));
	require_ok(release(&sender));
	require_eq(dca_pool_next_ready(rig.pool, &ready), -ENOENT);
	check_slot(&sender);
}

static void waiters_leave_while_dispatch_grows_for_them(enum rig_kind kind)
{
	struct job loop = { .call = dispatch };
	struct dca_lease lease;

	open_pool(kind, 2);
	spy.pin_limit = 1;
	require_eq(dca_lease_request(rig.pool,
				     &SIZED(dca_lease_attr, .length = 1,
					    .flags = DCA_LEASE_WAIT),
				     &lease),
		   -EINPROGRESS);
	require_ok(dca_qp_wait(a->qp));
	spy.pin_limit = 0;
	hold_at(SPY_REG, true, &loop);
	require_ok(dca_lease_put(rig.pool, lease.id));
	rig_destroy_qp(a);
	require_eq(release(&loop), 0);
	require_eq(rig_stats().free_bytes, RING);
}

static void a_claim_meets_its_own_detach(enum rig_kind kind)
{
	struct job janitor = { .call = maintain };
	struct job sender = { .call = claim, .qp = a };

	open_pool(kind, 1);
	send_once(a);
	let_qps_idle();
	hold_at(SPY_DETACH, false, &janitor);
	require(sleeps(&sender));
	require_ok(release(&janitor));
	require_ok(finish(&sender));
	rig_advance(5 * SECOND);
	check_slot(&sender);
}

static void a_qp_sends_while_its_batch_is_being_detached(enum rig_kind kind)
{
	struct job janitor = { .call = maintain };
	struct job sender = { .call = claim, .qp = b };

	open_pool(kind, 2);
	send_once(a);
	send_once(b);
	let_qps_idle();
	hold_at(SPY_DETACH, false, &janitor);
	require_ok(claim(&sender));
	require_ok(release(&janitor));
	require_eq(spy.calls[SPY_DETACH], 1);
	rig_advance(5 * SECOND);
	check_slot(&sender);
}

static void qps_are_destroyed_while_they_are_being_detached(enum rig_kind kind)
{
	struct job janitor = { .call = maintain };
	struct job destroyer = { .call = destroy, .qp = a };

	open_pool(kind, 2);
	send_once(a);
	send_once(b);
	let_qps_idle();
	hold_at(SPY_DETACH, false, &janitor);
	rig_destroy_qp(b);
	require(sleeps(&destroyer));
	require_ok(release(&janitor));
	require_ok(finish(&destroyer));
	require_eq(spy.calls[SPY_DETACH], 1);
}

static void a_claim_takes_the_mem_that_a_shrink_is_after(enum rig_kind kind)
{
	struct job shrinker = { .call = shrink };
	struct job sender = { .call = claim, .qp = a };

	open_pool(kind, 1);
	require_ok(dca_pool_grow(rig.pool, RING));
	hold_at(SPY_SHRINK, false, &shrinker);
	require_ok(claim(&sender));
	require_eq(release(&shrinker), 0);
	check_slot(&sender);
}

static void the_device_dies_while_a_page_table_is_read(enum rig_kind kind)
{
	struct job sender = { .call = claim, .qp = a };
	struct job reporter = { .call = lose };

	open_pool(kind, 1);
	hold_at(SPY_QUERY, true, &sender);
	require(sleeps(&reporter));
	require_eq(release(&sender), -ENODEV);
	require_ok(finish(&reporter));
	require_eq(rig_stats().attached_bytes, 0);
}

static const struct race {
	void (*run)(enum rig_kind kind);
	enum rig_kind first, last;
} races[] = {
	{ two_claims_have_room_for_one_mem, RIG_MOCK, RIG_HNS },
	{ two_rings_of_one_qp_get_one_buffer, RIG_MOCK, RIG_HNS },
	{ a_claim_comes_just_after_a_registration, RIG_MOCK, RIG_HNS },
	{ a_claim_waits_for_room_that_is_being_released, RIG_MOCK, RIG_HNS },
	{ two_shrinks_release_one_mem_once, RIG_MOCK, RIG_HNS },
	{ a_qp_is_quiesced_while_its_claim_grows, RIG_MOCK, RIG_HNS },
	{ the_device_dies_while_a_claim_grows, RIG_MOCK, RIG_HNS },
	{ a_sparse_qp_drains_while_its_claim_grows, RIG_MOCK, RIG_MOCK },
	{ a_wait_is_cancelled_while_its_turn_is_refused, RIG_MOCK, RIG_HNS },
	{ a_waiter_comes_while_a_turn_is_growing, RIG_MOCK, RIG_HNS },
	{ waiters_leave_while_dispatch_grows_for_them, RIG_MOCK, RIG_MOCK },
	{ a_claim_meets_its_own_detach, RIG_PLACING_MOCK, RIG_HNS },
	{ a_qp_sends_while_its_batch_is_being_detached, RIG_PLACING_MOCK,
	  RIG_HNS },
	{ qps_are_destroyed_while_they_are_being_detached, RIG_PLACING_MOCK,
	  RIG_HNS },
	{ a_claim_takes_the_mem_that_a_shrink_is_after, RIG_PLACING_MOCK,
	  RIG_HNS },
	{ the_device_dies_while_a_page_table_is_read, RIG_PLACING_MOCK,
	  RIG_HNS },
};

int main(void)
{
	trace_deaths();
	require_ok(sem_init(&gate.reached, 0, 0));
	require_ok(sem_init(&gate.opened, 0, 0));
	for (const struct race *race = races; race < races + LENGTH(races);
	     race++) {
		for (enum rig_kind kind = race->first; kind <= race->last;
		     kind++) {
			trace_restart();
			trace("race %lld on device %lld", race - races, kind);
			race->run(kind);
			close_pool();
		}
	}
	return 0;
}
