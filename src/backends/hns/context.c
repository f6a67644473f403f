// SPDX-License-Identifier: BSD-2-Clause
/* The one function of the backend that needs libibverbs' headers. */
#include <errno.h>

#include <infiniband/verbs.h>

#include <libdca/hns.h>

int dca_hns_backend_create(struct ibv_context *context,
			   const struct dca_hns_attr *attr,
			   struct dca_backend **backend)
{
	if (!context)
		return -EINVAL;
	return dca_hns_backend_create_fd(context->cmd_fd, attr, backend);
}
