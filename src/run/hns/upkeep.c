// SPDX-License-Identifier: BSD-2-Clause
#include <libdca/hns.h>

#include "qp.h"

#define MIN_TICK_NS (10 * NS_PER_MS)
#define MAX_TICK_NS (250 * NS_PER_MS)
/* How often the kernel is asked whether the device is still there. */
#define CHECK_NS NS_PER_SEC

/* One look at the watched QPs. */
struct sweep {
	struct rc_context *context;
	uint64_t now_ns;
	/* For sends that have not been seen to complete. */
	uint64_t patience_ns;
};

static void set_left_full(const struct sweep *sweep, struct rc_watch *watch,
			  bool is_left_full)
{
	__atomic_fetch_add(&sweep->context->counts.qps_left_full,
			   (uint64_t)(is_left_full - watch->is_left_full),
			   __ATOMIC_RELAXED);
	watch->is_left_full = is_left_full;
}

/*
 * A last send that is unsignaled, or whose completion nobody polls, never moves
 * the tail. Its QP can be detached all the same: the kernel frees the pages
 * only once the device has reached the index that DETACH gives. That index is
 * modulo the depth, so it cannot tell a full ring from an empty one.
 */
static bool is_done_sending(const struct sweep *sweep, struct rc_qp *qp)
{
	const uint32_t head = qp->sq.head, tail = rc_queue_tail(&qp->sq);
	struct rc_watch *watch = &qp->watch;

	if (!rc_qp_can_send(qp))
		return true;
	if (!watch->quiet_since_ns || head != watch->head ||
	    tail != watch->tail) {
		watch->quiet_since_ns = sweep->now_ns;
		watch->head = head;
		watch->tail = tail;
		set_left_full(sweep, watch, false);
		return false;
	}
	if (head == tail)
		return true;
	if (sweep->now_ns - watch->quiet_since_ns < sweep->patience_ns)
		return false;
	if (head - tail == qp->sq.depth) {
		set_left_full(sweep, watch, true);
		return false;
	}
	rc_count(&sweep->context->counts.tails_ended);
	return true;
}

static void sweep_watched(struct rc_context *context, uint64_t now_ns)
{
	struct rc_upkeep *upkeep = &context->upkeep;
	struct sweep sweep = { context, now_ns, context->settings.idle_ns };

	if (__atomic_exchange_n(&upkeep->is_pressed, false, __ATOMIC_RELAXED))
		sweep.patience_ns = min_u64(sweep.patience_ns, MAX_TICK_NS);
	list_for_each_safe(node, &upkeep->watched) {
		struct rc_qp *qp = container_of(node, struct rc_qp, watch.node);

		if (!rc_trylock(&qp->sq.lock))
			continue;
		if (is_done_sending(&sweep, qp)) {
			dca__rc_run_release(&qp->sges, qp->rings);
			dca__rc_run_release(&qp->sq.wqes, qp->rings);
			qp->is_watched = false;
			list_remove(node);
		}
		rc_unlock(&qp->sq.lock);
	}
}

/* With the mutex held. It may wake early. */
static void sleep_until(struct rc_upkeep *upkeep, uint64_t time_ns)
{
	const struct timespec time = timespec_of(time_ns);

	if (!upkeep->is_stopping)
		pthread_cond_timedwait(&upkeep->wake, &upkeep->mutex, &time);
}

/* Gives false once the device has failed. */
static bool check_device(struct rc_context *context, uint64_t now_ns,
			 uint64_t *due_ns)
{
	if (now_ns < *due_ns && !rc_device_is_down(&context->device))
		return true;
	*due_ns = now_ns + CHECK_NS;
	return !dca__rc_device_check(&context->device);
}

/* Looks, maintains and sleeps. The mutex is held before and after. */
static void tend(struct rc_context *context, uint64_t now_ns)
{
	struct rc_upkeep *upkeep = &context->upkeep;
	uint64_t due_ns = NEVER, sleep_ns = MAX_TICK_NS;

	sweep_watched(context, now_ns);
	pthread_mutex_unlock(&upkeep->mutex);
	dca_pool_maintain(context->pool, now_ns, &due_ns);
	pthread_mutex_lock(&upkeep->mutex);

	/* While any QP has pages it ticks, so that no warm post has to wake it. */
	if (!list_empty(&upkeep->watched))
		sleep_ns = min_u64(sleep_ns, context->settings.idle_ns / 4);
	else if (due_ns == NEVER)
		sleep_ns = CHECK_NS;
	due_ns = min_u64(due_ns, now_ns + sleep_ns);
	upkeep->is_resting = sleep_ns == CHECK_NS;
	sleep_until(upkeep, max_u64(due_ns, now_ns + MIN_TICK_NS));
	upkeep->is_resting = false;
}

static void *thread_main(void *arg)
{
	struct rc_context *context = arg;
	struct rc_upkeep *upkeep = &context->upkeep;
	uint64_t check_ns = 0;
	bool is_up = true;

	pthread_mutex_lock(&upkeep->mutex);
	while (is_up && !upkeep->is_stopping) {
		tend(context, monotonic_ns());
		pthread_mutex_unlock(&upkeep->mutex);
		is_up = check_device(context, monotonic_ns(), &check_ns);
		pthread_mutex_lock(&upkeep->mutex);
	}
	pthread_mutex_unlock(&upkeep->mutex);
	if (!is_up)
		dca_hns_backend_abandon(context->backend);
	return NULL;
}

void dca__rc_upkeep_init(struct rc_upkeep *upkeep)
{
	*upkeep = (struct rc_upkeep){ .mutex = PTHREAD_MUTEX_INITIALIZER };
	list_init(&upkeep->watched);
	cond_init_monotonic(&upkeep->wake);
}

int dca__rc_upkeep_start(struct rc_context *context)
{
	struct rc_upkeep *upkeep = &context->upkeep;
	int error = start_thread_without_signals(&upkeep->thread, thread_main,
						 context);

	upkeep->has_thread = !error;
	return -error;
}

void dca__rc_upkeep_fini(struct rc_upkeep *upkeep)
{
	if (!upkeep->has_thread)
		return;
	pthread_mutex_lock(&upkeep->mutex);
	upkeep->is_stopping = true;
	pthread_cond_signal(&upkeep->wake);
	pthread_mutex_unlock(&upkeep->mutex);
	pthread_join(upkeep->thread, NULL);
	pthread_cond_destroy(&upkeep->wake);
}

void dca__rc_watch(struct rc_upkeep *upkeep, struct rc_watch *watch)
{
	pthread_mutex_lock(&upkeep->mutex);
	watch->quiet_since_ns = 0;
	list_add_tail(&upkeep->watched, &watch->node);
	if (upkeep->is_resting)
		pthread_cond_signal(&upkeep->wake);
	upkeep->is_resting = false;
	pthread_mutex_unlock(&upkeep->mutex);
}

void dca__rc_unwatch(struct rc_upkeep *upkeep, struct rc_watch *watch)
{
	pthread_mutex_lock(&upkeep->mutex);
	list_remove(&watch->node);
	pthread_mutex_unlock(&upkeep->mutex);
}
