// SPDX-License-Identifier: BSD-2-Clause
/* A random program's loop: it posts, naps, polls, and meets each lane's fate. */
#include <poll.h>
#include <sys/param.h>

#include "running.h"

#define MOST_BATCH 20
#define REST_MS 20
/* A sleep is cut into these, to look for faults of the device. It polls no CQ. */
#define SLICE_MS 100
#define SPINS_BEFORE_SLEEP 64
/* A close that ends sooner than this after the first post has no excuse. */
#define LATE_CLOSE_NS (100 * NS_PER_MS)

struct run run;

int call_library(int (*call)(void *argument), void *argument)
{
	int result;

	if (!run.through_libdca || !has_hazard(run.program, CANCELS) ||
	    roll(&run.dice, 4))
		return call(argument);
	run.is_wedged = !survives_cancellation(call, argument, &result);
	insist(!run.is_wedged, "a thread was cancelled inside the library");
	return result;
}

static void note_near(struct queue queue, struct runner *runner,
		      const struct ibv_wc *wc)
{
	uint64_t index;

	if (queue.wrapped) {
		insist(runner->near.real,
		       "lane %u has a completion after its close",
		       runner->index);
		expect_ok(dca_verbs_cq_find_qp(queue.wrapped, wc->qp_num,
					       &index));
		expect_eq(index, runner->index);
	}
	if (!note_send(runner, wc))
		note_receive(runner, wc);
}

/* The far end's sends have the largest wr_id, and its receives an index. */
static void note_far(struct runner *runner, const struct ibv_wc *wc)
{
	if (wc->status)
		insist(wc->wr_id != UINT64_MAX,
		       "lane %u: the peer's message %u ended with %s",
		       runner->index, runner->acknowledged,
		       ibv_wc_status_str(wc->status));
	else if (wc->wr_id == UINT64_MAX)
		runner->acknowledged++;
	else
		note_arrival(runner, wc);
}

static void note(struct queue queue, const struct ibv_wc *wc)
{
	run.steps++;
	for_each_runner(runner) {
		if (wc->qp_num == runner->near_number) {
			note_near(queue, runner, wc);
			return;
		}
		if (wc->qp_num == runner->far_number) {
			note_far(runner, wc);
			return;
		}
	}
	fail_program(run.program, "a completion of unknown QP %u", wc->qp_num);
}

struct polling {
	struct queue queue;
	int max;
	struct ibv_wc batch[MOST_BATCH];
};

static int poll_queue(void *argument)
{
	struct polling *call = argument;

	return queue_poll(call->queue, call->max, call->batch);
}

static void check_device(void)
{
	const char *fault;

	for_each_runner(runner) {
		if (runner->lane->fate == BAD_KEY)
			device_excuse_bad_keys();
	}
	fault = device_fault();
	insist(!fault, "%s", fault);
}

/* A batch that is not full means that the CQ is empty. */
static void drain(struct queue queue)
{
	struct polling call = { .queue = queue,
				.max = 1 + (int)roll(&run.dice, MOST_BATCH) };
	int count;

	do {
		count = queue.wrapped ? call_library(poll_queue, &call) :
					poll_queue(&call);
		if (count < 0)
			check_device();
		insist(count >= 0, "a poll gave %d", count);
		for (int i = 0; i < count; i++)
			note(queue, &call.batch[i]);
	} while (count == call.max);
}

static void drain_all(void)
{
	for (uint32_t i = 0; i < run.program->cq_count; i++)
		drain(run.queues[i]);
	drain(run.far_queue);
}

static int dispatch(void *event)
{
	return dca_pool_dispatch(pool, 1, event);
}

static void take_turns(void)
{
	struct dca_event event;

	while (call_library(dispatch, &event) > 0) {
		expect_eq(event.kind, DCA_EVENT_TURN);
		run.runners[event.user_data].is_refused = false;
	}
}

/* A pool with a thread needs a loop only to give turns. */
static int pool_fd(bool takes_turns)
{
	bool is_needed = run.program->pool_flags & DCA_POOL_NO_THREAD;

	for_each_runner(runner)
		is_needed |= takes_turns && runner->is_refused;
	return run.through_libdca && is_needed ? dca_pool_fd(pool) : -1;
}

/* Sleeps until the pool or @channel has news, and takes it. */
static void await_news(int pool_descriptor, struct ibv_comp_channel *channel,
		       int ms)
{
	struct pollfd fds[] = { { pool_descriptor, POLLIN, 0 },
				{ channel ? channel->fd : -1, POLLIN, 0 } };
	struct ibv_cq *cq;
	void *queue;

	poll(fds, COUNT_OF(fds), ms);
	if (fds[0].revents)
		take_turns();
	if (channel && fds[1].revents) {
		expect_ok(ibv_get_cq_event(channel, &cq, &queue));
		ibv_ack_cq_events(cq, 1);
		expect_ok(ibv_req_notify_cq(cq, 0));
		drain(*(struct queue *)queue);
	}
}

struct watch {
	uint64_t steps, since_ns;
	uint32_t idle_rounds;
};

/* Fails once nothing has happened for too long, and names @waiting. */
static void keep_watch(struct watch *watch, const struct runner *waiting,
		       const char *doing)
{
	if (run.steps != watch->steps || !watch->since_ns) {
		*watch = (struct watch){ run.steps, now_ns(), 0 };
		return;
	}
	if (++watch->idle_rounds % 16 == 0)
		check_device();
	if (now_ns() - watch->since_ns < device.patience_ns)
		return;
	check_device();
	fail_program(run.program, "%s, lane %u is stuck", doing,
		     waiting->index);
}

static bool is_delivered(const struct runner *runner)
{
	return runner->records[ARRIVALS].count >=
	       receives_due(runner->lane, MIN(runner->posted, runner->awaited));
}

/*
 * The near end neither posts nor polls until its peers have had all that it
 * posted. Unless they flood it, it has also taken all that they sent.
 */
static void nap(void)
{
	struct watch watch = { 0 };

	for_each_runner(runner) {
		while (!runner->is_done &&
		       (!is_delivered(runner) ||
			(!run.program->floods &&
			 runner->acknowledged < runner->sent))) {
			keep_watch(&watch, runner, "in a nap");
			await_news(pool_fd(false), NULL, !!watch.idle_rounds);
			drain(run.far_queue);
		}
	}
}

/* Long enough for the pool to find what is idle. */
static void rest(void)
{
	const uint64_t end_ns = now_ns() + REST_MS * NS_PER_MS;

	while (run.through_libdca && now_ns() < end_ns)
		await_news(pool_fd(false), NULL, 1);
}

static bool has_all_messages(const struct runner *runner)
{
	return runner->records[RECEIVES].count >= runner->lane->message_count &&
	       runner->acknowledged >= runner->lane->message_count;
}

static bool may_post(const struct runner *runner)
{
	/* Whether a message gets in before the QP ends would depend on timing. */
	if ((fails(runner->lane) || runner->lane->fate == CLOSED) &&
	    !has_all_messages(runner))
		return false;
	return runner->posted < runner->lane->count && !runner->is_refused;
}

/* It has posted all that it can, and the good requests have ended. */
static bool is_at_turning_point(const struct runner *runner)
{
	const struct lane *lane = runner->lane;

	return runner->posted > lane->good && !may_post(runner) &&
	       is_delivered(runner) &&
	       runner->records[SENDS].count >=
		       completions_due(lane, lane->good);
}

static bool others_are_done(void)
{
	for_each_runner(runner) {
		if (runner->lane->fate != STALLED && !runner->is_done)
			return false;
	}
	return true;
}

static bool has_all_completions(const struct runner *runner)
{
	const struct lane *lane = runner->lane;

	return runner->posted == lane->count &&
	       runner->records[SENDS].count >=
		       completions_due(lane, lane->count);
}

/* Plain verbs have no close that waits, so they wait for the last request. */
static bool close_when_posted(struct runner *runner)
{
	const struct lane *lane = runner->lane;
	const bool last_is_signaled = completions_due(lane, lane->count) >
				      completions_due(lane, lane->count - 1);

	if (runner->posted < lane->count ||
	    (!run.through_libdca &&
	     runner->records[SENDS].count <
		     completions_due(lane, lane->count) + !last_is_signaled))
		return false;
	close_near_end(runner);
	/*
	 * On a busy machine it was right to give up. And siw completes a send once
	 * TCP has it, which a close may yet drop, on plain verbs too.
	 */
	if ((run.through_libdca &&
	     now_ns() - runner->first_post_ns > LATE_CLOSE_NS) ||
	    (device.is_iwarp && !device.has_exact_timers))
		run.outcome->close_may_lose = true;
	return true;
}

/* Does what the lane's fate asks, if the time has come, and says if it has. */
static bool meet_fate(struct runner *runner)
{
	switch (runner->lane->fate) {
	case KILLED:
		if (!is_at_turning_point(runner))
			return false;
		move_to_err(runner->near.real);
		return true;
	case PEER_DIES:
		if (!is_at_turning_point(runner))
			return false;
		close_far_end(runner);
		return true;
	case STALLED:
		if (may_post(runner) || !others_are_done())
			return false;
		await_requests(runner, runner->lane->count);
		return true;
	case BAD_KEY:
		if (runner->records[SENDS].count <=
			    completions_due(runner->lane, runner->lane->good) ||
		    may_post(runner))
			return false;
		/* Linux 6.1's Soft-RoCE flushes late posts only when told to. */
		if (!run.through_libdca)
			move_to_err(runner->near.real);
		return true;
	case ABANDONED:
		return is_at_turning_point(runner) ||
		       (runner->posted == runner->lane->good &&
			runner->is_refused && is_delivered(runner) &&
			runner->records[SENDS].count ==
				completions_due(runner->lane, runner->posted));
	case CLOSED:
		return close_when_posted(runner);
	default:
		return true;
	}
}

static bool is_over(const struct runner *runner)
{
	const struct lane *lane = runner->lane;

	if (!runner->has_met_fate || !has_all_messages(runner))
		return false;
	if (lane->fate == CLOSED)
		return is_delivered(runner) || run.outcome->close_may_lose;
	if (lane->fate == ABANDONED)
		return true;
	/* Programs learn from a flushed receive that a connection has ended. */
	if (fails(lane) && !run.real_srq && !runner->flushed_receives)
		return false;
	return has_all_completions(runner) && is_delivered(runner);
}

static void finish(struct runner *runner)
{
	const struct lane *lane = runner->lane;

	runner->is_done = true;
	run.steps++;
	if (lane->peer_dies_midway && has_credit(runner)) {
		runner->sent++;
		device_send_midway(
			runner->far,
			sge_of((struct part){ lane->source, 2 * PATH_MTU }));
		close_far_end(runner);
	} else if (lane->fate == ABANDONED && lane->good % 2) {
		close_far_end(runner);
	}
	if (lane->closes_early && runner->near.real)
		close_near_end(runner);
}

static void advance(struct runner *runner)
{
	const bool hogs = runner->lane->fate == STALLED ||
			  runner->lane->fate == ABANDONED;
	uint32_t chains = hogs || !roll(&run.dice, 4) ? MOST_REQUESTS :
							1 + roll(&run.dice, 3);

	while (chains-- && may_post(runner))
		post_chain(runner);
	send_burst(runner);
	if (!runner->has_met_fate && meet_fate(runner)) {
		runner->has_met_fate = true;
		run.steps++;
	}
	if (is_over(runner))
		finish(runner);
}

/* With a channel, a CQ is polled only when it has said so. */
static void take_news(const struct watch *watch)
{
	if (run.channel) {
		await_news(pool_fd(true), run.channel,
			   watch->idle_rounds ? SLICE_MS : 0);
		return;
	}
	drain_all();
	await_news(pool_fd(true), NULL,
		   watch->idle_rounds > SPINS_BEFORE_SLEEP);
}

static void run_to_the_end(void)
{
	const struct program *program = run.program;
	struct watch watch = { 0 };

	for (uint32_t round = 0;; round++) {
		const struct runner *waiting = NULL;

		for_each_runner(runner) {
			if (!runner->is_done)
				advance(runner);
			if (!runner->is_done &&
			    (!waiting || waiting->lane->fate == STALLED))
				waiting = runner;
		}
		if (!waiting)
			break;
		keep_watch(&watch, waiting, "in the loop");
		if (has_hazard(program, NAPS) && !watch.idle_rounds &&
		    roll(&run.dice, 2))
			nap();
		take_news(&watch);
		if (program->rests && round == 1 + program->seed % 4)
			rest();
	}
	/* Anything more is one too many, which the comparison will show. */
	drain_all();
}

bool run_program(const struct program *program, struct ibv_mr *arena,
		 bool through_libdca, struct outcome *outcome)
{
	bool is_open;

	memset(outcome, 0, sizeof(*outcome));
	memset(&run, 0, sizeof(run));
	run.program = program;
	run.outcome = outcome;
	run.arena = arena;
	run.through_libdca = through_libdca;
	run.dice = dice_from(~program->seed);
	is_open = open_run();
	if (is_open)
		run_to_the_end();
	close_run();
	if (is_open)
		check_device();
	return is_open;
}
