// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Pinning, records, PDs and MRs. The device reaches user memory by its own
 * pins, never by the user's mapping.
 */
#include <linux/vmalloc.h>
#include <rdma/ib_umem.h>

#include "module.h"

/* A key is its MR's number, then a byte that is never looked at. */
#define KEY_SHIFT 8

/* As in the real driver, records on one page share one pin. */
struct record_page {
	struct list_head link;
	struct pinned pinned;
	u64 address;
	u32 users;
};

struct mr {
	struct ib_mr ibmr;
	struct ib_pd *pd;
	struct pinned pinned;
	u64 iova;
	u64 length;
	u32 number;
	int access;
	bool invalidated;
};

static DEFINE_XARRAY(mrs);

static void *map_umem(struct ib_umem *umem)
{
	const size_t count = ib_umem_num_pages(umem);
	struct page **pages = kvcalloc(count, sizeof(*pages), GFP_KERNEL);
	struct sg_page_iter iter;
	size_t i = 0;
	void *mapped;

	if (!pages)
		return NULL;
	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0)
		pages[i++] = sg_page_iter_page(&iter);
	mapped = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	kvfree(pages);
	return mapped;
}

int pin(struct ib_device *ibdev, u64 address, size_t size, int access,
	struct pinned *pinned)
{
	struct ib_umem *umem = ib_umem_get(ibdev, address, size, access);
	u8 *mapped;

	if (IS_ERR(umem))
		return PTR_ERR(umem);
	mapped = map_umem(umem);
	if (!mapped) {
		ib_umem_release(umem);
		return -ENOMEM;
	}
	*pinned = (struct pinned){ umem, mapped + ib_umem_offset(umem) };
	return 0;
}

void unpin(struct pinned *pinned)
{
	if (!pinned->umem)
		return;
	vunmap(pinned->bytes - ib_umem_offset(pinned->umem));
	ib_umem_release(pinned->umem);
}

static struct record_page *find_or_pin_page(struct context *context,
					    u64 address)
{
	struct record_page *page;
	int ret;

	list_for_each_entry(page, &context->record_pages, link)
	{
		if (page->address == address)
			return page;
	}
	page = kzalloc(sizeof(*page), GFP_KERNEL);
	if (!page)
		return ERR_PTR(-ENOMEM);
	ret = pin(context->ibucontext.device, address, PAGE_SIZE,
		  IB_ACCESS_LOCAL_WRITE, &page->pinned);
	if (ret) {
		kfree(page);
		return ERR_PTR(ret);
	}
	page->address = address;
	list_add(&page->link, &context->record_pages);
	return page;
}

int record_pin(struct context *context, u64 address, struct record *record)
{
	struct record_page *page;

	if (!address)
		return 0;
	if (address % sizeof(*record->word))
		return -EINVAL;
	mutex_lock(&context->records_mutex);
	page = find_or_pin_page(context, address & PAGE_MASK);
	if (!IS_ERR(page)) {
		page->users++;
		record->page = page;
		record->word = (__le32 *)(page->pinned.bytes +
					  offset_in_page(address));
	}
	mutex_unlock(&context->records_mutex);
	return PTR_ERR_OR_ZERO(page);
}

void record_unpin(struct context *context, struct record *record)
{
	struct record_page *page = record->page;

	mutex_lock(&context->records_mutex);
	if (page && !--page->users) {
		list_del(&page->link);
		unpin(&page->pinned);
		kfree(page);
	}
	mutex_unlock(&context->records_mutex);
}

u32 record_read(const struct record *record, u32 if_none)
{
	return record->word ? le32_to_cpu(smp_load_acquire(record->word)) :
			      if_none;
}

static struct mr *find_mr(struct ib_pd *pd, u32 key)
{
	struct mr *mr = xa_load(&mrs, key >> KEY_SHIFT);

	return mr && mr->pd == pd && !mr->invalidated ? mr : NULL;
}

void *memory_reach(struct ib_pd *pd, const struct standin_sge *sge, int access)
{
	const struct mr *mr = find_mr(pd, sge->key);
	u64 offset;

	if (!mr || access & ~mr->access)
		return NULL;
	offset = sge->address - mr->iova;
	if (offset > mr->length || sge->length > mr->length - offset)
		return NULL;
	return mr->pinned.bytes + offset;
}

bool memory_invalidate(struct ib_pd *pd, u32 key)
{
	struct mr *mr = find_mr(pd, key);

	if (mr)
		mr->invalidated = true;
	return mr;
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				 u64 iova, int access, struct ib_udata *udata)
{
	struct mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	int ret;

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->pd = pd;
	mr->iova = iova;
	mr->length = length;
	mr->access = access;
	ret = pin(pd->device, start, length, access, &mr->pinned);
	if (!ret)
		ret = device_publish(&mrs, mr, &mr->number);
	if (ret) {
		unpin(&mr->pinned);
		kfree(mr);
		return ERR_PTR(ret);
	}
	mr->ibmr.lkey = mr->number << KEY_SHIFT;
	mr->ibmr.rkey = mr->ibmr.lkey;
	return &mr->ibmr;
}

static int dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct mr *mr = container_of(ibmr, struct mr, ibmr);

	device_withdraw(&mrs, mr->number);
	unpin(&mr->pinned);
	kfree(mr);
	return 0;
}

/* The core insists on this op, but uses the device's local DMA key instead. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	u32 number = 0; /* Only UD needs it. */

	return udata ? write_reply(udata, &number, sizeof(number)) : 0;
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

const struct ib_device_ops memory_ops = {
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	.reg_user_mr = reg_user_mr,
	.get_dma_mr = get_dma_mr,
	.dereg_mr = dereg_mr,
	INIT_RDMA_OBJ_SIZE(ib_pd, pd, ibpd),
};
