// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The six DCA methods. */
#define UVERBS_MODULE_NAME standin

#include <linux/delay.h>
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
	OBJECT_MEM = STANDIN_OBJECT_MEM,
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

struct mem {
	struct pinned pinned;
	struct standin_mem *slot;
};

static struct ib_uobject *uobject_of(struct uverbs_attr_bundle *attrs)
{
	return uverbs_attr_get_uobject(attrs, STANDIN_ATTR_HANDLE);
}

static struct qp *qp_of(struct uverbs_attr_bundle *attrs)
{
	return to_qp(uobject_of(attrs)->object);
}

/* Takes the device's mutex. No real handler checks that DCA was granted. */
static struct standin *enter(struct uverbs_attr_bundle *attrs)
{
	struct context *context = to_context(uobject_of(attrs)->context);

	mutex_lock(&device_mutex);
	if (!context->has_dca)
		count_fault("a DCA method on a context without DCA");
	return &context->standin;
}

static void leave(void)
{
	mutex_unlock(&device_mutex);
}

static int add_mem(struct uverbs_attr_bundle *attrs, struct mem *mem, u32 count,
		   u64 key)
{
	struct standin_page *pages = standin_host_alloc(count, sizeof(*pages));

	BUILD_BUG_ON(PAGE_SIZE != STANDIN_PAGE_SIZE);
	if (!pages)
		return -ENOMEM;
	for (u32 i = 0; i < count; i++) {
		pages[i].bytes = mem->pinned.bytes + i * PAGE_SIZE;
		pages[i].frame = vmalloc_to_pfn(pages[i].bytes);
	}
	mem->slot = standin_reg(enter(attrs), key, pages, count);
	leave();
	if (!mem->slot)
		standin_host_free(pages);
	return mem->slot ? 0 : -ENOMEM;
}

static int reg(struct uverbs_attr_bundle *attrs, u16 length_id, u16 address_id,
	       u16 key_id)
{
	struct ib_uobject *uobject = uobject_of(attrs);
	u64 address, key;
	struct mem *mem;
	size_t size;
	u32 length;

	if (GET(attrs, length_id, length) || GET(attrs, address_id, address) ||
	    GET(attrs, key_id, key) || !length)
		return -EINVAL;
	mem = kzalloc(sizeof(*mem), GFP_KERNEL);
	if (!mem)
		return -ENOMEM;
	size = PAGE_ALIGN((size_t)length);
	if (pin(uobject->context->device, address, size, IB_ACCESS_LOCAL_WRITE,
		&mem->pinned) ||
	    add_mem(attrs, mem, size / PAGE_SIZE, key)) {
		/* The real driver logs this too, even for libdca's probe. */
		pr_err(KBUILD_MODNAME ": REG cannot pin its mem\n");
		unpin(&mem->pinned);
		kfree(mem);
		return -ENOMEM;
	}
	uobject->object = mem;
	return 0;
}

static int destroy_mem(struct ib_uobject *uobject, enum rdma_remove_reason why,
		       struct uverbs_attr_bundle *attrs)
{
	struct context *context = to_context(uobject->context);
	struct mem *mem = uobject->object;

	mutex_lock(&device_mutex);
	if (why == RDMA_REMOVE_CLOSE || why == RDMA_REMOVE_DRIVER_REMOVE)
		context->closing = true;
	standin_dereg(&context->standin, mem->slot);
	mutex_unlock(&device_mutex);
	unpin(&mem->pinned);
	kfree(mem);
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
	u64 reserved_size, key;
	u32 mems;

	if (GET(attrs, SHRINK_RESERVED, reserved_size))
		return -EINVAL;
	mems = standin_shrink(enter(attrs), reserved_size, &key);
	leave();
	return PUT(attrs, SHRINK_KEY, key) ?: PUT(attrs, SHRINK_MEMS, mems);
}

/* The dispatcher holds the QP's handle all this while. */
static void dawdle(void)
{
	if (controls.method_delay_ms)
		msleep(controls.method_delay_ms);
}

/* Only a new attachment needs the firmware. */
static int firmware_error(const struct standin_qp *qp)
{
	if (qp->buffer)
		return 0;
	if (controls.resetting)
		return -EBUSY;
	if (!controls.firmware_failures)
		return 0;
	controls.firmware_failures--;
	return -EIO;
}

static int UVERBS_HANDLER(METHOD_ATTACH)(struct uverbs_attr_bundle *attrs)
{
	struct standin_qp *qp = &qp_of(attrs)->standin;
	u32 offsets[3], flags, pages;
	struct standin *standin;
	int ret;

	if (GET(attrs, ATTACH_SQ, offsets[0]) ||
	    GET(attrs, ATTACH_SGE, offsets[1]) ||
	    GET(attrs, ATTACH_RQ, offsets[2]))
		return -EINVAL;
	dawdle();
	standin = enter(attrs);
	ret = firmware_error(qp);
	if (!ret)
		ret = standin_attach(standin, qp, offsets, &flags, &pages);
	leave();
	if (!ret)
		ret = PUT(attrs, ATTACH_FLAGS, flags);
	return ret ?: PUT(attrs, ATTACH_PAGES, pages);
}

static int UVERBS_HANDLER(METHOD_DETACH)(struct uverbs_attr_bundle *attrs)
{
	u32 index;

	if (GET(attrs, DETACH_INDEX, index))
		return -EINVAL;
	dawdle();
	standin_detach(enter(attrs), &qp_of(attrs)->standin, index);
	leave();
	return 0;
}

static int UVERBS_HANDLER(METHOD_QUERY)(struct uverbs_attr_bundle *attrs)
{
	u32 index, offset, count;
	u64 key;
	int ret;

	if (GET(attrs, QUERY_INDEX, index))
		return -EINVAL;
	enter(attrs);
	ret = standin_query(&qp_of(attrs)->standin, index, &key, &offset,
			    &count);
	leave();
	if (!ret)
		ret = PUT(attrs, QUERY_KEY, key);
	if (!ret)
		ret = PUT(attrs, QUERY_OFFSET, offset);
	return ret ?: PUT(attrs, QUERY_COUNT, count);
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

DECLARE_UVERBS_NAMED_OBJECT(OBJECT_MEM, UVERBS_TYPE_ALLOC_IDR(destroy_mem),
			    &UVERBS_METHOD(METHOD_DEREG),
			    &UVERBS_METHOD(METHOD_SHRINK),
			    &UVERBS_METHOD(METHOD_ATTACH),
			    &UVERBS_METHOD(METHOD_DETACH),
			    &UVERBS_METHOD(METHOD_QUERY));
ADD_UVERBS_METHODS(reg_2021, OBJECT_MEM, &UVERBS_METHOD(METHOD_REG_2021));
ADD_UVERBS_METHODS(reg_later, OBJECT_MEM, &UVERBS_METHOD(METHOD_REG_LATER));

const struct uapi_definition standin_methods_2021[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(OBJECT_MEM),
	UAPI_DEF_CHAIN_OBJ_TREE(OBJECT_MEM, &reg_2021),
	{},
};

const struct uapi_definition standin_methods_later[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(OBJECT_MEM),
	UAPI_DEF_CHAIN_OBJ_TREE(OBJECT_MEM, &reg_later),
	{},
};
