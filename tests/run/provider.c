// SPDX-License-Identifier: BSD-2-Clause
/*
 * Loaded in front of the mock NIC, it adds the look of what real providers have:
 * direct verbs, thread domains, timestamps, and $SYSFS as the device's folder.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include <infiniband/verbs.h>

#undef ibv_get_device_list
#define MOCK(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static struct verbs_context mock;
static int (*mock_start_poll)(struct ibv_cq_ex *cq,
			      struct ibv_poll_cq_attr *attr);
static uint64_t ticks;

int mlx5dv_init_obj(void)
{
	return EOPNOTSUPP;
}

int hnsdv_query_device(void)
{
	return EOPNOTSUPP;
}

/* dca-run knows a context's provider by where these two are. */
static int poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *wc)
{
	return mock.context.ops.poll_cq(cq, max, wc);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad_wr)
{
	return mock.context.ops.post_send(qp, wr, bad_wr);
}

static struct ibv_td *alloc_td(struct ibv_context *context,
			       struct ibv_td_init_attr *attr)
{
	struct ibv_td *td = malloc(sizeof(*td));

	(void)attr;
	if (td)
		td->context = context;
	return td;
}

static int dealloc_td(struct ibv_td *td)
{
	free(td);
	return 0;
}

/* It shares no region with its parent, so its QPs must send inline. */
static struct ibv_pd *
alloc_parent_domain(struct ibv_context *context,
		    struct ibv_parent_domain_init_attr *attr)
{
	(void)attr;
	return MOCK(ibv_alloc_pd)(context);
}

/* The clock stands still unless the program reaches this. */
static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	ticks++;
	return mock_start_poll(cq, attr);
}

static uint64_t read_completion_ts(struct ibv_cq_ex *cq)
{
	(void)cq;
	return ticks;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
				      struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_init_attr_ex plain = *attr;
	struct ibv_cq_ex *cq;

	plain.comp_mask &= ~(uint32_t)IBV_CQ_INIT_ATTR_MASK_PD;
	plain.wc_flags &= ~(uint64_t)IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	cq = mock.create_cq_ex(context, &plain);
	if (!cq)
		return NULL;
	mock_start_poll = cq->start_poll;
	cq->start_poll = start_poll;
	cq->read_completion_ts = read_completion_ts;
	return cq;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **list = MOCK(ibv_get_device_list)(num_devices);
	const char *folder = getenv("SYSFS");

	if (list && *list && folder)
		snprintf((*list)->ibdev_path, sizeof((*list)->ibdev_path), "%s",
			 folder);
	return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = MOCK(ibv_open_device)(device);
	struct verbs_context *verbs = context ? verbs_get_ctx(context) : NULL;

	if (!verbs)
		return NULL;
	mock = *verbs;
	context->ops.poll_cq = poll_cq;
	context->ops.post_send = post_send;
	verbs->alloc_td = alloc_td;
	verbs->dealloc_td = dealloc_td;
	verbs->alloc_parent_domain = alloc_parent_domain;
	verbs->create_cq_ex = create_cq_ex;
	return context;
}
