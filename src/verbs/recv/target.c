// SPDX-License-Identifier: BSD-2-Clause
/* How many receives an elastic queue keeps: it rises at once, and falls slowly. */
#include "../../core/pool/loan.h"
#include "queue.h"

/* The target rises so many times over when the load passes half of it. */
#define GROWTH UINT64_C(4)
/* The target falls to so many times the load. */
#define HEADROOM UINT64_C(4)

/* An SRQ's ceiling leaves half of the pool, but private queues may be many. */
static bool may_grow_to(const struct recv_queue *queue, uint32_t target)
{
	return queue->srq ||
	       dca__is_fair_share(queue->hub->pool,
				  (uint64_t)target * queue->buffer_size,
				  queue->buffer_size);
}

/*
 * The load is how many receives were needed at once. An empty queue hides how many
 * more were, and each step that falls short costs the peers an RNR pause, so the
 * steps are large.
 */
void dca__recv_note_load(struct recv_queue *queue, uint32_t epoch)
{
	struct load *load = &queue->load;
	uint32_t arrived = (uint32_t)(queue->first_posted - load->first_posted);
	uint32_t needed, target;

	/* No timer watches a private queue, or idle ones would cost something. */
	if (queue->qp)
		dca__recv_review_target(queue);
	load->run = min_u32((epoch == load->epoch ? load->run : 0) + arrived,
			    queue->ceiling);
	load->epoch = epoch;
	load->first_posted = queue->first_posted;
	/* Those that the program has yet to see were needed at once too. */
	needed = max_u32(load->run, queue->pending - recv_posted(queue));
	load->peak = max_u32(load->peak, needed);
	if (2 * needed <= queue->target || queue->target == queue->ceiling)
		return;
	target = (uint32_t)min_u64(GROWTH * queue->target, queue->ceiling);
	if (!may_grow_to(queue, target))
		return;
	queue->target = target;
	queue->stats.growths++;
}

static bool pool_is_short(const struct hub *hub)
{
	struct dca_service_info info = { .struct_size = sizeof(info) };

	return !dca_service_query(hub->service, &info) && info.waiters;
}

void dca__recv_review_target(struct recv_queue *queue)
{
	uint64_t period_ns = queue->hub->info.idle_ns / 2;
	uint64_t now_ns = queue->qp ? coarse_ns() : monotonic_ns();
	struct load *load = &queue->load;
	uint64_t wanted;

	if (now_ns < load->period_end_ns)
		return;
	/* No traffic came to end the periods since. */
	if (queue->qp && now_ns - load->period_end_ns > period_ns)
		load->peak = load->earlier_peak = 0;
	wanted = max_u64(HEADROOM * max_u32(load->peak, load->earlier_peak),
			 queue->least);
	if (queue->target > queue->least && pool_is_short(queue->hub))
		wanted = queue->least;
	load->earlier_peak = load->peak;
	load->peak = 0;
	load->period_end_ns = time_after(now_ns, period_ns);
	if (wanted < queue->target &&
	    (wanted == queue->least || 2 * wanted <= queue->target)) {
		queue->target = (uint32_t)wanted;
		queue->stats.shrinks++;
	}
}
