// SPDX-License-Identifier: BSD-2-Clause
/* Memory windows of type 1 and type 2B. */
#include "memory.h"

static int check_type(enum ibv_mw_type type)
{
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return -EINVAL;
	if (nic_has(DCA_NIC_NO_WINDOWS) ||
	    (type == IBV_MW_TYPE_2 && nic_has(DCA_NIC_FEIGNS_TYPE_2)))
		return -EOPNOTSUPP;
	return 0;
}

struct ibv_mw *dca__nic_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	int ret = nic_enter(DCA_NIC_ALLOC_MW, pd);
	struct nic_memory *window = NULL;

	if (!ret)
		ret = check_type(type);
	if (ret)
		return dca__nic_leave_with(ret, NULL);
	if (dca__nic.objects[NIC_MW] < nic_max_mw())
		window = dca__nic_memory_new(pd, NIC_MW);
	if (!window)
		return dca__nic_leave_with(-ENOMEM, NULL);
	window->mw = (struct ibv_mw){ .context = pd->context,
				      .pd = pd,
				      .rkey = window->key,
				      .handle = window->object.handle,
				      .type = type };
	dca__nic.stats.peak_windows =
		max_u64(dca__nic.stats.peak_windows, dca__nic.objects[NIC_MW]);
	return dca__nic_leave_with(0, &window->mw);
}

static void unbind(struct nic_memory *window)
{
	if (window->region)
		window->region->object.users--;
	window->region = NULL;
}

void dca__nic_mw_release(struct nic_object *object)
{
	struct nic_memory *window =
		container_of(object, struct nic_memory, object);

	unbind(window);
	dca__nic_memory_free(window);
}

int dca__nic_dealloc_mw(struct ibv_mw *mw)
{
	return dca__nic_destroy(
		DCA_NIC_DEALLOC_MW, mw,
		&container_of(mw, struct nic_memory, mw)->object,
		dca__nic_mw_release);
}

static bool refuse(enum dca_nic_violation kind, const struct ibv_qp *qp,
		   uint32_t key, const char *why)
{
	dca__nic_violation(kind, "QP %u: window %#x %s", qp->qp_num, key, why);
	return false;
}

static struct nic_memory *find_window(const struct ibv_qp *qp, uint32_t key)
{
	struct nic_memory *window = dca__nic_memory_of(key);

	if (!window)
		refuse(DCA_NIC_STALE_KEY, qp, key, "does not exist");
	else if (!is_window(window) || window->pd != qp->pd)
		refuse(DCA_NIC_BAD_KEY, qp, key, "is no window of this PD");
	else
		return window;
	return NULL;
}

static bool may_bind(const struct ibv_qp *qp, const struct nic_memory *window,
		     const struct window_bind *bind)
{
	const char *why;

	if (bind->access & ~(uint32_t)(REMOTE_RIGHTS | IBV_ACCESS_ZERO_BASED))
		why = "cannot have those rights";
	else if (bind->new_key >> KEY_TAG_BITS != window->entry.number)
		why = "cannot have another's key";
	else if (window->mw.type == IBV_MW_TYPE_2 && window->region)
		why = "is bound already";
	else if (window->mw.type == IBV_MW_TYPE_2 && !bind->length)
		why = "cannot be bound to nothing";
	else
		return true;
	return refuse(DCA_NIC_BAD_REQUEST, qp, window->key, why);
}

bool dca__nic_bind(const struct ibv_qp *qp, const struct window_bind *bind)
{
	struct key_use use = { qp, qp->pd, IBV_ACCESS_MW_BIND, false };
	struct nic_memory *window = find_window(qp, bind->old_key);
	struct nic_memory *region = NULL;

	if (!window || !may_bind(qp, window, bind))
		return false;
	if (bind->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
		use.rights |= IBV_ACCESS_LOCAL_WRITE;
	if (bind->length) {
		region = dca__nic_check_key(&use, bind->region_key, bind->addr,
					    bind->length);
		if (!region)
			return false;
		region->object.users++;
		window->bytes = region->bytes + (bind->addr - region->iova);
	}
	unbind(window);
	window->region = region;
	window->key = bind->new_key;
	window->access = bind->access;
	window->iova = bind->access & IBV_ACCESS_ZERO_BASED ? 0 : bind->addr;
	window->length = bind->length;
	window->qp_handle = qp->handle;
	return true;
}

bool dca__nic_invalidate(const struct ibv_qp *qp, uint32_t key)
{
	struct nic_memory *window = find_window(qp, key);

	if (!window)
		return false;
	if (window->mw.type != IBV_MW_TYPE_2)
		return refuse(DCA_NIC_BAD_KEY, qp, key, "is not of type 2");
	if (window->key != key)
		return refuse(DCA_NIC_STALE_KEY, qp, key, "has another key");
	if (!window->region && nic_has(DCA_NIC_INVALIDATES_ONCE))
		return refuse(DCA_NIC_STALE_KEY, qp, key, "is not bound");
	if (window->region && window->qp_handle != qp->handle)
		return refuse(DCA_NIC_BAD_KEY, qp, key, "is another QP's");
	unbind(window);
	return true;
}
