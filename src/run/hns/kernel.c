// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "kernel.h"

#define MAX_ATTRS 5

int dca__rc_open_node(const char *path)
{
	const int fd = open(path, O_RDWR | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

void dca__rc_close_node(int fd)
{
	close(fd);
}

/* With no bytes it adds nothing. */
static void add_attr(struct ib_uverbs_ioctl_hdr *header, uint16_t id,
		     struct rc_bytes bytes, size_t most_by_value)
{
	struct ib_uverbs_attr *attr = &header->attrs[header->num_attrs];

	if (!bytes.size)
		return;
	*attr = (struct ib_uverbs_attr){ .attr_id = id,
					 .len = bytes.size,
					 .flags = UVERBS_ATTR_F_MANDATORY };
	if (bytes.size <= most_by_value)
		memcpy(&attr->data, bytes.data, bytes.size);
	else
		attr->data = (uintptr_t)bytes.data;
	header->num_attrs++;
	header->length += sizeof(*attr);
}

/* By ioctl, since write() is refused once the process changes its user. */
int dca__rc_execute(int fd, const struct rc_command *command)
{
	union {
		struct ib_uverbs_ioctl_hdr header;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) +
			  MAX_ATTRS * sizeof(struct ib_uverbs_attr)];
	} wire = { .header = { .length = sizeof(wire.header),
			       .object_id = UVERBS_OBJECT_DEVICE,
			       .method_id = UVERBS_METHOD_INVOKE_WRITE,
			       .driver_id = RDMA_DRIVER_HNS } };
	struct ib_uverbs_ioctl_hdr *header = &wire.header;
	const size_t by_value = sizeof(header->attrs[0].data);
	uint64_t number = command->number;

	add_attr(header, UVERBS_ATTR_WRITE_CMD, RC_BYTES(number), by_value);
	add_attr(header, UVERBS_ATTR_CORE_IN, command->request, by_value);
	add_attr(header, UVERBS_ATTR_CORE_OUT, command->reply, 0);
	add_attr(header, UVERBS_ATTR_UHW_IN, command->hns_request, by_value);
	add_attr(header, UVERBS_ATTR_UHW_OUT, command->hns_reply, 0);
	return ioctl(fd, RDMA_VERBS_IOCTL, &wire) ? -errno : 0;
}

int dca__rc_map(int fd, uint64_t offset, size_t size, int protection,
		void **mapping)
{
	void *addr =
		mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);

	if (addr == MAP_FAILED)
		return -errno;
	*mapping = addr;
	return 0;
}

void dca__rc_unmap(void *mapping, size_t size)
{
	if (mapping)
		munmap(mapping, size);
}
