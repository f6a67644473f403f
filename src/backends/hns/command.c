// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "command.h"

/* No installed header has the driver's numbers; see docs/hns-protocol.md. */
#define OBJECT_DCA_MEM 0x1000
#define ATTR_HANDLE 0x1000
#define ATTACH_NEW_BUFFER 1U

enum method {
	METHOD_REG = 0x1000,
	METHOD_DEREG,
	METHOD_SHRINK,
	METHOD_ATTACH,
	METHOD_DETACH,
	METHOD_QUERY,
};

#define MAX_ATTRS 6
#define MAX_TRIES 4

#ifdef __GLIBC__
#define VERBS_IOCTL RDMA_VERBS_IOCTL
#else
#define VERBS_IOCTL ((int)RDMA_VERBS_IOCTL)
#endif

/* Attributes are numbered in the order in which they are added. */
struct command {
	struct ib_uverbs_attr attrs[MAX_ATTRS];
	uint16_t count;
	uint16_t next_id;
};

static struct ib_uverbs_attr *add_attr(struct command *command, uint16_t len)
{
	struct ib_uverbs_attr *attr = &command->attrs[command->count++];

	attr->attr_id = command->next_id++;
	attr->len = len;
	attr->flags = UVERBS_ATTR_F_MANDATORY;
	return attr;
}

static void begin(struct command *command, uint64_t handle)
{
	memset(command, 0, sizeof(*command));
	command->next_id = ATTR_HANDLE;
	add_attr(command, 0)->data = handle;
}

static void add_u32(struct command *command, uint32_t value)
{
	/* The kernel reads the field's first bytes, whatever the byte order. */
	memcpy(&add_attr(command, sizeof(value))->data, &value, sizeof(value));
}

static void add_u64(struct command *command, uint64_t value)
{
	add_attr(command, sizeof(value))->data = value;
}

static void add_output(struct command *command, void *output, uint16_t len)
{
	add_attr(command, len)->data = (uintptr_t)output;
}

static int send_once(int fd, enum method method, struct command *command)
{
	const size_t attrs_size = command->count * sizeof(command->attrs[0]);
	const struct ib_uverbs_ioctl_hdr header = {
		.length = (uint16_t)(sizeof(header) + attrs_size),
		.object_id = OBJECT_DCA_MEM,
		.method_id = (uint16_t)method,
		.num_attrs = command->count,
		.driver_id = RDMA_DRIVER_HNS,
	};
	_Alignas(uint64_t) char wire[sizeof(header) + sizeof(command->attrs)];

	/* A copy, because the kernel writes to a request even as it fails. */
	memcpy(wire, &header, sizeof(header));
	memcpy(wire + sizeof(header), command->attrs, attrs_size);
	if (ioctl(fd, VERBS_IOCTL, wire))
		return -errno;
	memcpy(command->attrs, wire + sizeof(header), attrs_size);
	return 0;
}

/*
 * A failed firmware command gives EIO, as does a device that is gone. Only the
 * second makes the dispatcher refuse a DETACH before it looks at the handle.
 */
static bool device_is_gone(int fd)
{
	struct command command;

	begin(&command, HNS_STALE_HANDLE);
	add_u32(&command, 0);
	return send_once(fd, METHOD_DETACH, &command) == -EIO;
}

static int execute(int fd, enum method method, struct command *command)
{
	for (int tries = 1;; tries++) {
		int ret = send_once(fd, method, command);

		if (ret == -EIO && device_is_gone(fd))
			return -ENODEV;
		if ((ret != -EINTR && ret != -EBUSY) || tries == MAX_TRIES)
			return ret;
		/* The dispatcher does not wait for another user of a handle. */
		if (ret == -EBUSY)
			sched_yield();
	}
}

int dca__hns_reg(int fd, enum dca_hns_numbering numbering, struct dca_mem *mem)
{
	struct command command;
	int ret;

	begin(&command, 0);
	/* Later kernels number a FLAGS attribute here, but do not accept it. */
	if (numbering == DCA_HNS_NUMBERING_LATER)
		command.next_id++;
	add_u32(&command, (uint32_t)mem->length);
	add_u64(&command, (uintptr_t)mem->addr);
	add_u64(&command, mem->key);
	ret = execute(fd, METHOD_REG, &command);
	if (!ret)
		mem->handle = command.attrs[0].data;
	return ret;
}

int dca__hns_dereg(int fd, uint64_t mem_handle)
{
	struct command command;

	begin(&command, mem_handle);
	return execute(fd, METHOD_DEREG, &command);
}

int dca__hns_shrink(int fd, uint64_t mem_handle, uint64_t reserved_size,
		    uint64_t *key, uint32_t *empty_mems)
{
	struct command command;

	begin(&command, mem_handle);
	add_u64(&command, reserved_size);
	add_output(&command, key, sizeof(*key));
	add_output(&command, empty_mems, sizeof(*empty_mems));
	return execute(fd, METHOD_SHRINK, &command);
}

int dca__hns_attach(int fd, uint32_t qp_handle, struct dca_attachment *answer)
{
	struct command command;
	uint32_t flags = 0;
	uint32_t pages = 0;
	int ret;

	begin(&command, qp_handle);
	add_u32(&command, answer->offsets[DCA_RING_SEND]);
	add_u32(&command, answer->offsets[DCA_RING_SGE]);
	add_u32(&command, answer->offsets[DCA_RING_RECV]);
	add_output(&command, &flags, sizeof(flags));
	add_output(&command, &pages, sizeof(pages));
	ret = execute(fd, METHOD_ATTACH, &command);
	if (ret)
		return ret;
	answer->pages = pages;
	answer->is_new = flags & ATTACH_NEW_BUFFER;
	return 0;
}

int dca__hns_detach(int fd, uint32_t qp_handle, uint32_t send_index)
{
	struct command command;

	begin(&command, qp_handle);
	add_u32(&command, send_index);
	return execute(fd, METHOD_DETACH, &command);
}

int dca__hns_query(int fd, uint32_t qp_handle, uint32_t index,
		   struct dca_page_run *run)
{
	struct command command;

	*run = (struct dca_page_run){ 0 };
	begin(&command, qp_handle);
	add_u32(&command, index);
	add_output(&command, &run->key, sizeof(run->key));
	add_output(&command, &run->offset, sizeof(run->offset));
	add_output(&command, &run->pages, sizeof(run->pages));
	return execute(fd, METHOD_QUERY, &command);
}
