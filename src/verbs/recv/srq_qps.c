// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/netlink.h>

#include "srq_qps.h"

/* Of <rdma/rdma_netlink.h>, which may be older than the kernel that runs. */
enum command {
	GET_DEVICE = 5 << 10 | 1,
	GET_CHARDEV = 5 << 10 | 15,
	GET_SRQ = 5 << 10 | 23,
};

enum attribute {
	DEV_INDEX = 1,
	DEV_NAME = 2,
	RES_QP = 19,
	RES_LQPN = 21,
	CHARDEV_TYPE = 69,
	CHARDEV = 72,
	RES_SRQ = 88,
	RES_SRQN = 90,
	MIN_RANGE = 91,
	MAX_RANGE = 92,
};

#define LONGEST_REPLY 32768U
#define LAST_QP_NUM 0xffffffU
/* From a reader that wants no more of a dump. */
#define FOUND 1

struct span {
	const uint8_t *bytes;
	size_t size;
};

struct request {
	struct nlmsghdr header;
	struct nlattr device_attr;
	uint32_t device;
	struct nlattr attr;
	uint8_t value[8];
};

struct inquiry {
	int fd;
	const char *device_name;
	uint64_t chardev;
	uint32_t member;
	struct kernel_srq srq;
	uint32_t *qp_nums;
	uint32_t count;
	uint8_t reply[LONGEST_REPLY];
};

typedef int reader_fn(struct inquiry *inquiry, struct span attrs);

/* Takes a record of @size, and its padding, off @rest. Gives what follows its header. */
static int take(struct span *rest, size_t header_size, size_t size,
		struct span *body)
{
	size_t padded = NLMSG_ALIGN(size);

	if (size < header_size || size > rest->size || padded > rest->size)
		return -EBADMSG;
	*body = (struct span){ rest->bytes + header_size, size - header_size };
	*rest = (struct span){ rest->bytes + padded, rest->size - padded };
	return 0;
}

/* Gives its type. */
static int take_attr(struct span *rest, struct span *value)
{
	struct nlattr attr = { 0 };

	if (rest->size >= sizeof(attr))
		memcpy(&attr, rest->bytes, sizeof(attr));
	return take(rest, sizeof(attr), attr.nla_len, value) ?
		       -EBADMSG :
		       attr.nla_type & NLA_TYPE_MASK;
}

static bool find(struct span attrs, enum attribute type, struct span *value)
{
	int ret;

	do
		ret = take_attr(&attrs, value);
	while (ret >= 0 && ret != (int)type);
	return ret >= 0;
}

static bool find_number(struct span attrs, enum attribute type, void *number,
			size_t size)
{
	struct span value;

	if (!find(attrs, type, &value) || value.size != size)
		return false;
	memcpy(number, value.bytes, size);
	return true;
}

/* Gives the type of the next message, or the error that it tells of. */
static int take_message(struct inquiry *inquiry, struct span *rest,
			struct span *body)
{
	struct nlmsghdr header = { 0 };
	int error = 0;

	if (!rest->size) {
		/* The kernel answers within each call, so no wait could end. */
		ssize_t size = recv(inquiry->fd, inquiry->reply, LONGEST_REPLY,
				    MSG_DONTWAIT | MSG_TRUNC);

		if (size < 0 || size > (ssize_t)LONGEST_REPLY)
			return size < 0 ? -errno : -EMSGSIZE;
		*rest = (struct span){ inquiry->reply, (size_t)size };
	}
	if (rest->size >= sizeof(header))
		memcpy(&header, rest->bytes, sizeof(header));
	if (take(rest, sizeof(header), header.nlmsg_len, body))
		return -EBADMSG;
	if (header.nlmsg_type < NLMSG_MIN_TYPE && body->size >= sizeof(error))
		memcpy(&error, body->bytes, sizeof(error));
	return error < 0 ? error : header.nlmsg_type;
}

/* It is a dump if @size is 0. That ends early if @reader gives other than 0. */
static int ask(struct inquiry *inquiry, enum command command,
	       enum attribute type, const void *value, size_t size,
	       reader_fn *reader)
{
	struct request request = {
		.header = { .nlmsg_len = offsetof(struct request, attr),
			    .nlmsg_type = (uint16_t)command,
			    .nlmsg_flags = NLM_F_REQUEST |
					   (size ? 0 : NLM_F_DUMP) },
		.device_attr = { sizeof(struct nlattr) + sizeof(uint32_t),
				 DEV_INDEX },
		.device = inquiry->srq.device,
		.attr = { (uint16_t)(sizeof(struct nlattr) + size),
			  (uint16_t)type },
	};
	struct span rest = { 0 }, body = { 0 };
	int ret;

	if (size) {
		memcpy(request.value, value, size);
		request.header.nlmsg_len += NLMSG_ALIGN(request.attr.nla_len);
	}
	if (send(inquiry->fd, &request, request.header.nlmsg_len, 0) < 0)
		return -errno;
	do {
		ret = take_message(inquiry, &rest, &body);
		if (ret < 0 || ret == NLMSG_DONE)
			return ret < 0 ? ret : 0;
		ret = ret < NLMSG_MIN_TYPE ? -EBADMSG : reader(inquiry, body);
	} while (!ret && !size);
	return ret;
}

static int dump(struct inquiry *inquiry, enum command command,
		reader_fn *reader)
{
	return ask(inquiry, command, DEV_INDEX, NULL, 0, reader);
}

static int read_device(struct inquiry *inquiry, struct span attrs)
{
	struct span name;

	if (find(attrs, DEV_NAME, &name) &&
	    name.size == strlen(inquiry->device_name) + 1 &&
	    !memcmp(name.bytes, inquiry->device_name, name.size))
		find_number(attrs, DEV_INDEX, &inquiry->srq.device,
			    sizeof(inquiry->srq.device));
	return 0;
}

static int read_chardev(struct inquiry *inquiry, struct span attrs)
{
	uint64_t chardev;

	if (!find_number(attrs, CHARDEV, &chardev, sizeof(chardev)))
		return -EBADMSG;
	return chardev == inquiry->chardev ? 0 : -ENODEV;
}

/*
 * A stand-in for libibverbs may lack ibv_get_device_index(), and the real one would
 * misread its device. A name can pass to another, so the device file must agree.
 */
static int find_device(struct inquiry *inquiry)
{
	static const char type[] = "uverbs";
	int ret = dump(inquiry, GET_DEVICE, read_device);

	return ret ? ret :
		     ask(inquiry, GET_CHARDEV, CHARDEV_TYPE, type, sizeof(type),
			 read_chardev);
}

/* Counts the QPs, and stores them if there is room. Gives FOUND for the member. */
static int read_runs(struct inquiry *inquiry, struct span runs)
{
	uint32_t first, last, least = 0;
	struct span run;
	int ret = 0;

	for (inquiry->count = 0; runs.size; least = last + 1) {
		if (take_attr(&runs, &run) < 0)
			return -EBADMSG;
		if (find_number(run, RES_LQPN, &first, sizeof(first)))
			last = first;
		else if (!find_number(run, MIN_RANGE, &first, sizeof(first)) ||
			 !find_number(run, MAX_RANGE, &last, sizeof(last)))
			return -EBADMSG;
		if (first < least || last < first || last > LAST_QP_NUM)
			return -EBADMSG;
		if (inquiry->member >= first && inquiry->member <= last)
			ret = FOUND;
		for (uint32_t i = 0; inquiry->qp_nums && i <= last - first; i++)
			inquiry->qp_nums[inquiry->count + i] = first + i;
		inquiry->count += last - first + 1;
	}
	return ret;
}

static int read_srq(struct inquiry *inquiry, struct span attrs)
{
	struct span runs;
	int ret;

	if (!find_number(attrs, RES_SRQN, &inquiry->srq.number,
			 sizeof(inquiry->srq.number)) ||
	    !find(attrs, RES_QP, &runs))
		return -EBADMSG;
	ret = read_runs(inquiry, runs);
	if (ret != FOUND)
		return ret;
	inquiry->qp_nums = malloc(inquiry->count * sizeof(*inquiry->qp_nums));
	return inquiry->qp_nums ? read_runs(inquiry, runs) : -ENOMEM;
}

static int read_srqs(struct inquiry *inquiry, struct span attrs)
{
	struct span table, entry;
	int ret = 0;

	if (!find(attrs, RES_SRQ, &table))
		return -EBADMSG;
	/* At an SRQ that fits no message, the kernel gives empty ones for ever. */
	if (!table.size)
		return -EMSGSIZE;
	while (table.size && !ret)
		ret = take_attr(&table, &entry) < 0 ? -EBADMSG :
						      read_srq(inquiry, entry);
	return ret;
}

static int inquire(struct inquiry *inquiry)
{
	struct kernel_srq *srq = &inquiry->srq;
	int ret = srq->is_found ? ask(inquiry, GET_SRQ, RES_SRQN, &srq->number,
				      sizeof(srq->number), read_srq) :
				  find_device(inquiry);

	/* A dump costs more. But its messages are of 32 KiB, where that one has 4. */
	if (!ret || (ret == -EMSGSIZE && srq->is_found))
		ret = dump(inquiry, GET_SRQ, read_srqs);
	if (ret != FOUND)
		return ret ? ret : -ENOENT;
	srq->is_found = true;
	return (int)inquiry->count;
}

int dca__list_srq_qps(struct ibv_srq *srq, uint32_t member,
		      struct kernel_srq *found, uint32_t **qp_nums)
{
	struct inquiry *inquiry;
	struct stat file;
	int ret;

	if (srq->context->cmd_fd < 0 || fstat(srq->context->cmd_fd, &file) ||
	    !S_ISCHR(file.st_mode))
		return -EOPNOTSUPP;
	inquiry = calloc(1, sizeof(*inquiry));
	if (!inquiry)
		return -ENOMEM;
	inquiry->device_name = srq->context->device->name;
	inquiry->chardev = file.st_rdev;
	inquiry->member = member;
	inquiry->srq = *found;
	inquiry->fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
	ret = inquiry->fd < 0 ? -errno : inquire(inquiry);
	if (inquiry->fd >= 0)
		close(inquiry->fd);
	if (ret > 0) {
		*found = inquiry->srq;
		*qp_nums = inquiry->qp_nums;
	}
	free(inquiry);
	return ret;
}
