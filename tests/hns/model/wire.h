/* SPDX-License-Identifier: BSD-2-Clause */
/* The attributes of each DCA method, and a way to send one without libdca. */
#ifndef HNS_WIRE_H
#define HNS_WIRE_H

#include <rdma/rdma_user_ioctl_cmds.h>

#include <libdca/hns.h>

#include "../standin/abi.h"

#define WIRE_DRIVER_HNS 12
#define WIRE_MAX_VALUES 3
#define WIRE_MAX_ATTRS 8

#ifdef __GLIBC__
typedef unsigned long wire_ioctl_number;
#else
typedef int wire_ioctl_number;
#endif

/* The widths of a method's inputs and outputs, each list ending at a 0. */
struct wire_method {
	uint16_t in[WIRE_MAX_VALUES + 1];
	uint16_t out[WIRE_MAX_VALUES + 1];
};

extern const struct wire_method wire_methods[STANDIN_METHODS];

/* The id of the first input. The other inputs, then the outputs, follow. */
uint16_t wire_first_id(enum standin_method method,
		       enum dca_hns_numbering numbering);
uint64_t wire_load(const void *from, uint16_t width);
void wire_store(void *to, uint16_t width, uint64_t value);

/*
 * One call, as values.
 *
 *	method	handle	in			out
 *	REG	new mem	length, address, key
 *	DEREG	mem
 *	SHRINK	mem	reserved size		key, mems
 *	ATTACH	QP	three offsets		flags, pages
 *	DETACH	QP	SQ index
 *	QUERY	QP	page index		key, offset, pages
 */
struct wire_call {
	enum standin_method method;
	int result;
	uint64_t handle;
	uint64_t in[WIRE_MAX_VALUES];
	uint64_t out[WIRE_MAX_VALUES];
};

/* One call, as bytes that a test may spoil before it sends them. */
struct wire_request {
	/* struct ib_uverbs_ioctl_hdr, which C lets no other member follow. */
	struct {
		uint16_t length, object_id, method_id, num_attrs;
		uint64_t reserved1;
		uint32_t driver_id, reserved2;
	} header;
	struct ib_uverbs_attr attrs[WIRE_MAX_ATTRS];
	uint64_t outputs[WIRE_MAX_VALUES];
};

struct ib_uverbs_attr *wire_add(struct wire_request *request, uint16_t id,
				uint16_t len, uint64_t data);
void wire_encode(const struct wire_call *call, enum dca_hns_numbering numbering,
		 struct wire_request *request);
int wire_send(int fd, struct wire_request *request);
/* Encode, send, and fill in the call's results. Returns call->result. */
int wire_execute(int fd, enum dca_hns_numbering numbering,
		 struct wire_call *call);

#endif
