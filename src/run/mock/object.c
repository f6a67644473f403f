// SPDX-License-Identifier: BSD-2-Clause
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "object.h"
#include "queues.h"
#include "records.h"

struct nic_event {
	struct list in_queue, of_object;
	struct event_queue *queue;
	struct nic_object *about;
	struct ibv_async_event ibv;
};

/* Makes the descriptor agree with the list. */
static void update_descriptor(struct event_queue *queue)
{
	struct pollfd readable = { .fd = queue->fd, .events = POLLIN };
	int state = defer_cancel();
	eventfd_t count;

	/* After a removal the kernel wakes poll() too, and a read then fails. */
	if (!list_empty(&queue->events) || dca__nic.is_removed)
		eventfd_write(queue->fd, 1);
	else if (list_empty(&queue->readers) && poll(&readable, 1, 0) == 1)
		eventfd_read(queue->fd, &count);
	allow_cancel(state);
}

static void discard(struct nic_event *event)
{
	list_remove(&event->in_queue);
	list_remove(&event->of_object);
	dca__nic_record_put(event, sizeof(*event));
}

void *dca__nic_object_new(struct ibv_context *context, enum nic_kind kind,
			  size_t size)
{
	struct nic_object *object = calloc(1, size);

	if (!object)
		return NULL;
	object->kind = kind;
	object->handle = ++dca__nic.last_handle;
	list_init(&object->events);
	list_add_tail(&to_context(context)->objects[kind], &object->node);
	dca__nic.objects[kind]++;
	return object;
}

void dca__nic_object_free(struct nic_object *object)
{
	list_for_each_safe(node, &object->events) {
		struct nic_event *event =
			container_of(node, struct nic_event, of_object);
		struct event_queue *queue = event->queue;

		discard(event);
		if (list_empty(&queue->events))
			update_descriptor(queue);
	}
	dca__nic.objects[object->kind]--;
	list_remove(&object->node);
	free(object);
}

int dca__nic_destroy(enum dca_nic_call call, const void *argument,
		     struct nic_object *object,
		     void (*release)(struct nic_object *))
{
	int ret = nic_enter(call, argument);

	if (ret)
		return dca__nic_leave(ret);
	/* A caller that goes on would free memory which a peer can still reach. */
	if (object->users && object->kind == NIC_MR)
		dca__nic_violation(DCA_NIC_STILL_BOUND,
				   "a region has %u windows bound to it",
				   object->users);
	if (object->users)
		return dca__nic_leave(-EBUSY);
	while (object->unacked)
		cond_wait(&dca__nic.event_acked, &dca__nic.lock);
	release(object);
	return dca__nic_leave(0);
}

int dca__nic_events_open(struct event_queue *queue)
{
	list_init(&queue->events);
	list_init(&queue->readers);
	queue->fd = eventfd(0, EFD_CLOEXEC);
	return queue->fd < 0 ? -errno : 0;
}

void dca__nic_raise(struct event_queue *queue, struct nic_object *about,
		    struct ibv_async_event event)
{
	struct nic_event *record = dca__nic_record_get(sizeof(*record));

	/* The kernel too loses an event for which it has no memory. */
	if (!record)
		return;
	*record = (struct nic_event){ .queue = queue,
				      .about = about,
				      .ibv = event };
	list_init(&record->of_object);
	if (about)
		list_add_tail(&about->events, &record->of_object);
	list_add_tail(&queue->events, &record->in_queue);
	update_descriptor(queue);
}

void dca__nic_raise_everywhere(enum ibv_event_type type)
{
	const struct ibv_async_event event = { .element.port_num = NIC_PORT,
					       .event_type = type };

	list_for_each(node, &dca__nic.contexts)
		dca__nic_raise(
			&container_of(node, struct nic_context, node)->async,
			NULL, event);
}

/* A thread that is blocked on a descriptor. Its queue may be closed meanwhile. */
struct reader {
	struct list node;
	struct event_queue *queue; /* or NULL by now */
};

static void abandon_read(void *argument)
{
	struct reader *reader = argument;

	nic_lock();
	list_remove(&reader->node);
	if (reader->queue)
		update_descriptor(reader->queue);
	nic_unlock(0);
}

/* Gives -EBADF if the queue is gone. */
static int await_descriptor(struct event_queue *queue)
{
	struct reader reader = { .queue = queue };
	int fd = queue->fd, ret;
	eventfd_t count;

	list_add(&queue->readers, &reader.node);
	nic_unlock(0);
	pthread_cleanup_push(abandon_read, &reader);
	ret = eventfd_read(fd, &count) ? -errno : 0;
	pthread_cleanup_pop(0);
	nic_lock();
	list_remove(&reader.node);
	return reader.queue ? ret : -EBADF;
}

void dca__nic_events_close(struct event_queue *queue)
{
	int state = defer_cancel();

	list_for_each_safe(node, &queue->events)
		discard(container_of(node, struct nic_event, in_queue));
	list_for_each_safe(node, &queue->readers) {
		container_of(node, struct reader, node)->queue = NULL;
		list_remove(node);
	}
	close(queue->fd);
	allow_cancel(state);
}

void dca__nic_wake_readers(void)
{
	list_for_each(node, &dca__nic.contexts) {
		struct nic_context *context =
			container_of(node, struct nic_context, node);

		list_for_each(channel, &context->objects[NIC_CHANNEL])
			update_descriptor(&container_of(channel,
							struct nic_channel,
							object.node)
						   ->queue);
	}
}

int dca__nic_read_event(struct event_queue *queue,
			struct ibv_async_event *event)
{
	struct nic_event *oldest;

	while (list_empty(&queue->events)) {
		int ret = dca__nic.is_removed ? -EIO : await_descriptor(queue);

		if (ret == -EBADF)
			return ret;
		if (ret && list_empty(&queue->events)) {
			update_descriptor(queue);
			return ret;
		}
	}
	oldest = list_first(&queue->events, struct nic_event, in_queue);
	*event = oldest->ibv;
	if (oldest->about)
		oldest->about->unacked++;
	discard(oldest);
	update_descriptor(queue);
	return 0;
}

void dca__nic_ack(struct nic_object *object, uint32_t count)
{
	nic_lock();
	object->unacked -= min_u32(count, object->unacked);
	pthread_cond_broadcast(&dca__nic.event_acked);
	nic_unlock(0);
}
