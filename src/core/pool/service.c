// SPDX-License-Identifier: BSD-2-Clause
/* Services: layers above the core that share a pool's upkeep and its events. */
#include <limits.h>
#include <stdlib.h>

#include "../qp/lease_wait.h"
#include "upkeep.h"

static struct dca_service *service_of(struct list *node)
{
	return container_of(node, struct dca_service, node);
}

struct inbox *dca__inbox_of(struct dca_pool *pool, struct dca_service *service)
{
	if (!service)
		return &pool->set.queue.inbox;
	list_for_each(node, &pool->services) {
		if (service_of(node) == service)
			return &service->inbox;
	}
	return NULL;
}

uint32_t dca__inbox_take(struct dca_pool *pool, struct inbox *inbox,
			 uint32_t max, struct dca_event *events)
{
	uint32_t count = 0;

	for (; count < max && inbox_has_events(inbox); count++) {
		struct waiter *qp = first_waiter(&inbox->qps),
			      *lease = first_waiter(&inbox->leases);

		if (lease && (!qp || lease->rank < qp->rank)) {
			events[count] = (struct dca_event){
				.user_data = lease_waiter_of(lease)->user_data,
				.lease_id = lease_waiter_of(lease)->id,
				.kind = DCA_EVENT_LEASE,
			};
			dca__lease_end_wait(&pool->set, events[count].lease_id);
		} else {
			events[count] = (struct dca_event){
				.user_data = qp_user_data(qp_of_waiter(qp)),
				.kind = DCA_EVENT_TURN
			};
			dca__queue_move(&pool->set, qp, WAIT_TOLD);
		}
	}
	return count;
}

/*
 * These two bracket an op of a service, which runs as if the pool's call had
 * ended. A thread that was cancelled in it would leave the service busy for good.
 */
static int begin_op(struct dca_service *service)
{
	service->ops_running++;
	dca__pool_leave(service->pool);
	return defer_cancel();
}

static void end_op(struct dca_service *service, int cancel_state)
{
	allow_cancel(cancel_state);
	pool_enter(service->pool);
	service->ops_running--;
	dca__device_notify(&service->pool->device);
}

/* Works out when the first service is due. */
static void plan(struct dca_pool *pool)
{
	pool->alarm.services_ns = NEVER;
	list_for_each(node, &pool->services) {
		const struct dca_service *service = service_of(node);

		pool->alarm.services_ns = min_u64(
			pool->alarm.services_ns,
			inbox_has_events(&service->inbox) ? 0 :
							    service->due_ns);
	}
}

void dca__services_run(struct dca_pool *pool)
{
	uint64_t now_ns = monotonic_ns();

	if (now_ns < pool->alarm.services_ns || pool->device.forked)
		return;
	/* The thread that is at it plans again when it is done. */
	pool->alarm.services_ns = NEVER;
	if (pool->servicing)
		return;
	dca__job_begin(&pool->device, &pool->servicing);
	list_for_each(node, &pool->services) {
		struct dca_service *service = service_of(node);
		uint64_t next_ns;
		int cancel_state;

		if (now_ns < service->due_ns &&
		    !inbox_has_events(&service->inbox))
			continue;
		service->due_ns = NEVER;
		cancel_state = begin_op(service);
		next_ns = service->ops.upkeep(service->context, now_ns);
		end_op(service, cancel_state);
		service->due_ns = min_u64(service->due_ns, next_ns);
	}
	dca__job_end(&pool->device, &pool->servicing);
	plan(pool);
	if (pool->alarm.promise_omits_services &&
	    pool->alarm.services_ns != NEVER)
		dca__alarm_wake_for_upkeep(pool);
	pool->alarm.promise_omits_services = false;
}

static void set_has_events(struct dca_service *service, bool has_events)
{
	service->pool->alarm.services_with_events +=
		(uint32_t)(has_events - service->has_events);
	service->has_events = has_events;
}

uint32_t dca__services_take_events(struct dca_pool *pool, uint32_t max,
				   struct dca_event *events)
{
	uint32_t count = 0;

	list_for_each(node, &pool->services) {
		struct dca_service *service = service_of(node);
		int cancel_state;

		if (!pool->alarm.services_with_events)
			break;
		if (!service->has_events)
			continue;
		set_has_events(service, false);
		cancel_state = begin_op(service);
		count += min_u32(service->ops.take_events(service->context,
							  max - count,
							  events + count),
				 max - count);
		end_op(service, cancel_state);
		if (count == max) {
			/* It may have more, but the others go first. */
			set_has_events(service, true);
			list_move_tail(&pool->services, &service->node);
			break;
		}
	}
	return count;
}

void dca__services_dump(struct dca_pool *pool, struct dca_dump *dump)
{
	list_for_each(node, &pool->services) {
		struct dca_service *service = service_of(node);
		int cancel_state;

		if (!service->ops.dump)
			continue;
		cancel_state = begin_op(service);
		service->ops.dump(service->context, dump);
		end_op(service, cancel_state);
	}
}

/* Its pages count as registered and taken, though they lie in no mem. */
static void set_charge(struct dca_service *service, uint64_t pages)
{
	struct heap *heap = &service->pool->heap;
	struct dca_pool_stats *stats = &heap->device->stats;

	heap->mems.registered_pages += pages - service->charged_pages;
	heap->mems.taken_pages += pages - service->charged_pages;
	heap->has_more_room |= pages < service->charged_pages;
	service->charged_pages = pages;
	stats->peak_bytes = max_u64(stats->peak_bytes,
				    bytes_in(heap->mems.registered_pages));
}

static bool has_room_for(const struct dca_pool *pool, uint64_t pages)
{
	const struct pool_config *config = &pool->device.config;
	const struct mems *mems = &pool->heap.mems;
	uint64_t kept = mems->live_pages ? 0 : config->unit_pages;

	/* A control reserve is laid out only while no page counts as taken. */
	return !pool->set.queue.queued && !pool->heap.reserve.pages &&
	       pages <= dca__account_room(&pool->heap, ACCOUNT_BULK) &&
	       pages + kept <= config->cap_pages - mems->registered_pages;
}

int dca_service_charge(struct dca_service *service, uint64_t bytes)
{
	struct dca_pool *pool;
	uint64_t pages;
	int ret = 0;

	if (!service)
		return -EINVAL;
	pool = service->pool;
	pages = round_up(pages_for(bytes), pool->device.config.unit_pages);
	pool_enter(pool);
	if (pages > service->charged_pages) {
		/* A mem that is being registered is not counted yet. */
		ret = dca__resize_begin(&pool->heap);
		dca__resize_end(&pool->heap);
		if (!ret &&
		    !has_room_for(pool,
				  sub_or_zero(pages, service->charged_pages)))
			ret = -EAGAIN;
	}
	if (!ret)
		set_charge(service, pages);
	dca__pool_leave(pool);
	return ret;
}

int dca_service_create(struct dca_pool *pool, const struct dca_service_ops *ops,
		       void *context, struct dca_service **service)
{
	struct dca_service_ops known;
	struct dca_service *new;
	bool lost;

	if (!pool || !service || dca_struct_read(ops, sizeof(known), &known) ||
	    !known.upkeep || known.reserved)
		return -EINVAL;
	new = malloc(sizeof(*new));
	if (!new)
		return -ENOMEM;
	*new = (struct dca_service){
		.pool = pool, .ops = known, .context = context, .due_ns = NEVER
	};

	pool_enter(pool);
	lost = pool->device.lost;
	if (!lost) {
		dca__inbox_init(&pool->set.queue, &new->inbox);
		list_add_tail(&pool->services, &new->node);
		*service = new;
	}
	dca__pool_leave(pool);
	if (lost)
		free(new);
	return lost ? -ENODEV : 0;
}

int dca_service_destroy(struct dca_service *service)
{
	struct dca_pool *pool;
	bool busy;

	if (!service)
		return -EINVAL;
	pool = service->pool;
	pool_enter(pool);
	while (service->ops_running && !pool->device.forked)
		dca__device_sleep(&pool->device);
	busy = service->inbox.users && !pool->device.torn;
	if (!busy && !pool->device.torn) {
		set_has_events(service, false);
		set_charge(service, 0);
		list_remove(&service->inbox.node);
		list_remove(&service->node);
		free(service);
		if (!pool->servicing)
			plan(pool);
	}
	dca__pool_leave(pool);
	return busy ? -EBUSY : 0;
}

int dca_service_schedule(struct dca_service *service, uint64_t at_ns)
{
	struct dca_pool *pool;

	if (!service)
		return -EINVAL;
	pool = service->pool;
	pool_enter(pool);
	service->due_ns = min_u64(service->due_ns, at_ns);
	if (at_ns < pool->alarm.services_ns) {
		pool->alarm.services_ns = at_ns;
		dca__alarm_wake_for_upkeep(pool);
	}
	dca__pool_leave(pool);
	return 0;
}

int dca_service_notify(struct dca_service *service)
{
	if (!service || !service->ops.take_events)
		return -EINVAL;
	pool_enter(service->pool);
	if (!service->has_events)
		hooks_wake(&service->pool->device.hooks);
	set_has_events(service, true);
	dca__pool_leave(service->pool);
	return 0;
}

int dca_service_poll(struct dca_service *service, uint32_t max,
		     struct dca_event *events)
{
	uint32_t count;

	if (!service || (max && !events) || max > INT_MAX)
		return -EINVAL;
	pool_enter(service->pool);
	count = service->pool->device.torn ?
			0 :
			dca__inbox_take(service->pool, &service->inbox, max,
					events);
	dca__pool_leave(service->pool);
	return (int)count;
}

int dca_service_query(struct dca_service *service,
		      struct dca_service_info *info)
{
	const struct pool_config *config;
	struct dca_service_info found;
	struct dca_pool *pool;

	if (!service)
		return -EINVAL;
	pool = service->pool;
	config = &pool->device.config;
	pool_enter(pool);
	found = (struct dca_service_info){
		.unit_size = bytes_in(config->unit_pages),
		.min_size = bytes_in(config->floor_pages),
		.idle_ns = config->idle_ns,
		.waiters = pool->set.queue.queued,
		.device_lost = pool->device.lost,
	};
	dca__pool_leave(pool);
	return dca_struct_write(&found, sizeof(found), info);
}

void dca_service_log(struct dca_service *service, enum dca_log_level level,
		     const char *format, ...)
{
	va_list args;

	if (!service || !format)
		return;
	va_start(args, format);
	pool_enter(service->pool);
	dca__vlog(&service->pool->device.hooks, level, format, args);
	dca__pool_leave(service->pool);
	va_end(args);
}

uint64_t dca_service_room(const struct dca_service *service, bool control,
			  bool has_dest)
{
	if (!service)
		return 0;
	return bytes_in(dca__account_limit(
		&service->pool->heap, control ? ACCOUNT_CONTROL : ACCOUNT_BULK,
		has_dest));
}
