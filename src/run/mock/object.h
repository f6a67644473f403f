/* SPDX-License-Identifier: BSD-2-Clause */
/* Contexts, what all their objects have in common, and queues of events. */
#ifndef DCA_RUN_MOCK_OBJECT_H
#define DCA_RUN_MOCK_OBJECT_H

#include "nic.h"

struct nic_object {
	struct list node; /* In its context's list of its kind. */
	struct list events; /* About it, and not read yet. */
	enum nic_kind kind;
	uint32_t handle;
	uint32_t users; /* Objects that must be destroyed first. */
	uint32_t unacked; /* Events that have been read. */
};

/*
 * A completion channel, or a context's asynchronous events. Whenever there is no
 * reader, the eventfd is readable just if there are events.
 */
struct event_queue {
	struct list events;
	struct list readers; /* threads that are blocked on @fd */
	int fd;
};

struct nic_context {
	struct list node;
	struct list objects[NIC_KINDS];
	struct event_queue async;
	struct verbs_context verbs;
};

struct nic_pd {
	struct nic_object object;
	struct ibv_pd ibv;
};

static inline struct nic_context *to_context(struct ibv_context *context)
{
	return container_of(context, struct nic_context, verbs.context);
}

static inline struct nic_pd *to_pd(struct ibv_pd *pd)
{
	return container_of(pd, struct nic_pd, ibv);
}

/* Gives @size zeroed bytes that begin with a struct nic_object, or NULL. */
void *dca__nic_object_new(struct ibv_context *context, enum nic_kind kind,
			  size_t size);
/* Its unread events go with it. */
void dca__nic_object_free(struct nic_object *object);
/*
 * The body of a verb that destroys @object, by @release. As libibverbs does, it
 * waits until the object's events are acknowledged. It takes the lock itself.
 */
int dca__nic_destroy(enum dca_nic_call call, const void *argument,
		     struct nic_object *object,
		     void (*release)(struct nic_object *));

int dca__nic_events_open(struct event_queue *queue);
void dca__nic_events_close(struct event_queue *queue);
/* The device is gone, so no completion will wake them. */
void dca__nic_wake_readers(void);
/* @about is NULL for an event of the port or the device. */
void dca__nic_raise(struct event_queue *queue, struct nic_object *about,
		    struct ibv_async_event event);
void dca__nic_raise_everywhere(enum ibv_event_type type);
/* Drops the lock to wait, as the descriptor's own flags and signals allow. */
int dca__nic_read_event(struct event_queue *queue,
			struct ibv_async_event *event);
/* It takes the lock itself. */
void dca__nic_ack(struct nic_object *object, uint32_t count);

#endif
