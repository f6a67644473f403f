// SPDX-License-Identifier: BSD-2-Clause
/*
 * ioctl() for the model's fds: the uverbs dispatcher's checks, in its order,
 * then the six handlers. test_dispatch.c holds this and the real dispatcher to
 * the same answers.
 */
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "state.h"

struct bundle {
	struct wire_call call;
	struct model_object *object;
	struct ib_uverbs_attr *in[WIRE_MAX_VALUES];
	struct ib_uverbs_attr *out[WIRE_MAX_VALUES];
};

static bool is_mapped(uint64_t address, size_t length)
{
	const uint64_t before = address % (uint64_t)sysconf(_SC_PAGESIZE);

	return address && address == (uintptr_t)address &&
	       !madvise((void *)(uintptr_t)(address - before),
			length + (size_t)before, MADV_NORMAL);
}

static int reg(struct hns_model *model, struct model_object *object,
	       uint64_t length, uint64_t address, uint64_t key)
{
	const uint32_t count = (uint32_t)((length + STANDIN_PAGE_SIZE - 1) /
					  STANDIN_PAGE_SIZE);
	struct standin_page *pages;

	if (!count)
		return -EINVAL;
	if (!is_mapped(address, (size_t)length))
		return -ENOMEM;
	pages = calloc(count, sizeof(*pages));
	if (!pages)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		pages[i].bytes = (const uint8_t *)(uintptr_t)address +
				 i * STANDIN_PAGE_SIZE;
		pages[i].frame = model->scattered ? 2 * i : i;
	}
	object->mem = standin_reg(&model->standin, key, pages, count);
	if (!object->mem) {
		free(pages);
		return -ENOMEM;
	}
	model->stats.mems++;
	model->stats.pinned_bytes += (uint64_t)count * STANDIN_PAGE_SIZE;
	return 0;
}

static void dereg(struct hns_model *model, struct bundle *bundle)
{
	const struct standin_mem *mem = bundle->object->mem;

	if (mem && !is_mapped((uintptr_t)mem->pages[0].bytes, 1))
		model->stats.faults++;
	model_free_object(model, bundle->object);
	bundle->object = NULL;
}

static int run_handler(struct hns_model *model, struct bundle *bundle)
{
	struct wire_call *call = &bundle->call;
	const uint32_t in[] = { (uint32_t)call->in[0], (uint32_t)call->in[1],
				(uint32_t)call->in[2] };
	struct standin_qp *qp = &bundle->object->qp;
	struct standin *standin = &model->standin;
	uint32_t out[2] = { 0 };
	int ret = 0;

	/* The device may have gone while a hook ran. */
	if (model->removed && call->method != STANDIN_DEREG)
		return -EIO;
	switch (call->method) {
	case STANDIN_REG:
		return reg(model, bundle->object, call->in[0], call->in[1],
			   call->in[2]);
	case STANDIN_DEREG:
		dereg(model, bundle);
		break;
	case STANDIN_SHRINK:
		call->out[1] =
			standin_shrink(standin, call->in[0], &call->out[0]);
		break;
	case STANDIN_ATTACH:
		ret = standin_attach(standin, qp, in, &out[0], &out[1]);
		call->out[0] = out[0];
		call->out[1] = out[1];
		break;
	case STANDIN_DETACH:
		standin_detach(standin, qp, in[0]);
		break;
	default:
		ret = standin_query(qp, in[0], &call->out[0], &out[0], &out[1]);
		call->out[1] = out[0];
		call->out[2] = out[1];
	}
	return ret;
}

static int take_handle(struct hns_model *model, struct bundle *bundle,
		       struct ib_uverbs_attr *attr)
{
	const enum standin_method method = bundle->call.method;
	struct model_object *object;

	if (bundle->object || attr->len || attr->attr_data.reserved)
		return -EINVAL;
	if (method == STANDIN_REG) {
		object = model_new_object(model);
		if (!object)
			return -ENOMEM;
		attr->data = object->handle;
	} else {
		int ret = model_find_object(model, attr->data,
					    method >= STANDIN_ATTACH, &object);

		if (ret)
			return ret;
	}
	if (object->users == MODEL_EXCLUSIVE ||
	    (object->users && method != STANDIN_QUERY))
		return -EBUSY;
	object->users = method == STANDIN_QUERY ? object->users + 1 :
						  MODEL_EXCLUSIVE;
	bundle->object = object;
	bundle->call.handle = object->handle;
	return 0;
}

static void put_handle(struct hns_model *model, struct bundle *bundle, int ret)
{
	struct model_object *object = bundle->object;

	if (!object)
		return;
	object->users = object->users > 0 ? object->users - 1 : 0;
	if (ret && bundle->call.method == STANDIN_REG)
		model_free_object(model, object);
}

static int take_value(struct ib_uverbs_attr **place, uint16_t width,
		      struct ib_uverbs_attr *attr)
{
	if (*place || attr->len != width || attr->attr_data.reserved)
		return -EINVAL;
	*place = attr;
	return 0;
}

static int take_attr(struct hns_model *model, struct bundle *bundle,
		     struct ib_uverbs_attr *attr)
{
	const struct wire_method *method = &wire_methods[bundle->call.method];
	uint16_t id = wire_first_id(bundle->call.method, model->attr.numbering);

	if (attr->attr_id == STANDIN_ATTR_HANDLE)
		return take_handle(model, bundle, attr);
	for (int i = 0; method->in[i]; i++) {
		if (attr->attr_id == id++)
			return take_value(&bundle->in[i], method->in[i], attr);
	}
	for (int i = 0; method->out[i]; i++) {
		if (attr->attr_id == id++)
			return take_value(&bundle->out[i], method->out[i],
					  attr);
	}
	return attr->flags & UVERBS_ATTR_F_MANDATORY ? -EPROTONOSUPPORT : 0;
}

static int parse(struct hns_model *model, struct bundle *bundle,
		 struct ib_uverbs_ioctl_hdr *header)
{
	const struct wire_method *method = &wire_methods[bundle->call.method];

	for (int i = 0; i < header->num_attrs; i++) {
		int ret = take_attr(model, bundle, &header->attrs[i]);

		if (ret)
			return ret;
	}
	for (int i = 0; i < WIRE_MAX_VALUES; i++) {
		if ((method->in[i] && !bundle->in[i]) ||
		    (method->out[i] && !bundle->out[i]))
			return -EINVAL;
		if (bundle->in[i])
			bundle->call.in[i] =
				wire_load(&bundle->in[i]->data, method->in[i]);
	}
	return bundle->object ? 0 : -EINVAL;
}

/* Of bad pointers it knows only NULL. */
static int write_outputs(const struct bundle *bundle)
{
	for (int i = 0; i < WIRE_MAX_VALUES && bundle->out[i]; i++) {
		struct ib_uverbs_attr *attr = bundle->out[i];

		if (!attr->data)
			return -EFAULT;
		wire_store((void *)(uintptr_t)attr->data, attr->len,
			   bundle->call.out[i]);
		attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	}
	return 0;
}

static int run(struct hns_model *model, struct bundle *bundle)
{
	struct model_failure *failure = &model->failures[bundle->call.method];
	struct wire_call *call = &bundle->call;

	if (failure->times) {
		failure->times--;
		return failure->error;
	}
	model_run_hook(model, HNS_MODEL_BEFORE, call);
	if (call->result)
		return call->result;
	call->result = run_handler(model, bundle);
	model_run_hook(model, HNS_MODEL_AFTER, call);
	return call->result ? call->result : write_outputs(bundle);
}

static int check_header(const struct hns_model *model,
			const struct ib_uverbs_ioctl_hdr *header)
{
	if (!header)
		return -EFAULT;
	if (header->length > sysconf(_SC_PAGESIZE) ||
	    header->length !=
		    sizeof(*header) +
			    header->num_attrs * sizeof(header->attrs[0]))
		return -EINVAL;
	if (header->reserved1 || header->reserved2)
		return -EPROTONOSUPPORT;
	if (header->driver_id != WIRE_DRIVER_HNS || model->attr.other_driver)
		return -EINVAL;
	if (model->attr.no_dca || header->object_id != STANDIN_OBJECT_MEM ||
	    header->method_id < STANDIN_FIRST_METHOD ||
	    header->method_id >= STANDIN_FIRST_METHOD + STANDIN_METHODS)
		return -EPROTONOSUPPORT;
	return 0;
}

static int dispatch(struct hns_model *model, uint32_t number,
		    struct ib_uverbs_ioctl_hdr *header)
{
	struct bundle bundle = { 0 };
	int ret;

	model->stats.ioctls++;
	if (model->closed) {
		model->stats.faults++;
		return -EBADF;
	}
	if (number != RDMA_VERBS_IOCTL)
		return -ENOTTY;
	ret = check_header(model, header);
	if (ret)
		return ret;
	bundle.call.method = header->method_id - STANDIN_FIRST_METHOD;
	model->stats.calls[bundle.call.method]++;
	if (model->removed && bundle.call.method != STANDIN_DEREG)
		return -EIO;

	ret = parse(model, &bundle, header);
	if (!ret)
		ret = run(model, &bundle);
	put_handle(model, &bundle, ret);
	return ret;
}

int __real_ioctl(int fd, wire_ioctl_number number, ...);
int __wrap_ioctl(int fd, wire_ioctl_number number, ...);

int __wrap_ioctl(int fd, wire_ioctl_number number, ...)
{
	struct hns_model *model = model_lock_by_fd(fd);
	va_list arguments;
	void *argument;
	int ret;

	va_start(arguments, number);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (!model)
		return __real_ioctl(fd, number, argument);

	ret = dispatch(model, (uint32_t)number, argument);
	pthread_mutex_unlock(&model->mutex);
	if (!ret)
		return 0;
	errno = -ret;
	return -1;
}
