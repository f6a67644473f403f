// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi.h"
#include "device.h"
#include "doorbell.h"
#include "pages.h"

/* The kernel allocates the status area in one piece: 256 KiB for this many. */
#define MAX_STATUS_QPS (1U << 20)
#define QPS_PER_STATUS_BYTE 4U
#define SHORT_CQE 32U
#define LONG_CQE 64U
/* No file has this many objects. */
#define STALE_HANDLE UINT32_MAX

void dca__rc_log(const struct rc_device *device, enum dca_log_level level,
		 const char *format, ...)
{
	char line[200];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	device->log(device->owner, level, line);
}

int dca__rc_lacks(const struct rc_device *device, const char *what)
{
	dca__rc_log(device, DCA_LOG_WARNING, "the DCA driver has no %s", what);
	return -EOPNOTSUPP;
}

int dca__rc_unknown_layout(const struct rc_device *device, const char *clue)
{
	dca__rc_log(device, DCA_LOG_ERROR,
		    "the kernel's replies have an unknown layout: %s", clue);
	return -EPROTO;
}

static int get_context(struct rc_device *device, const char *node,
		       struct rc_bytes hns_request,
		       struct hns_context_reply *hns_reply)
{
	struct ib_uverbs_get_context request = { 0 };
	struct ib_uverbs_get_context_resp reply = { 0 };
	const struct rc_command command = { IB_USER_VERBS_CMD_GET_CONTEXT,
					    RC_BYTES(request), RC_BYTES(reply),
					    hns_request, RC_BYTES(*hns_reply) };
	int ret;

	*hns_reply = (struct hns_context_reply){ 0 };
	device->fd = dca__rc_open_node(node);
	if (device->fd < 0)
		return device->fd;
	ret = dca__rc_execute(device->fd, &command);
	/* A kernel may refuse the bits that it does not know. */
	if (ret == -EINVAL || ret == -EPROTONOSUPPORT || ret == -ENOTTY)
		return -EOPNOTSUPP;
	if (ret)
		return ret;
	device->async_fd = (int)reply.async_fd;
	device->comp_vectors = reply.num_comp_vectors;
	return 0;
}

void dca__rc_device_close_files(struct rc_device *device)
{
	if (device->async_fd >= 0)
		close(device->async_fd);
	if (device->fd >= 0)
		dca__rc_close_node(device->fd);
	device->fd = device->async_fd = -1;
}

/* Gets a context, and gives the kernel's reply in the later layout. */
static int negotiate(struct rc_device *device, const char *node, uint32_t qps,
		     struct hns_context_reply *reply)
{
	struct hns_context_request request = {
		.config = HNS_CONFIG_EXSGE | HNS_CONFIG_DCA,
		.comp = HNS_COMP_STATUS_AREA,
		.dca_max_qps = qps,
	};
	struct hns_context_request_2021 first = { HNS_COMP_STATUS_AREA, qps };
	struct hns_context_reply old;
	int ret = get_context(device, node, RC_BYTES(request), reply);

	/* The reply of 2021 ends before these keys. */
	if (ret || reply->later.dca_key || reply->later.reset_key ||
	    !(reply->of_2021.cap_flags & HNS_2021_CAP_DCA))
		return ret;

	/* That kernel misread the request, and a file has only one context. */
	dca__rc_device_close_files(device);
	device->is_2021 = true;
	ret = get_context(device, node, RC_BYTES(first), &old);
	*reply = (struct hns_context_reply){
		.qp_tab_size = old.qp_tab_size,
		.cqe_size = old.cqe_size,
		.later = { .config = HNS_CONFIG_DCA,
			   .dca_qps = old.of_2021.dca_qps,
			   .dca_mmap_size = old.of_2021.dca_mmap_size,
			   .dca_key =
				   HNS_2021_STATUS_PAGE * dca__rc_page_size() },
	};
	return ret;
}

/* Some layouts are inferred, so a field must hold just what we asked for. */
static const char *find_misfit(const struct hns_context_reply *reply,
			       uint32_t qps)
{
	const uint32_t page = (uint32_t)dca__rc_page_size();
	const uint32_t size =
		((qps - 1) / (QPS_PER_STATUS_BYTE * page) + 1) * page;

	if (reply->cqe_size && reply->cqe_size != SHORT_CQE &&
	    reply->cqe_size != LONG_CQE)
		return "the size of a CQE";
	if (!reply->later.dca_key || reply->later.dca_key % page)
		return "the key of the status area";
	if (reply->later.dca_mmap_size != size)
		return "the size of the status area";
	if (reply->later.dca_qps !=
	    min_u32(size * QPS_PER_STATUS_BYTE, reply->qp_tab_size))
		return "the QPs of the status area";
	if (reply->later.reset_key % page)
		return "the key of the reset page";
	return NULL;
}

static int map_pages(struct rc_device *device,
		     const struct hns_context_reply *reply)
{
	const size_t page = dca__rc_page_size();
	int ret = dca__rc_map(device->fd, 0, page, PROT_READ | PROT_WRITE,
			      &device->doorbell_page);

	if (ret)
		return ret;
	device->doorbell = (uint64_t *)device->doorbell_page +
			   HNS_DOORBELL_OFFSET / sizeof(uint64_t);
	if (dca__rc_map(device->fd, reply->later.dca_key, device->status_size,
			PROT_READ | PROT_WRITE, &device->status))
		return dca__rc_unknown_layout(device,
					      "the status area does not map");
	if (!reply->later.reset_key)
		return 0;
	if (dca__rc_map(device->fd, reply->later.reset_key, page, PROT_READ,
			&device->reset_page))
		return dca__rc_unknown_layout(device,
					      "the reset page does not map");
	device->reset = device->reset_page;
	device->was_healthy = device->reset->healthy != 0;
	return 0;
}

static int set_up(struct rc_device *device, const char *node)
{
	const uint32_t qps =
		min_u32((uint32_t)device->limits.max_qp, MAX_STATUS_QPS);
	struct hns_context_reply reply;
	const char *misfit;
	int ret = negotiate(device, node, qps, &reply);

	if (ret)
		return ret;
	if (!(reply.later.config & HNS_CONFIG_DCA))
		return -EOPNOTSUPP;
	misfit = find_misfit(&reply, qps);
	if (misfit)
		return dca__rc_unknown_layout(device, misfit);

	device->cqe_size = reply.cqe_size ? reply.cqe_size : SHORT_CQE;
	device->has_exsge = reply.later.config & HNS_CONFIG_EXSGE;
	device->max_inline = reply.later.max_inline;
	device->status_size = reply.later.dca_mmap_size;
	device->status_qps = reply.later.dca_qps;
	return map_pages(device, &reply);
}

int dca__rc_device_open(struct rc_device *device,
			const struct rc_open_attr *attr)
{
	static const struct hns_reset_state never_resets;
	int ret;

	*device = (struct rc_device){ .reset = &never_resets,
				      .fd = -1,
				      .async_fd = -1,
				      .limits = attr->limits,
				      .log = attr->log,
				      .owner = attr->owner };
	ret = set_up(device, attr->node);
	if (ret)
		dca__rc_device_close(device);
	return ret;
}

void dca__rc_device_close(struct rc_device *device)
{
	dca__rc_unmap(device->reset_page, dca__rc_page_size());
	dca__rc_unmap(device->status, device->status_size);
	dca__rc_unmap(device->doorbell_page, dca__rc_page_size());
	dca__rc_device_close_files(device);
}

static int destroy(const struct rc_device *device, uint32_t number,
		   uint32_t handle, struct rc_bytes reply)
{
	/* Those for CQs and SRQs are laid out as this is. */
	struct ib_uverbs_destroy_qp with_reply = { .qp_handle = handle };
	const struct rc_command command = {
		.number = number,
		.request = reply.size ? RC_BYTES(with_reply) : RC_BYTES(handle),
		.reply = reply,
	};

	if (reply.size)
		memset(reply.data, 0, reply.size);
	return dca__rc_execute(device->fd, &command);
}

/* Firmware can fail with EIO too, but this command never gets that far. */
static bool is_gone(const struct rc_device *device)
{
	return destroy(device, IB_USER_VERBS_CMD_DEALLOC_PD, STALE_HANDLE,
		       RC_NO_BYTES) == -EIO;
}

bool dca__rc_device_check(struct rc_device *device)
{
	if (!rc_device_is_down(device) && !is_gone(device))
		return false;
	if (!__atomic_exchange_n(&device->failed, 1, __ATOMIC_RELAXED))
		dca__rc_log(device, DCA_LOG_ERROR,
			    "the device has been reset or removed");
	return true;
}

int dca__rc_device_destroy(struct rc_device *device, uint32_t number,
			   uint32_t handle, struct rc_bytes reply)
{
	int ret = destroy(device, number, handle, reply);

	return ret == -EIO && is_gone(device) ? 0 : ret;
}
