// SPDX-License-Identifier: BSD-2-Clause
/* Regions whose bounds are those of one exposure, to the byte. */
#include "../../common/util.h"
#include "device.h"

static int deregister(const struct verbs_device *device,
		      const struct exact_region *region)
{
	const struct dca_verbs_attr *attr = &device->attr;

	return region->by_hook && attr->dereg ?
		       attr->dereg(attr->context, region->mr) :
		       ibv_dereg_mr(region->mr);
}

int dca__verbs_reg_exact(const struct verbs_device *device, struct ibv_pd *pd,
			 void *addr, size_t length, uint32_t access,
			 struct exact_region *region)
{
	const struct dca_verbs_attr *attr = &device->attr;
	struct exact_region new = { 0 };
	int cancel_state = defer_cancel(), ret = 0;

	access |= IBV_ACCESS_LOCAL_WRITE |
		  (attr->access & IBV_ACCESS_RELAXED_ORDERING);
	/* A hook may know only whole mems, so it comes second. */
	errno = 0;
	new.mr = ibv_reg_mr(pd, addr, length, access);
	if (!new.mr && attr->reg) {
		new.by_hook = true;
		new.mr = attr->reg(attr->context, pd, addr, length, access);
	}
	if (!new.mr) {
		ret = dca__verbs_error(pd, errno);
	} else if (new.mr->length != length) {
		deregister(device, &new);
		ret = -EOPNOTSUPP;
	} else {
		*region = new;
	}
	allow_cancel(cancel_state);
	return ret;
}

int dca__verbs_dereg_exact(const struct verbs_device *device,
			   struct exact_region *region)
{
	struct ibv_pd *pd;
	int cancel_state, ret;

	if (!region->mr)
		return 0;
	pd = region->mr->pd;
	cancel_state = defer_cancel();
	ret = deregister(device, region);
	if (ret)
		ret = dca__verbs_error(pd, verbs_errno(ret));
	allow_cancel(cancel_state);
	if (ret && ret != -ENODEV)
		return ret;
	region->mr = NULL;
	return 0;
}
