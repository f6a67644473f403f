// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "../post/watch.h"
#include "binding.h"
#include "exposure.h"

/* Upkeep looks at closing exposures ever more seldom, down to this. */
#define LONGEST_PAUSE_NS (256 * NS_PER_MS)

struct exposure {
	uint64_t id;
	uint32_t length, rkey;
	struct backing *backing;
	struct binding binding;
	struct list node; /* in exposed::closing */
	bool is_ready; /* dca_verbs_expose() has given it out */
	bool was_refused; /* its end, by the device */
};

/* One QP's exposures. */
struct exposed {
	struct dca_verbs_qp *qp;
	struct map open; /* by id */
	struct list closing; /* oldest first */
	struct list node; /* in exposures::with_closing, or in no list */
};

/* One hub's. The lock also guards every struct exposed, and what that holds. */
struct exposures {
	struct backings backings;
	pthread_mutex_t lock;
	struct binder binders[DCA_VERBS_MAX_PDS];
	uint64_t last_id;
	struct list with_closing;
	uint64_t look_ns, pause_ns; /* of upkeep's next look at those */
	uint64_t trim_ns; /* when spare windows are destroyed; or NEVER */
};

static struct exposures *exposures_of(const struct dca_verbs_qp *qp)
{
	return qp->cq->hub->exposures;
}

static struct binder *binder_of(const struct dca_verbs_qp *qp)
{
	return &exposures_of(qp)->binders[qp->pd_index];
}

int dca__exposures_create(struct hub *hub)
{
	struct exposures *new = malloc(sizeof(*new));

	if (!new)
		return -ENOMEM;
	*new = (struct exposures){ .lock = PTHREAD_MUTEX_INITIALIZER,
				   .look_ns = NEVER,
				   .trim_ns = NEVER };
	dca__backings_init(&new->backings);
	list_init(&new->with_closing);
	hub->exposures = new;
	return 0;
}

void dca__exposures_destroy(struct hub *hub)
{
	struct exposures *all = hub->exposures;
	int cancel_state;

	if (!all)
		return;
	cancel_state = defer_cancel();
	for (uint32_t i = 0; i < DCA_VERBS_MAX_PDS; i++) {
		if (all->binders[i].windows)
			dca_windows_destroy(all->binders[i].windows);
	}
	dca__backings_free(hub, &all->backings);
	allow_cancel(cancel_state);
	free(all);
}

/* Has upkeep run within @pause_ns, for the job whose time is *@due_ns. */
static void ask_upkeep(struct hub *hub, uint64_t *due_ns, uint64_t pause_ns)
{
	uint64_t at_ns = time_after(monotonic_ns(), pause_ns);

	if (at_ns < *due_ns) {
		*due_ns = at_ns;
		dca_service_schedule(hub->service, at_ns);
	}
}

/* Frees a closing exposure if its key is dead. Gives as dca__binding_end() does. */
static int try_to_end(struct dca_verbs_qp *qp, struct exposure *exposure,
		      bool is_stopped)
{
	struct exposures *all = exposures_of(qp);
	struct hub *hub = qp->cq->hub;
	int ret = dca__binding_end(binder_of(qp), qp, is_stopped,
				   &exposure->binding);

	if (!ret)
		ret = dca__backing_put(hub, &all->backings, exposure->backing);
	if (ret && ret != -EINPROGRESS && !exposure->was_refused) {
		exposure->was_refused = true;
		dca_service_log(
			hub->service, DCA_LOG_WARNING,
			"the device will not end an exposure of QP %" PRIu32
			" (errno %d), so its memory stays out of use",
			qp->real->qp_num, -ret);
	}
	if (ret)
		return ret;
	if (binder_of(qp)->windows)
		ask_upkeep(hub, &all->trim_ns, hub->info.idle_ns);
	WRITE_ONCE(qp->exposed_bytes, qp->exposed_bytes - exposure->length);
	list_remove(&exposure->node);
	free(exposure);
	return 0;
}

/* Requests end in order, so this stops at the first that waits for one. */
static int end_closing(struct exposed *exposed, bool is_stopped)
{
	int error = 0;

	list_for_each_safe(node, &exposed->closing) {
		int ret = try_to_end(exposed->qp,
				     container_of(node, struct exposure, node),
				     is_stopped);

		if (ret == -EINPROGRESS && !is_stopped)
			break;
		error = error ? error : ret;
	}
	if (list_empty(&exposed->closing))
		list_remove(&exposed->node);
	return error;
}

static void end_all_closing(struct exposures *all)
{
	list_for_each_safe(node, &all->with_closing)
		end_closing(container_of(node, struct exposed, node), false);
}

/* Has upkeep look after the QP's closing exposures, if it has any. */
static void watch_closing(struct exposed *exposed)
{
	struct exposures *all = exposures_of(exposed->qp);

	if (list_empty(&exposed->closing))
		return;
	list_move_tail(&all->with_closing, &exposed->node);
	all->pause_ns = TICK_NS;
	ask_upkeep(exposed->qp->cq->hub, &all->look_ns, TICK_NS);
}

static void trim_windows(struct exposures *all, uint64_t now_ns)
{
	all->trim_ns = NEVER;
	for (uint32_t i = 0; i < DCA_VERBS_MAX_PDS; i++) {
		if (all->binders[i].windows)
			dca_windows_maintain(all->binders[i].windows, now_ns,
					     NULL);
	}
}

uint64_t dca__exposures_tend(struct hub *hub, bool has_waiters)
{
	uint64_t now_ns = monotonic_ns(), idle_ns = hub->info.idle_ns;
	struct exposures *all = hub->exposures;
	uint64_t next_ns, spare_ns;

	/* Whoever has it may be waiting for the device, and other upkeep must not. */
	if (pthread_mutex_trylock(&all->lock))
		return now_ns + TICK_NS;
	if (now_ns >= all->look_ns) {
		end_all_closing(all);
		all->pause_ns = min_u64(2 * all->pause_ns, LONGEST_PAUSE_NS);
		all->look_ns = list_empty(&all->with_closing) ?
				       NEVER :
				       now_ns + all->pause_ns;
	}
	if (now_ns >= all->trim_ns)
		trim_windows(all, now_ns);
	next_ns = min_u64(all->look_ns, all->trim_ns);
	pthread_mutex_unlock(&all->lock);

	spare_ns = dca__backings_trim(
		hub, &all->backings,
		has_waiters ? NEVER : sub_or_zero(now_ns, idle_ns));
	return spare_ns == NEVER ?
		       next_ns :
		       min_u64(next_ns, time_after(spare_ns, idle_ns));
}

/* Expects the lock. Gives the exposure its id, so that nothing can fail later. */
static int enlist(struct dca_verbs_qp *qp, struct exposure *exposure)
{
	if (!qp->exposed) {
		struct exposed *new = malloc(sizeof(*new));

		if (!new)
			return -ENOMEM;
		new->qp = qp;
		map_init(&new->open);
		list_init(&new->closing);
		list_init(&new->node);
		qp->exposed = new;
	}
	exposure->id = ++exposures_of(qp)->last_id;
	return map_add(&qp->exposed->open, &exposure->id);
}

static int open_window(struct dca_verbs_qp *qp, struct exposure *exposure,
		       uint32_t access)
{
	struct exposures *all = exposures_of(qp);
	struct hub *hub = qp->cq->hub;
	int ret = dca__backing_get(hub, &all->backings, qp->pd_index,
				   exposure->length, 0, &exposure->backing);

	if (ret)
		return ret;
	pthread_mutex_lock(&all->lock);
	ret = dca__binding_begin(binder_of(qp), qp, exposure->backing,
				 exposure->length, access, &exposure->binding);
	pthread_mutex_unlock(&all->lock);
	if (ret)
		dca__backing_put(hub, &all->backings, exposure->backing);
	else
		exposure->rkey = exposure->binding.window->rkey;
	return ret;
}

/* Registering and zeroing take long, so no lock is held for them. */
static int open_exposure(struct dca_verbs_qp *qp, struct exposure *exposure,
			 uint32_t access, bool may_bind)
{
	int ret;

	if (may_bind && !open_window(qp, exposure, access))
		return 0;
	ret = dca__backing_get(qp->cq->hub, &exposures_of(qp)->backings,
			       qp->pd_index, exposure->length, access,
			       &exposure->backing);
	if (!ret)
		exposure->rkey = exposure->backing->region->rkey;
	return ret;
}

/* Returns whether other QPs had closing exposures, which may now be over. */
static bool reclaim(struct exposures *all)
{
	bool had_any;

	pthread_mutex_lock(&all->lock);
	had_any = !list_empty(&all->with_closing);
	end_all_closing(all);
	pthread_mutex_unlock(&all->lock);
	return had_any;
}

static int expose(struct dca_verbs_qp *qp, struct exposure *exposure,
		  uint32_t access, struct dca_verbs_exposure *out)
{
	struct exposures *all = exposures_of(qp);
	bool may_bind;
	int ret;

	pthread_mutex_lock(&all->lock);
	ret = enlist(qp, exposure);
	if (!ret)
		end_closing(qp->exposed, false);
	may_bind = dca__binding_is_possible(binder_of(qp), qp);
	pthread_mutex_unlock(&all->lock);
	if (ret)
		return ret;

	ret = open_exposure(qp, exposure, access, may_bind);
	if ((ret == -EAGAIN || ret == -ENOMEM) && reclaim(all))
		ret = open_exposure(qp, exposure, access, may_bind);

	pthread_mutex_lock(&all->lock);
	if (ret) {
		map_remove(&qp->exposed->open, &exposure->id);
	} else {
		exposure->is_ready = true;
		WRITE_ONCE(qp->exposed_bytes,
			   qp->exposed_bytes + exposure->length);
		*out = (struct dca_verbs_exposure){
			.id = exposure->id,
			.addr = (uintptr_t)exposure->backing->addr,
			.length = exposure->length,
			.lkey = exposure->backing->region->lkey,
			.rkey = exposure->rkey,
		};
	}
	pthread_mutex_unlock(&all->lock);
	return ret;
}

/* What rules an exposure out, whatever else the pool holds. */
static int check(struct dca_verbs_qp *qp, uint32_t length)
{
	struct hub *hub = qp->cq->hub;
	uint64_t cap = dca_service_room(hub->service, false, false);

	if (!qp->may_copy || !uses_pool(qp))
		return -EOPNOTSUPP;
	if (READ_ONCE(hub->lost) || hub_is_inherited(hub))
		return -ENODEV;
	if (length <= min_u64(cap, DCA_MAX_MEM_SIZE))
		return 0;
	dca_service_log(
		hub->service, DCA_LOG_WARNING,
		"cannot expose %" PRIu32
		" bytes: the pool's cap and DCA_MAX_MEM_SIZE allow %" PRIu64,
		length, min_u64(cap, DCA_MAX_MEM_SIZE));
	return -E2BIG;
}

/* A registration blocks, so a destroy must wait for the call. */
static int begin_call(struct dca_verbs_qp *qp)
{
	int ret;

	lock_take(&qp->cq->lock);
	ret = qp->closing ? -EPIPE : 0;
	qp->sleepers += !ret;
	lock_drop(&qp->cq->lock);
	return ret;
}

static void end_call(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	lock_take(&cq->lock);
	qp->sleepers--;
	lock_drop(&cq->lock);
}

int dca_verbs_expose(struct dca_verbs_qp *qp, uint32_t length, uint32_t access,
		     struct dca_verbs_exposure *out)
{
	struct exposure *exposure;
	int cancel_state, ret;

	if (!qp || !length || !access || access & ~REMOTE_ACCESS || !out ||
	    qp->real->qp_type == IBV_QPT_UD ||
	    qp->real->qp_type == IBV_QPT_RAW_PACKET)
		return -EINVAL;
	ret = check(qp, length);
	if (!ret)
		ret = begin_call(qp);
	if (ret)
		return ret;

	cancel_state = defer_cancel();
	exposure = calloc(1, sizeof(*exposure));
	ret = -ENOMEM;
	if (exposure) {
		exposure->length = length;
		ret = expose(qp, exposure, access, out);
	}
	if (ret) {
		free(exposure);
		dca__hub_note_error(qp->cq->hub, ret);
	}
	end_call(qp);
	allow_cancel(cancel_state);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the QP's map has it. */
	return ret;
}

static struct exposure *exposure_of(uint64_t *id)
{
	return id ? container_of(id, struct exposure, id) : NULL;
}

static int unexpose(struct exposed *exposed, uint64_t id)
{
	struct exposure *exposure = exposure_of(map_find(&exposed->open, id));

	if (!exposure || !exposure->is_ready)
		return -ESTALE;
	map_remove(&exposed->open, &exposure->id);
	list_add_tail(&exposed->closing, &exposure->node);
	try_to_end(exposed->qp, exposure, false);
	watch_closing(exposed);
	return 0;
}

int dca_verbs_unexpose(struct dca_verbs_qp *qp, uint64_t id)
{
	int cancel_state, ret;

	if (!qp)
		return -EINVAL;
	if (hub_is_inherited(qp->cq->hub))
		return -ESTALE;
	cancel_state = defer_cancel();
	pthread_mutex_lock(&exposures_of(qp)->lock);
	ret = qp->exposed ? unexpose(qp->exposed, id) : -ESTALE;
	pthread_mutex_unlock(&exposures_of(qp)->lock);
	allow_cancel(cancel_state);
	return ret;
}

static void close_all(struct exposed *exposed)
{
	map_for_each(slot, &exposed->open) {
		if (*slot)
			list_add_tail(&exposed->closing,
				      &exposure_of(*slot)->node);
	}
	map_free(&exposed->open);
}

int dca__exposures_end_all(struct dca_verbs_qp *qp)
{
	struct exposed *exposed = qp->exposed;
	int ret;

	if (!exposed)
		return 0;
	pthread_mutex_lock(&exposures_of(qp)->lock);
	close_all(exposed);
	ret = end_closing(exposed, true);
	if (!ret) {
		qp->exposed = NULL;
		free(exposed);
	}
	pthread_mutex_unlock(&exposures_of(qp)->lock);
	return ret;
}

/* If another thread was making a change at the fork, the child's exit frees them. */
void dca__exposures_forget_in_child(struct dca_verbs_qp *qp)
{
	struct exposed *exposed = qp->exposed;

	if (!exposed || pthread_mutex_trylock(&exposures_of(qp)->lock))
		return;
	close_all(exposed);
	list_for_each_safe(node, &exposed->closing) {
		struct exposure *exposure =
			container_of(node, struct exposure, node);

		if (exposure->is_ready) {
			dca_lease_put(qp->cq->hub->pool,
				      exposure->backing->lease_id);
			free(exposure->backing);
		}
		free(exposure);
	}
	list_remove(&exposed->node);
	free(exposed);
	pthread_mutex_unlock(&exposures_of(qp)->lock);
}
