// SPDX-License-Identifier: BSD-2-Clause
/* Protection domains and memory regions. Nothing is really pinned. */
#include <sys/mman.h>
#include <unistd.h>

#include "memory.h"

#define KNOWN_ACCESS                                                   \
	(REMOTE_RIGHTS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | \
	 IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB |                  \
	 IBV_ACCESS_OPTIONAL_RANGE)

VERB struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	int ret = nic_enter(DCA_NIC_ALLOC_PD, context);
	struct nic_pd *pd;

	if (ret)
		return dca__nic_leave_with(ret, NULL);
	pd = dca__nic_object_new(context, NIC_PD, sizeof(*pd));
	if (!pd)
		return dca__nic_leave_with(-ENOMEM, NULL);
	pd->ibv = (struct ibv_pd){ context, pd->object.handle };
	return dca__nic_leave_with(0, &pd->ibv);
}

VERB int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return dca__nic_destroy(DCA_NIC_DEALLOC_PD, pd, &to_pd(pd)->object,
				dca__nic_object_free);
}

static int check_access(uint32_t access)
{
	if (access & IBV_ACCESS_ON_DEMAND)
		return -EOPNOTSUPP;
	if (access & ~(uint32_t)KNOWN_ACCESS)
		return -EINVAL;
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return -EINVAL;
	return 0;
}

/* @replaced is the length of the range that this one takes the place of. */
static int check_range(void *addr, size_t length, uint64_t replaced)
{
	uintptr_t start = (uintptr_t)addr;
	uintptr_t slack = start % (uintptr_t)sysconf(_SC_PAGESIZE);
	uint64_t limit = dca__nic.attr.max_registered_bytes;
	uint64_t others = dca__nic.stats.registered_bytes - replaced;

	if (!length || start + length < start)
		return -EINVAL;
	if (limit && length > sub_or_zero(limit, others))
		return -ENOMEM;
	/* This touches no page, and fails so if one is not mapped. */
	if (madvise((void *)(start - slack), length + slack, MADV_WILLNEED) &&
	    errno == ENOMEM)
		return -EFAULT;
	return 0;
}

static void set_range(struct nic_memory *region, void *addr, size_t length,
		      uint64_t iova)
{
	struct dca_nic_stats *stats = &dca__nic.stats;

	stats->registered_bytes += length - region->length;
	stats->peak_registered_bytes =
		max_u64(stats->peak_registered_bytes, stats->registered_bytes);
	region->bytes = region->mr.addr = addr;
	region->length = region->mr.length = length;
	region->iova = region->access & IBV_ACCESS_ZERO_BASED ? 0 : iova;
}

static struct ibv_mr *register_region(struct ibv_pd *pd, void *addr,
				      size_t length, uint64_t iova,
				      uint32_t access)
{
	int ret = nic_enter(DCA_NIC_REG_MR, pd);
	struct nic_memory *region = NULL;

	if (!ret)
		ret = check_access(access);
	if (!ret)
		ret = check_range(addr, length, 0);
	if (ret)
		return dca__nic_leave_with(ret, NULL);
	if (dca__nic.objects[NIC_MR] < nic_max_mr())
		region = dca__nic_memory_new(pd, NIC_MR);
	if (!region)
		return dca__nic_leave_with(-ENOMEM, NULL);
	region->mr = (struct ibv_mr){ .context = pd->context,
				      .pd = pd,
				      .handle = region->object.handle,
				      .lkey = region->key,
				      .rkey = region->key };
	region->access = access;
	set_range(region, addr, length, iova);
	return dca__nic_leave_with(0, &region->mr);
}

VERB struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			       int access)
{
	return register_region(pd, addr, length, (uintptr_t)addr,
			       (uint32_t)access);
}

VERB struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr,
				    size_t length, uint64_t iova, int access)
{
	return register_region(pd, addr, length, iova, (uint32_t)access);
}

VERB struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr,
				     size_t length, uint64_t iova,
				     unsigned int access)
{
	return register_region(pd, addr, length, iova, access);
}

static int change_region(struct nic_memory *region, int flags,
			 struct ibv_pd *pd, void *addr, size_t length,
			 uint32_t access)
{
	bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	int ret = 0;

	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = region->pd;
	if (!flags || flags & ~IBV_REREG_MR_FLAGS_SUPPORTED || !pd ||
	    pd->context != region->pd->context)
		return -EINVAL;
	if (region->object.users)
		return -EBUSY;
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		ret = check_access(access);
	if (!ret && moves)
		ret = check_range(addr, length, region->length);
	if (ret)
		return ret;

	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		region->access = access;
	if (moves)
		set_range(region, addr, length, (uintptr_t)addr);
	to_pd(region->pd)->object.users--;
	to_pd(pd)->object.users++;
	region->pd = region->mr.pd = pd;
	return 0;
}

VERB int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd,
		      void *addr, size_t length, int access)
{
	int ret = nic_enter(DCA_NIC_REREG_MR, mr);

	if (!ret)
		ret = change_region(container_of(mr, struct nic_memory, mr),
				    flags, pd, addr, length, (uint32_t)access);
	/* That result says that the region is as it was. */
	return dca__nic_leave_minus_one(ret) ? IBV_REREG_MR_ERR_INPUT : 0;
}

void dca__nic_mr_release(struct nic_object *object)
{
	struct nic_memory *region =
		container_of(object, struct nic_memory, object);

	dca__nic.stats.registered_bytes -= region->length;
	dca__nic_memory_free(region);
}

VERB int ibv_dereg_mr(struct ibv_mr *mr)
{
	return dca__nic_destroy(
		DCA_NIC_DEREG_MR, mr,
		&container_of(mr, struct nic_memory, mr)->object,
		dca__nic_mr_release);
}
