// SPDX-License-Identifier: BSD-2-Clause
/* The records of a receive queue, from a post until the lease is handed over. */
#include <string.h>

#include "../../core/pool/loan.h"
#include "queue.h"

/* FIT moves a message that fills under one part in so many of its buffer. */
#define FIT_RATIO 4U
/* For overtaken receives to complete, before upkeep looks for them. */
#define SWEEP_DELAY_NS (2 * NS_PER_MS)

int dca__recv_init(struct recv_queue *queue, uint32_t room, uint32_t flags)
{
	queue->mask = (1U << log2_round_up(room)) - 1;
	queue->first_id = first_wr_id(queue);
	queue->next_id = queue->first_posted = queue->first_id;
	queue->load.first_posted = queue->first_id;
	queue->target = queue->least;
	queue->store = &queue->hub->pool->set.store;
	queue->lease_size = max_u32(queue->buffer_size, sizeof(uint64_t));
	if (flags & DCA_VERBS_RECEIVE_FIT)
		queue->fits_below = queue->buffer_size / FIT_RATIO;
	queue->due_ns = NEVER;
	map_init(&queue->stragglers);
	list_init(&queue->straggler_list);
	list_init(&queue->tended_node);
	queue->ring = calloc(queue->mask + 1, sizeof(*queue->ring));
	return queue->ring ? 0 : -ENOMEM;
}

void dca__recv_free(struct recv_queue *queue)
{
	struct hub *hub = queue->hub;

	dca__recv_cancel_waits(queue);
	for (uint32_t i = 0; i <= queue->mask; i++) {
		if (queue->ring[i])
			dca_lease_put(hub->pool, queue->ring[i]);
	}
	list_for_each_safe(node, &queue->straggler_list) {
		struct straggler *straggler =
			container_of(node, struct straggler, node);

		dca_lease_put(hub->pool, straggler->lease_id);
		free(straggler);
	}
	map_free(&queue->stragglers);
	free(queue->ring);
	if (hub_is_inherited(hub))
		return;
	pthread_mutex_lock(&hub->lock);
	hub->tended_count -= !list_empty(&queue->tended_node);
	list_remove(&queue->tended_node);
	pthread_mutex_unlock(&hub->lock);
}

void dca__recv_ask_upkeep(struct recv_queue *queue, uint64_t delay_ns)
{
	uint64_t due_ns = time_after(monotonic_ns(), delay_ns);
	struct hub *hub = queue->hub;
	bool sooner;

	if (delay_ns == NEVER)
		return;
	pthread_mutex_lock(&hub->lock);
	sooner = due_ns < queue->due_ns;
	if (sooner)
		queue->due_ns = due_ns;
	if (list_empty(&queue->tended_node)) {
		list_add_tail(&hub->tended, &queue->tended_node);
		hub->tended_count++;
	}
	pthread_mutex_unlock(&hub->lock);
	if (sooner)
		dca_service_schedule(hub->service, due_ns);
}

static bool ring_covers(const struct recv_queue *queue, uint64_t id)
{
	return queue->next_id - 1 - id < queue->mask + 1 - queue->waiting;
}

int dca__recv_evict(struct recv_queue *queue, uint64_t id)
{
	uint64_t *slot = recv_slot(queue, id);
	struct straggler *straggler;

	if (!*slot || !ring_covers(queue, id))
		return 0;
	straggler = malloc(sizeof(*straggler));
	if (!straggler)
		return -ENOMEM;
	*straggler = (struct straggler){ .id = id, .lease_id = *slot };
	if (map_add(&queue->stragglers, &straggler->id)) {
		free(straggler);
		return -ENOMEM;
	}
	list_add_tail(&queue->straggler_list, &straggler->node);
	*slot = 0;
	return 0;
}

static uint64_t take_straggler(struct recv_queue *queue, uint64_t id)
{
	uint64_t *key = map_find(&queue->stragglers, id), lease_id;
	struct straggler *straggler;

	if (!key)
		return 0;
	straggler = container_of(key, struct straggler, id);
	lease_id = straggler->lease_id;
	queue->pending += straggler->is_aside;
	queue->stats.set_aside -= straggler->is_aside;
	map_remove(&queue->stragglers, key);
	list_remove(&straggler->node);
	free(straggler);
	return lease_id;
}

uint64_t dca__recv_take_overtaken(struct recv_queue *queue, uint64_t id)
{
	uint64_t *slot = recv_slot(queue, id), lease_id = *slot;

	if (!lease_id || !ring_covers(queue, id))
		return take_straggler(queue, id);
	*slot = 0;
	return lease_id;
}

uint64_t dca__recv_arrive(struct recv_queue *queue, uint64_t id)
{
	if (id - queue->first_posted >= recv_posted(queue))
		return dca__recv_take_overtaken(queue, id);
	if (id == queue->first_posted)
		return recv_arrive_in_order(queue);
	queue->first_posted = id + 1;
	/* Those that it has overtaken are not replaced until upkeep has looked. */
	if (queue->srq && !queue->lacks_sweep) {
		queue->lacks_sweep = true;
		dca__recv_ask_upkeep(queue, SWEEP_DELAY_NS);
	}
	return dca__recv_take_overtaken(queue, id);
}

void dca__recv_cancel_waits(struct recv_queue *queue)
{
	if (queue->waiting)
		__atomic_sub_fetch(&queue->hub->hungry, 1, __ATOMIC_RELAXED);
	while (queue->waiting) {
		uint64_t *slot =
			recv_slot(queue, queue->next_id + --queue->waiting);

		dca_lease_put(queue->hub->pool, *slot);
		*slot = 0;
	}
}

void dca__recv_stop(struct recv_queue *queue)
{
	queue->least = queue->target = queue->ceiling = queue->steady = 0;
	dca__recv_cancel_waits(queue);
}

/* The buffer goes back to the pool, where the refill that follows finds it. */
static uint64_t fit(struct dca_pool *pool, const struct ibv_wc *wc,
		    uint64_t lease_id)
{
	/* A write with immediate data puts nothing in its receive. */
	uint32_t length = wc->opcode == IBV_WC_RECV ? wc->byte_len : 0;
	struct dca_lease buffer, small;

	if (dca_lease_get(pool, max_u32(length, 1), &small))
		return lease_id;
	dca_lease_find(pool, lease_id, &buffer);
	memcpy(small.addr, buffer.addr, length);
	dca_lease_put(pool, lease_id);
	return small.id;
}

uint64_t dca__recv_finish(struct recv_queue *queue, const struct ibv_wc *wc,
			  uint64_t lease_id)
{
	if (!wc->status)
		return fit(queue->hub->pool, wc, lease_id);
	queue->undelivered++;
	/* Each receive that it were given now would only be flushed too. */
	if (queue->qp && wc->status == IBV_WC_WR_FLUSH_ERR)
		dca__recv_stop(queue);
	dca_lease_put(queue->hub->pool, lease_id);
	return lease_id;
}

void dca__recv_check(const struct recv_queue *queue)
{
	uint64_t leases = queue->stragglers.count;

	CHECK(queue->least <= queue->target && queue->target <= queue->ceiling);
	CHECK(recv_posted(queue) + queue->waiting <= queue->mask + 1);
	for (uint64_t id = queue->first_posted;
	     id < queue->next_id + queue->waiting; id++)
		CHECK(*recv_slot(queue, id));
	for (uint32_t i = 0; i <= queue->mask; i++)
		leases += queue->ring[i] != 0;
	CHECK(leases + queue->kept ==
	      queue->pending + queue->waiting + queue->stats.set_aside);
}
