// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The six DCA methods, and two that stand for a doorbell and a CQ. */
#define UVERBS_MODULE_NAME standin

#include <rdma/ib_umem.h>
#include <rdma/uverbs_named_ioctl.h>
#include <rdma/uverbs_std_types.h>

#include "module.h"

enum {
	METHOD_REG_2021 = STANDIN_FIRST_METHOD + STANDIN_REG,
	METHOD_REG_LATER = METHOD_REG_2021,
	METHOD_DEREG = STANDIN_FIRST_METHOD + STANDIN_DEREG,
	METHOD_SHRINK = STANDIN_FIRST_METHOD + STANDIN_SHRINK,
	METHOD_ATTACH = STANDIN_FIRST_METHOD + STANDIN_ATTACH,
	METHOD_DETACH = STANDIN_FIRST_METHOD + STANDIN_DETACH,
	METHOD_QUERY = STANDIN_FIRST_METHOD + STANDIN_QUERY,
	METHOD_DOORBELL = STANDIN_METHOD_DOORBELL,
	METHOD_POLL = STANDIN_METHOD_POLL,
	OBJECT_MEM = STANDIN_OBJECT_MEM,
	OBJECT_HARDWARE = STANDIN_OBJECT_HARDWARE,
};

enum {
	REG_2021_LEN = 0x1001,
	REG_2021_ADDR,
	REG_2021_KEY
};
enum {
	REG_LATER_LEN = 0x1002,
	REG_LATER_ADDR,
	REG_LATER_KEY
};
enum {
	SHRINK_RESERVED = 0x1001,
	SHRINK_KEY,
	SHRINK_MEMS
};
enum {
	ATTACH_SQ = 0x1001,
	ATTACH_SGE,
	ATTACH_RQ,
	ATTACH_FLAGS,
	ATTACH_PAGES
};
enum {
	DETACH_INDEX = 0x1001
};
enum {
	QUERY_INDEX = 0x1001,
	QUERY_KEY,
	QUERY_OFFSET,
	QUERY_COUNT
};

#define HANDLE(type, access) \
	UVERBS_ATTR_IDR(STANDIN_ATTR_HANDLE, type, access, UA_MANDATORY)
#define IN(id, type) \
	UVERBS_ATTR_PTR_IN(id, UVERBS_ATTR_TYPE(type), UA_MANDATORY)
#define OUT(id, type) \
	UVERBS_ATTR_PTR_OUT(id, UVERBS_ATTR_TYPE(type), UA_MANDATORY)
#define GET(attrs, id, value) uverbs_copy_from(&(value), attrs, id)
#define PUT(attrs, id, value) uverbs_copy_to(attrs, id, &(value), sizeof(value))

struct pinned {
	struct ib_umem *umem;
	struct standin_mem *mem;
};

static struct ib_uobject *uobject_of(struct uverbs_attr_bundle *attrs)
{
	return uverbs_attr_get_uobject(attrs, STANDIN_ATTR_HANDLE);
}

static struct qp *qp_of(struct uverbs_attr_bundle *attrs)
{
	return to_qp(uobject_of(attrs)->object);
}

/* The device reaches pages by its own pins, never by the user's mapping. */
static struct standin_mem *add_mem(struct context *context,
				   struct ib_umem *umem, u64 key)
{
	const u32 count = umem->length / PAGE_SIZE;
	struct standin_page *pages;
	struct sg_page_iter iter;
	struct standin_mem *mem;
	u32 i = 0;

	BUILD_BUG_ON(PAGE_SIZE != STANDIN_PAGE_SIZE);
	pages = standin_host_alloc(count, sizeof(*pages));
	if (!pages)
		return NULL;
	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0)
	{
		if (i == count)
			break;
		pages[i].bytes = page_address(sg_page_iter_page(&iter));
		pages[i++].frame = page_to_pfn(sg_page_iter_page(&iter));
	}
	mem = standin_reg(context_lock(context), key, pages, count);
	context_unlock(context);
	if (!mem)
		standin_host_free(pages);
	return mem;
}

static int reg(struct uverbs_attr_bundle *attrs, u16 length_id, u16 address_id,
	       u16 key_id)
{
	struct ib_uobject *uobject = uobject_of(attrs);
	struct pinned *pinned;
	u64 address, key;
	u32 length;

	if (GET(attrs, length_id, length) || GET(attrs, address_id, address) ||
	    GET(attrs, key_id, key) || !length)
		return -EINVAL;
	pinned = kzalloc(sizeof(*pinned), GFP_KERNEL);
	if (!pinned)
		return -ENOMEM;
	pinned->umem = ib_umem_get(uobject->context->device, address,
				   PAGE_ALIGN((size_t)length), 0);
	if (IS_ERR(pinned->umem))
		goto err_free;
	pinned->mem = add_mem(to_context(uobject->context), pinned->umem, key);
	if (!pinned->mem)
		goto err_unpin;
	uobject->object = pinned;
	return 0;

err_unpin:
	ib_umem_release(pinned->umem);
err_free:
	kfree(pinned);
	return -ENOMEM;
}

static int destroy_mem(struct ib_uobject *uobject, enum rdma_remove_reason why,
		       struct uverbs_attr_bundle *attrs)
{
	struct context *context = to_context(uobject->context);
	struct pinned *pinned = uobject->object;

	standin_dereg(context_lock(context), pinned->mem);
	/* Unless the user asked, it is no fault of theirs that QPs are left. */
	if (why != RDMA_REMOVE_DESTROY)
		context->standin.faults = 0;
	context_unlock(context);
	ib_umem_release(pinned->umem);
	kfree(pinned);
	return 0;
}

static int UVERBS_HANDLER(METHOD_REG_2021)(struct uverbs_attr_bundle *attrs)
{
	return reg(attrs, REG_2021_LEN, REG_2021_ADDR, REG_2021_KEY);
}

static int UVERBS_HANDLER(METHOD_REG_LATER)(struct uverbs_attr_bundle *attrs)
{
	return reg(attrs, REG_LATER_LEN, REG_LATER_ADDR, REG_LATER_KEY);
}

static int UVERBS_HANDLER(METHOD_SHRINK)(struct uverbs_attr_bundle *attrs)
{
	struct context *context = to_context(uobject_of(attrs)->context);
	u64 reserved_size, key;
	u32 mems;

	if (GET(attrs, SHRINK_RESERVED, reserved_size))
		return -EINVAL;
	mems = standin_shrink(context_lock(context), reserved_size, &key);
	context_unlock(context);
	return PUT(attrs, SHRINK_KEY, key) ?: PUT(attrs, SHRINK_MEMS, mems);
}

static int UVERBS_HANDLER(METHOD_ATTACH)(struct uverbs_attr_bundle *attrs)
{
	struct qp *qp = qp_of(attrs);
	u32 offsets[3], flags, pages;
	int ret;

	if (GET(attrs, ATTACH_SQ, offsets[0]) ||
	    GET(attrs, ATTACH_SGE, offsets[1]) ||
	    GET(attrs, ATTACH_RQ, offsets[2]))
		return -EINVAL;
	ret = standin_attach(context_lock(qp->context), &qp->standin, offsets,
			     &flags, &pages);
	context_unlock(qp->context);
	if (ret)
		return ret;
	return PUT(attrs, ATTACH_FLAGS, flags) ?:
						 PUT(attrs, ATTACH_PAGES, pages);
}

static int pass_index(struct uverbs_attr_bundle *attrs, u16 id,
		      void (*to)(struct standin *, struct standin_qp *, u32))
{
	struct qp *qp = qp_of(attrs);
	u32 index;

	if (GET(attrs, id, index))
		return -EINVAL;
	to(context_lock(qp->context), &qp->standin, index);
	context_unlock(qp->context);
	return 0;
}

static int UVERBS_HANDLER(METHOD_DETACH)(struct uverbs_attr_bundle *attrs)
{
	return pass_index(attrs, DETACH_INDEX, standin_detach);
}

static int UVERBS_HANDLER(METHOD_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct qp *qp = qp_of(attrs);
	u32 index, offset, count;
	u64 key;
	int ret;

	if (GET(attrs, QUERY_INDEX, index))
		return -EINVAL;
	context_lock(qp->context);
	ret = standin_query(&qp->standin, index, &key, &offset, &count);
	context_unlock(qp->context);
	if (!ret)
		ret = PUT(attrs, QUERY_KEY, key);
	if (!ret)
		ret = PUT(attrs, QUERY_OFFSET, offset);
	return ret ?: PUT(attrs, QUERY_COUNT, count);
}

static int UVERBS_HANDLER(METHOD_DOORBELL)(struct uverbs_attr_bundle *attrs)
{
	return pass_index(attrs, STANDIN_ATTR_HEAD, standin_doorbell);
}

static int UVERBS_HANDLER(METHOD_POLL)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *ibucontext = ib_uverbs_get_ucontext(attrs);
	struct standin_cqe cqe;
	int ret;

	if (IS_ERR(ibucontext))
		return PTR_ERR(ibucontext);
	ret = standin_poll(context_lock(to_context(ibucontext)), &cqe);
	context_unlock(to_context(ibucontext));
	return ret ?: PUT(attrs, STANDIN_ATTR_CQE, cqe);
}

DECLARE_UVERBS_NAMED_METHOD(METHOD_REG_2021,
			    HANDLE(OBJECT_MEM, UVERBS_ACCESS_NEW),
			    IN(REG_2021_LEN, u32), IN(REG_2021_ADDR, u64),
			    IN(REG_2021_KEY, u64));
DECLARE_UVERBS_NAMED_METHOD(METHOD_REG_LATER,
			    HANDLE(OBJECT_MEM, UVERBS_ACCESS_NEW),
			    IN(REG_LATER_LEN, u32), IN(REG_LATER_ADDR, u64),
			    IN(REG_LATER_KEY, u64));
DECLARE_UVERBS_NAMED_METHOD_DESTROY(METHOD_DEREG,
				    HANDLE(OBJECT_MEM, UVERBS_ACCESS_DESTROY));
DECLARE_UVERBS_NAMED_METHOD(METHOD_SHRINK,
			    HANDLE(OBJECT_MEM, UVERBS_ACCESS_WRITE),
			    IN(SHRINK_RESERVED, u64), OUT(SHRINK_KEY, u64),
			    OUT(SHRINK_MEMS, u32));
DECLARE_UVERBS_NAMED_METHOD(METHOD_ATTACH,
			    HANDLE(UVERBS_OBJECT_QP, UVERBS_ACCESS_WRITE),
			    IN(ATTACH_SQ, u32), IN(ATTACH_SGE, u32),
			    IN(ATTACH_RQ, u32), OUT(ATTACH_FLAGS, u32),
			    OUT(ATTACH_PAGES, u32));
DECLARE_UVERBS_NAMED_METHOD(METHOD_DETACH,
			    HANDLE(UVERBS_OBJECT_QP, UVERBS_ACCESS_WRITE),
			    IN(DETACH_INDEX, u32));
DECLARE_UVERBS_NAMED_METHOD(METHOD_QUERY,
			    HANDLE(UVERBS_OBJECT_QP, UVERBS_ACCESS_READ),
			    IN(QUERY_INDEX, u32), OUT(QUERY_KEY, u64),
			    OUT(QUERY_OFFSET, u32), OUT(QUERY_COUNT, u32));
DECLARE_UVERBS_NAMED_METHOD(METHOD_DOORBELL,
			    HANDLE(UVERBS_OBJECT_QP, UVERBS_ACCESS_READ),
			    IN(STANDIN_ATTR_HEAD, u32));
DECLARE_UVERBS_NAMED_METHOD(METHOD_POLL,
			    OUT(STANDIN_ATTR_CQE, struct standin_cqe));

DECLARE_UVERBS_NAMED_OBJECT(OBJECT_MEM, UVERBS_TYPE_ALLOC_IDR(destroy_mem),
			    &UVERBS_METHOD(METHOD_DEREG),
			    &UVERBS_METHOD(METHOD_SHRINK),
			    &UVERBS_METHOD(METHOD_ATTACH),
			    &UVERBS_METHOD(METHOD_DETACH),
			    &UVERBS_METHOD(METHOD_QUERY));
DECLARE_UVERBS_GLOBAL_METHODS(OBJECT_HARDWARE, &UVERBS_METHOD(METHOD_DOORBELL),
			      &UVERBS_METHOD(METHOD_POLL));
ADD_UVERBS_METHODS(reg_2021, OBJECT_MEM, &UVERBS_METHOD(METHOD_REG_2021));
ADD_UVERBS_METHODS(reg_later, OBJECT_MEM, &UVERBS_METHOD(METHOD_REG_LATER));

const struct uapi_definition standin_methods_2021[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(OBJECT_MEM),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(OBJECT_HARDWARE),
	UAPI_DEF_CHAIN_OBJ_TREE(OBJECT_MEM, &reg_2021),
	{},
};

const struct uapi_definition standin_methods_later[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(OBJECT_MEM),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(OBJECT_HARDWARE),
	UAPI_DEF_CHAIN_OBJ_TREE(OBJECT_MEM, &reg_later),
	{},
};
