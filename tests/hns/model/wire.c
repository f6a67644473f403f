// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "wire.h"

const struct wire_method wire_methods[STANDIN_METHODS] = {
	[STANDIN_REG] = { .in = { 4, 8, 8 } },
	[STANDIN_SHRINK] = { .in = { 8 }, .out = { 8, 4 } },
	[STANDIN_ATTACH] = { .in = { 4, 4, 4 }, .out = { 4, 4 } },
	[STANDIN_DETACH] = { .in = { 4 } },
	[STANDIN_QUERY] = { .in = { 4 }, .out = { 8, 4, 4 } },
};

uint16_t wire_first_id(enum standin_method method,
		       enum dca_hns_numbering numbering)
{
	return method == STANDIN_REG && numbering != DCA_HNS_NUMBERING_2021 ?
		       0x1002 :
		       0x1001;
}

uint64_t wire_load(const void *from, uint16_t width)
{
	uint32_t narrow;
	uint64_t wide;

	if (width == sizeof(narrow)) {
		memcpy(&narrow, from, sizeof(narrow));
		return narrow;
	}
	memcpy(&wide, from, sizeof(wide));
	return wide;
}

void wire_store(void *to, uint16_t width, uint64_t value)
{
	const uint32_t narrow = (uint32_t)value;

	if (width == sizeof(narrow))
		memcpy(to, &narrow, sizeof(narrow));
	else
		memcpy(to, &value, sizeof(value));
}

static void wire_begin(struct wire_request *request, uint16_t object,
		       uint16_t method)
{
	memset(request, 0, sizeof(*request));
	request->header.length = sizeof(request->header);
	request->header.object_id = object;
	request->header.method_id = method;
	request->header.driver_id = WIRE_DRIVER_HNS;
}

struct ib_uverbs_attr *wire_add(struct wire_request *request, uint16_t id,
				uint16_t len, uint64_t data)
{
	struct ib_uverbs_attr *attr =
		&request->attrs[request->header.num_attrs++];

	request->header.length =
		(uint16_t)(request->header.length + sizeof(*attr));
	attr->attr_id = id;
	attr->len = len;
	attr->flags = UVERBS_ATTR_F_MANDATORY;
	attr->data = data;
	return attr;
}

void wire_encode(const struct wire_call *call, enum dca_hns_numbering numbering,
		 struct wire_request *request)
{
	const struct wire_method *method = &wire_methods[call->method];
	uint16_t id = wire_first_id(call->method, numbering);

	wire_begin(request, STANDIN_OBJECT_MEM,
		   (uint16_t)(STANDIN_FIRST_METHOD + call->method));
	wire_add(request, STANDIN_ATTR_HANDLE, 0, call->handle);
	for (int i = 0; method->in[i]; i++)
		wire_store(&wire_add(request, id++, method->in[i], 0)->data,
			   method->in[i], call->in[i]);
	for (int i = 0; method->out[i]; i++)
		wire_add(request, id++, method->out[i],
			 (uintptr_t)&request->outputs[i]);
}

int wire_send(int fd, struct wire_request *request)
{
	return ioctl(fd, (wire_ioctl_number)RDMA_VERBS_IOCTL, request) ?
		       -errno :
		       0;
}

int wire_execute(int fd, enum dca_hns_numbering numbering,
		 struct wire_call *call)
{
	const struct wire_method *method = &wire_methods[call->method];
	struct wire_request request;

	wire_encode(call, numbering, &request);
	call->result = wire_send(fd, &request);
	call->handle = request.attrs[0].data;
	for (int i = 0; method->out[i]; i++)
		call->out[i] = wire_load(&request.outputs[i], method->out[i]);
	return call->result;
}
