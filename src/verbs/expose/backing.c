// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "backing.h"

/* They are searched one by one. */
#define MOST_SPARES 64U

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static struct backing *backing_of(struct list *node)
{
	return container_of(node, struct backing, node);
}

void dca__backings_init(struct backings *backings)
{
	*backings = (struct backings){ .lock = PTHREAD_MUTEX_INITIALIZER };
	list_init(&backings->spares);
}

/* Expects the lock. The pool counts whole units, so it seldom has to be told. */
static int charge(struct hub *hub, struct backings *backings, uint64_t bytes)
{
	uint64_t unit = hub->info.unit_size;

	if (div_round_up(bytes, unit) !=
	    div_round_up(backings->mapped_bytes, unit)) {
		int ret = dca_service_charge(hub->service, bytes);

		if (ret)
			return ret;
		/* Senders share what RLIMIT_MEMLOCK leaves. */
		dca__hub_budget(hub, false);
	}
	backings->mapped_bytes = bytes;
	return 0;
}

static void take_spare(struct backings *backings, struct backing *spare)
{
	list_remove(&spare->node);
	backings->spare_bytes -= spare->mapped;
	backings->spare_count--;
}

/* Expects the lock. One that the device keeps is tried again later. */
static bool free_spare(struct hub *hub, struct backings *backings,
		       struct backing *spare)
{
	if (dca__verbs_dereg_exact(hub->device, &spare->own)) {
		spare->spare_ns = monotonic_ns();
		list_move_tail(&backings->spares, &spare->node);
		return false;
	}
	take_spare(backings, spare);
	munmap(spare->addr, spare->mapped);
	charge(hub, backings, backings->mapped_bytes - spare->mapped);
	free(spare);
	return true;
}

uint64_t dca__backings_trim(struct hub *hub, struct backings *backings,
			    uint64_t before_ns)
{
	uint64_t oldest_ns = NEVER;

	pthread_mutex_lock(&backings->lock);
	list_for_each_safe(node, &backings->spares) {
		struct backing *spare = backing_of(node);

		if (spare->spare_ns >= before_ns ||
		    !free_spare(hub, backings, spare)) {
			oldest_ns = spare->spare_ns;
			break;
		}
	}
	pthread_mutex_unlock(&backings->lock);
	return oldest_ns;
}

void dca__backings_free(struct hub *hub, struct backings *backings)
{
	/* It is held only in a child, forked as another thread made a change. */
	if (pthread_mutex_trylock(&backings->lock))
		return;
	list_for_each_safe(node, &backings->spares) {
		struct backing *spare = backing_of(node);

		if (!hub_is_inherited(hub) &&
		    !dca__verbs_dereg_exact(hub->device, &spare->own))
			munmap(spare->addr, spare->mapped);
		free(spare);
	}
	pthread_mutex_unlock(&backings->lock);
}

/* The smallest spare that holds @size bytes, and under twice that; or NULL. */
static struct backing *reuse(struct backings *backings, uint8_t pd_index,
			     size_t size)
{
	struct backing *best = NULL;

	pthread_mutex_lock(&backings->lock);
	list_for_each(node, &backings->spares) {
		struct backing *spare = backing_of(node);

		if (spare->pd_index == pd_index && spare->mapped >= size &&
		    spare->mapped / 2 < size &&
		    (!best || spare->mapped <= best->mapped))
			best = spare;
	}
	if (best)
		take_spare(backings, best);
	pthread_mutex_unlock(&backings->lock);
	return best;
}

static int add_charge(struct hub *hub, struct backings *backings, size_t bytes)
{
	int ret;

	pthread_mutex_lock(&backings->lock);
	ret = charge(hub, backings, backings->mapped_bytes + bytes);
	pthread_mutex_unlock(&backings->lock);
	return ret;
}

static void refund(struct hub *hub, struct backings *backings, size_t bytes)
{
	pthread_mutex_lock(&backings->lock);
	charge(hub, backings, backings->mapped_bytes - bytes);
	pthread_mutex_unlock(&backings->lock);
}

static int register_own(struct hub *hub, struct backing *backing, size_t length,
			uint32_t access)
{
	int ret = dca__verbs_reg_exact(
		hub->device, hub->device->domains[backing->pd_index].pd,
		backing->addr, length, access, &backing->own);

	backing->region = backing->own.mr;
	/* The kernel has several words for a limit, and none of them can be waited out. */
	return ret == -EAGAIN || ret == -EPERM || ret == -ENOSPC ? -ENOMEM :
								   ret;
}

static int map(struct hub *hub, struct backings *backings, struct backing *new,
	       uint32_t length, uint32_t access)
{
	size_t size = (size_t)round_up(length, page_size());
	int ret = add_charge(hub, backings, size);

	if (ret)
		return ret;
	new->addr = mmap(NULL, size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ret = -ENOMEM;
	if (new->addr == MAP_FAILED)
		goto err_refund;
	/* Copy-on-write would part the parent from the pages that are pinned. */
	if (!madvise(new->addr, size, MADV_DONTFORK))
		ret = access ? register_own(hub, new, length, access) :
			       register_own(hub, new, size, IBV_ACCESS_MW_BIND);
	if (ret)
		goto err_unmap;
	new->mapped = size;
	return 0;

err_unmap:
	munmap(new->addr, size);
err_refund:
	refund(hub, backings, size);
	return ret;
}

static int lease(struct hub *hub, struct backing *new, uint32_t length,
		 uint32_t access)
{
	struct dca_mem mem = { .struct_size = sizeof(mem) };
	struct dca_lease first, kept;
	int ret = dca_lease_get(hub->pool, length, &first);

	if (ret)
		return ret;
	/* Only a second lease tells of the mem. */
	ret = dca_lease_share(hub->pool, first.id, &kept, &mem);
	dca_lease_put(hub->pool, first.id);
	if (ret)
		return ret;
	new->addr = memset(kept.addr, 0, length);
	new->lease_id = kept.id;
	new->region = verbs_regions(&mem)->on[new->pd_index];
	ret = access ? register_own(hub, new, length, access) : 0;
	if (ret)
		dca_lease_put(hub->pool, kept.id);
	return ret;
}

/* Gives back one piece of pinned memory that nobody uses, if there is one. */
static bool make_room(struct hub *hub, struct backings *backings)
{
	bool freed;

	pthread_mutex_lock(&backings->lock);
	freed = backings->spare_count &&
		free_spare(hub, backings, backing_of(backings->spares.next));
	pthread_mutex_unlock(&backings->lock);
	return freed || dca_pool_shrink(hub->pool, 0, NULL) > 0;
}

static bool is_shortage(int error)
{
	return error == -EAGAIN || error == -ENOMEM;
}

/* The errno does not tell the limits apart, and siw holds even root to memlock. */
static void log_refusal(struct hub *hub, uint8_t pd_index, uint32_t length,
			int error)
{
	struct ibv_device_attr limits = { 0 };
	char memlock[64];

	dca__verbs_describe_memlock(memlock, sizeof(memlock));
	ibv_query_device(hub->device->domains[pd_index].pd->context, &limits);
	dca_service_log(hub->service, DCA_LOG_WARNING,
			"cannot expose %" PRIu32
			" bytes (errno %d): %s, with %" PRIu64
			" pinned; the device has max_mr %d and max_mw %d",
			length, -error, memlock, dca__verbs_pinned_bytes(),
			limits.max_mr, limits.max_mw);
}

static bool should_map(const struct hub *hub, uint32_t length, uint32_t access)
{
	const struct dca_verbs_attr *hooks = &hub->device->attr;
	uint64_t unit = hub->info.unit_size;
	uint64_t cap = dca_service_room(hub->service, false, false);

	/* The pool keeps a unit for itself, and takes no charge beside a reserve. */
	return !hooks->map && !hooks->reg &&
	       cap == dca_service_room(hub->service, true, false) &&
	       (access || length > page_size()) &&
	       round_up(length, unit) + unit <= cap;
}

static int fill(struct hub *hub, struct backings *backings, struct backing *new,
		uint32_t length, uint32_t access)
{
	int ret = -EAGAIN;

	if (should_map(hub, length, access)) {
		do
			ret = map(hub, backings, new, length, access);
		while (is_shortage(ret) && make_room(hub, backings));
	}
	if (is_shortage(ret))
		ret = lease(hub, new, length, access);
	return ret;
}

int dca__backing_get(struct hub *hub, struct backings *backings,
		     uint8_t pd_index, uint32_t length, uint32_t access,
		     struct backing **out)
{
	struct backing *new =
		access ? NULL :
			 reuse(backings, pd_index,
			       (size_t)round_up(length, page_size()));
	int ret;

	if (new) {
		memset(new->addr, 0, length);
		*out = new;
		return 0;
	}
	new = calloc(1, sizeof(*new));
	if (!new)
		return -ENOMEM;
	new->pd_index = pd_index;
	new->for_window = !access;
	ret = fill(hub, backings, new, length, access);
	if (!ret) {
		*out = new;
		return 0;
	}
	free(new);
	/* A region is the last resort, so only its refusal is the caller's. */
	if (access && ret != -EAGAIN && ret != -E2BIG && ret != -ENODEV)
		log_refusal(hub, pd_index, length, ret);
	return ret;
}

static bool has_too_many_spares(const struct hub *hub,
				const struct backings *backings)
{
	uint64_t in_use = backings->mapped_bytes - backings->spare_bytes;

	return backings->spare_count > MOST_SPARES ||
	       backings->mapped_bytes >
		       max_u64(2 * in_use, hub->info.unit_size);
}

static void keep_spare(struct hub *hub, struct backings *backings,
		       struct backing *spare)
{
	uint64_t now_ns = monotonic_ns();
	bool is_first;

	pthread_mutex_lock(&backings->lock);
	spare->spare_ns = now_ns;
	list_add_tail(&backings->spares, &spare->node);
	backings->spare_bytes += spare->mapped;
	is_first = !backings->spare_count++;
	/* The newest stays whatever its size, for a caller who repeats itself. */
	list_for_each_safe(node, &backings->spares) {
		if (node == &spare->node ||
		    !has_too_many_spares(hub, backings) ||
		    !free_spare(hub, backings, backing_of(node)))
			break;
	}
	pthread_mutex_unlock(&backings->lock);
	if (is_first)
		dca_service_schedule(hub->service,
				     time_after(now_ns, hub->info.idle_ns));
}

int dca__backing_put(struct hub *hub, struct backings *backings,
		     struct backing *backing)
{
	int ret;

	if (backing->mapped && backing->for_window) {
		keep_spare(hub, backings, backing);
		return 0;
	}
	ret = dca__verbs_dereg_exact(hub->device, &backing->own);
	if (ret)
		return ret;
	if (backing->mapped) {
		munmap(backing->addr, backing->mapped);
		refund(hub, backings, backing->mapped);
	} else {
		dca_lease_put(hub->pool, backing->lease_id);
	}
	free(backing);
	return 0;
}
