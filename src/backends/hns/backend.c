// SPDX-License-Identifier: BSD-2-Clause
/* Opening the backend on a context, and the ops that work on mems. */
#include <errno.h>
#include <stdlib.h>

#include "../../common/util.h"
#include "command.h"
#include "device.h"

static int reg_mem(void *priv, struct dca_mem *mem)
{
	const struct hns_device *device = priv;

	return dca__hns_reg(device->fd, device->numbering, mem);
}

static int dereg_mem(void *priv, const struct dca_mem *mem)
{
	const struct hns_device *device = priv;

	/* An abandoned context unpins its mems as it closes. */
	return device->fd < 0 ? 0 : dca__hns_dereg(device->fd, mem->handle);
}

static int shrink(void *priv, const struct dca_mem *any, uint64_t reserved_size,
		  uint64_t *key)
{
	const struct hns_device *device = priv;
	uint32_t empty_mems = 0;
	int ret;

	*key = 0;
	ret = dca__hns_shrink(device->fd, any->handle, reserved_size, key,
			      &empty_mems);
	if (ret)
		return ret;
	return empty_mems < 2 ? (int)empty_mems : 2;
}

static void free_device(void *priv)
{
	struct hns_device *device = priv;

	dca__hns_status_fini(&device->status);
	free(device);
}

const struct dca_backend_ops dca__hns_ops = {
	.struct_size = sizeof(struct dca_backend_ops),
	.name = "hns",
	/* One timer serves the context, and each DETACH restarts it. */
	.free_delay_ns = 1000000000,
	.reg_mem = reg_mem,
	.dereg_mem = dereg_mem,
	.close = free_device,
	.attach = dca__hns_qp_attach,
	.detach = dca__hns_qp_detach,
	.query = dca__hns_qp_query,
	.shrink = shrink,
	.stop = dca__hns_qp_stop,
	.is_stranded = dca__hns_qp_is_stranded,
};

static int unsupported(const struct dca_hns_attr *attr, const char *why)
{
	if (attr->log)
		attr->log(attr->context, DCA_LOG_WARNING, why);
	return -EOPNOTSUPP;
}

/* The dispatcher answers this by itself, so it is safe on any context. */
static int probe_methods(int fd, const struct dca_hns_attr *attr)
{
	int ret = dca__hns_dereg(fd, HNS_STALE_HANDLE);

	switch (ret) {
	case -ENOENT:
		return 0;
	case -EPROTONOSUPPORT:
		return unsupported(attr, "the kernel's hns driver has no DCA");
	case -EINVAL:
		return unsupported(attr, "the device is not an hns device");
	case -ENOTTY:
		return unsupported(attr, "the file takes no uverbs ioctl");
	default:
		return ret;
	}
}

/*
 * Address 0 cannot be pinned. So the handler's ENOMEM shows that the dispatcher
 * accepted the attributes, and no mem is made. The kernel logs the failure.
 */
static int probe_reg(int fd, enum dca_hns_numbering numbering)
{
	struct dca_mem mem = { .length = DCA_PAGE_SIZE, .key = UINT64_MAX };
	int ret = dca__hns_reg(fd, numbering, &mem);

	if (!ret)
		return dca__hns_dereg(fd, mem.handle);
	return ret == -ENOMEM ? 0 : ret;
}

static int probe_numbering(struct hns_device *device,
			   const struct dca_hns_attr *attr)
{
	static const enum dca_hns_numbering known[] = {
		DCA_HNS_NUMBERING_LATER,
		DCA_HNS_NUMBERING_2021,
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		int ret;

		if (attr->numbering && attr->numbering != (uint32_t)known[i])
			continue;
		device->numbering = known[i];
		ret = probe_reg(device->fd, known[i]);
		if (ret != -EINVAL && ret != -EPROTONOSUPPORT)
			return ret;
	}
	return unsupported(attr, "the kernel numbers DCA's REG otherwise");
}

static int probe(struct hns_device *device, const struct dca_hns_attr *attr)
{
	int ret = probe_methods(device->fd, attr);

	if (ret)
		return ret;
	/* No handler checks this, so none may run without it. */
	if (!(attr->flags & DCA_HNS_GRANTED))
		return unsupported(attr, "the context was not granted DCA");
	return probe_numbering(device, attr);
}

int dca_hns_backend_create_fd(int fd, const struct dca_hns_attr *attr,
			      struct dca_backend **backend)
{
	struct hns_device *device;
	struct dca_hns_attr known;
	int ret;

	ret = dca_struct_read(attr, sizeof(known), &known);
	if (ret)
		return ret;
	if (!backend || known.flags & ~DCA_HNS_GRANTED || known.reserved ||
	    known.numbering > DCA_HNS_NUMBERING_LATER)
		return -EINVAL;
	if (fd < 0)
		return -EBADF;

	device = calloc(1, sizeof(*device));
	if (!device)
		return -ENOMEM;
	device->fd = fd;
	ret = dca__hns_status_init(&device->status, &known);
	if (ret) {
		free(device);
		return ret;
	}

	ret = probe(device, &known);
	if (!ret)
		ret = dca_backend_create(&dca__hns_ops, device, backend);
	if (ret)
		free_device(device);
	return ret;
}

int dca_hns_backend_abandon(struct dca_backend *backend)
{
	struct hns_device *device = dca_backend_priv(backend, &dca__hns_ops);

	if (!device)
		return -EINVAL;
	/* After this the core calls no op that looks at the status area. */
	dca_backend_set_lost(backend);
	device->fd = -1;
	return 0;
}
