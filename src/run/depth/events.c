// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "../base/direct.h"
#include "depth.h"
#include "events.h"

/* With the lock held: makes the descriptor say whether there is an event. */
static void refresh(struct depth_channel *channel)
{
	const bool is_due = !list_empty(&channel->raised) ||
			    channel->context->relay.error;
	eventfd_t unused;
	int cancel_state;

	/* A reader would take the count that keeps the read below from blocking. */
	if (!is_due && channel->readers)
		return;
	cancel_state = defer_cancel();
	eventfd_write(channel->ibv.fd, 1);
	if (!is_due)
		eventfd_read(channel->ibv.fd, &unused);
	allow_cancel(cancel_state);
}

static void raise_event(struct depth_cq *cq)
{
	if (!cq->events++)
		list_add_tail(&cq->channel->raised, &cq->raised);
	refresh(cq->channel);
}

static struct dca_verbs_cq_stats collect(const struct depth_cq *cq)
{
	if (cq->wrapped)
		dca_verbs_cq_collect(cq->wrapped);
	return cq_stats(cq);
}

/*
 * Whether the program is owed an event. Some devices also raise one for a
 * completion that was waiting when the CQ was armed.
 */
static bool has_news(const struct depth_cq *cq)
{
	const struct dca_verbs_cq_stats now = collect(cq);

	return now.polled + now.kept != cq->visible ||
	       (now.kept && now.hidden == cq->hidden);
}

static int arm_real(const struct depth_cq *cq, enum arming arming)
{
	return cq->context->ops.req_notify_cq(cq->ibv,
					      arming == ARMED_SOLICITED);
}

/* The layer's own completions are never solicited, so then every event is the program's. */
static bool passes_all(const struct depth_cq *cq)
{
	return !cq->wrapped || cq->arming == ARMED_SOLICITED ||
	       cq->arming == WAS_SOLICITED;
}

static bool is_for_program(const struct depth_cq *cq)
{
	/* Look again after arming, as a completion may have come just before. */
	return cq->arming != DISARMED &&
	       (has_news(cq) || arm_real(cq, cq->arming) || has_news(cq));
}

/* With the lock held. Gives a positive errno once the real channel has no event. */
static int relay_one(struct depth_context *context)
{
	struct ibv_cq *ibv;
	struct depth_cq *cq;
	void *unused;

	if (STOCK(ibv_get_cq_event, "1.1")(context->relay.real, &ibv, &unused))
		return errno ? errno : EIO;
	cq = table_find(ibv);
	/* The CQ cannot be destroyed until one of us acknowledges the event. */
	if (cq && cq->owed) {
		cq->owed--;
		raise_event(cq);
		arm_real(cq, cq->arming);
	} else if (cq && passes_all(cq)) {
		cq->arming = WAS_SOLICITED;
		raise_event(cq);
	} else if (cq && is_for_program(cq)) {
		cq->arming = DISARMED;
		raise_event(cq);
	} else {
		ibv_ack_cq_events(ibv, 1);
	}
	return 0;
}

static void relay_all(struct depth_context *context)
{
	const int cancel_state = defer_cancel();

	while (!relay_one(context))
		;
	allow_cancel(cancel_state);
}

int dca__depth_arm(struct ibv_cq *ibv, int solicited_only)
{
	const enum arming arming = solicited_only ? ARMED_SOLICITED : ARMED;
	struct depth_context *context = table_find(ibv->context);
	struct depth_cq *cq = table_find(ibv);
	int error;

	if (!cq || !cq->channel)
		return context->ops.req_notify_cq(ibv, solicited_only);
	if (context->is_inherited)
		return EACCES;
	context_lock(context);
	/* No count shows whether a solicited arming has fired, so look for its event. */
	if (arming == ARMED && cq->wrapped && passes_all(cq))
		relay_all(context);
	error = arm_real(cq, arming);
	if (!error) {
		const struct dca_verbs_cq_stats now = collect(cq);

		/* The last arming has fired, and the relay has yet to hear of it. */
		if (cq->arming == ARMED &&
		    now.polled + now.kept != cq->visible) {
			cq->owed++;
			cq->arming = arming;
		}
		cq->arming = cq->arming < arming ? arming : cq->arming;
		cq->visible = now.polled + now.kept;
		cq->hidden = now.hidden;
	}
	context_unlock(context);
	return error;
}

void dca__depth_expect_purge(struct depth_cq *cq)
{
	if (!cq || !cq->channel)
		return;
	context_lock(cq->context);
	if (cq_stats(cq).kept)
		cq->visible = UINT64_MAX;
	context_unlock(cq->context);
}

static void *run_relay(void *arg)
{
	struct depth_context *context = arg;
	struct pollfd fds[] = { { context->relay.stop_fd, POLLIN, 0 },
				{ context->relay.real->fd, POLLIN, 0 } };
	int error = 0;

	while (!error || error == EAGAIN) {
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[0].revents)
			return NULL;
		context_lock(context);
		error = relay_one(context);
		context_unlock(context);
		if (error == EAGAIN && fds[1].revents & (POLLERR | POLLHUP))
			error = EIO;
	}
	/* The device is gone, and nobody may go on waiting for it. */
	context_lock(context);
	context->relay.error = error;
	list_for_each(node, &context->channels)
		refresh(container_of(node, struct depth_channel, node));
	context_unlock(context);
	return NULL;
}

static void close_relay(struct relay *relay)
{
	if (relay->stop_fd >= 0)
		close(relay->stop_fd);
	STOCK(ibv_destroy_comp_channel, "1.0")(relay->real);
	relay->real = NULL;
}

static int start_relay(struct depth_context *context)
{
	struct relay *relay = &context->relay;
	int error;

	relay->real = STOCK(ibv_create_comp_channel, "1.0")(context->ibv);
	if (!relay->real)
		return -errno;
	relay->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (relay->stop_fd < 0 || fcntl(relay->real->fd, F_SETFL, O_NONBLOCK))
		error = errno;
	else
		error = start_thread_without_signals(&relay->thread, run_relay,
						     context);
	if (error)
		close_relay(relay);
	return -error;
}

static void free_channel(struct depth_channel *channel)
{
	dca__depth_table_remove(&channel->ibv);
	list_remove(&channel->node);
	if (channel->ibv.fd >= 0)
		close(channel->ibv.fd);
	channel->ibv.fd = -1;
	/* A thread may stay blocked on it until it is cancelled, if ever. */
	channel->context->has_lost_readers |= channel->readers != 0;
	if (!channel->readers)
		free(channel);
}

struct ibv_comp_channel *dca__depth_create_comp_channel(struct ibv_context *ibv)
{
	struct depth_context *context = serving(ibv);
	struct depth_channel *channel;
	int cancel_state, ret;

	if (!context || dca__direct_is_used(context->ops.post_send))
		return STOCK(ibv_create_comp_channel, "1.0")(ibv);
	channel = malloc(sizeof(*channel));
	if (!channel)
		return NULL;
	*channel = (struct depth_channel){
		.ibv = { .context = ibv, .fd = eventfd(0, EFD_CLOEXEC) },
		.context = context,
	};
	ret = channel->ibv.fd < 0 ?
		      -errno :
		      dca__depth_table_add(&channel->ibv, channel);
	list_init(&channel->raised);

	cancel_state = defer_cancel();
	context_lock(context);
	list_add(&context->channels, &channel->node);
	if (!ret && !context->relay.real)
		ret = start_relay(context);
	if (ret)
		free_channel(channel);
	context_unlock(context);
	allow_cancel(cancel_state);
	return ret ? no_object(ret) : &channel->ibv;
}

int dca__depth_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
	struct depth_channel *channel = table_find(ibv);
	struct depth_context *context;
	int cancel_state, error;

	if (!channel)
		return STOCK(ibv_destroy_comp_channel, "1.0")(ibv);
	context = channel->context;
	cancel_state = defer_cancel();
	context_lock(context);
	error = ibv->refcnt ? EBUSY : 0;
	if (!error)
		free_channel(channel);
	context_unlock(context);
	allow_cancel(cancel_state);
	return error;
}

void dca__depth_close_channels(struct depth_context *context)
{
	struct relay *relay = &context->relay;

	if (relay->real && !context->is_inherited) {
		eventfd_write(relay->stop_fd, 1);
		pthread_join(relay->thread, NULL);
	}
	/* If CQs are left, the real channel stays as the program's own would have. */
	if (relay->real)
		close_relay(relay);
	list_for_each_safe(node, &context->channels)
		free_channel(container_of(node, struct depth_channel, node));
}

void dca__depth_join_channel(struct depth_cq *cq)
{
	struct depth_channel *channel = cq->channel;

	if (!channel)
		return;
	cq->ibv->channel = &channel->ibv;
	channel->ibv.refcnt++;
}

void dca__depth_leave_channel(struct depth_cq *cq)
{
	struct depth_channel *channel = cq->channel;

	if (!channel)
		return;
	cq->ibv->channel = cq->context->relay.real;
	channel->ibv.refcnt--;
	if (!cq->events)
		return;
	ibv_ack_cq_events(cq->ibv, cq->events);
	cq->events = 0;
	list_remove(&cq->raised);
	/* A child shares the descriptor with its parent. */
	if (!cq->context->is_inherited)
		refresh(channel);
}

static void stop_reading(void *arg)
{
	struct depth_channel *channel = arg;

	context_lock(channel->context);
	channel->readers--;
	refresh(channel);
	context_unlock(channel->context);
}

/* It blocks, restarts and is cancelled just as a read of a real channel is. */
static int await_event(struct depth_channel *channel)
{
	eventfd_t unused;
	int error;

	channel->readers++;
	context_unlock(channel->context);
	pthread_cleanup_push(stop_reading, channel);
	error = eventfd_read(channel->ibv.fd, &unused) ? errno : 0;
	pthread_cleanup_pop(false);
	context_lock(channel->context);
	channel->readers--;
	return error;
}

static struct ibv_cq *take_event(struct depth_channel *channel)
{
	struct depth_cq *cq =
		list_first(&channel->raised, struct depth_cq, raised);

	list_remove(&cq->raised);
	if (--cq->events)
		list_add_tail(&channel->raised, &cq->raised);
	return cq->ibv;
}

int dca__depth_get_cq_event(struct ibv_comp_channel *ibv, struct ibv_cq **cq,
			    void **cq_context)
{
	struct depth_channel *channel = table_find(ibv);
	struct depth_context *context;
	int error = 0;

	if (!channel)
		return STOCK(ibv_get_cq_event, "1.1")(ibv, cq, cq_context);
	context = channel->context;
	if (context->is_inherited) {
		errno = EACCES;
		return -1;
	}
	context_lock(context);
	while (!error && list_empty(&channel->raised))
		error = context->relay.error ? context->relay.error :
					       await_event(channel);
	if (!error) {
		*cq = take_event(channel);
		*cq_context = (*cq)->cq_context;
	}
	refresh(channel);
	context_unlock(context);
	if (error)
		errno = error;
	return error ? -1 : 0;
}
