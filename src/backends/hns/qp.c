// SPDX-License-Identifier: BSD-2-Clause
/*
 * A QP holds its lock bit from before ATTACH until after DETACH. The kernel
 * frees only under that bit, so it cannot free a buffer that is in use.
 *
 * When the kernel moves a QP to ERR by itself, it takes the buffer from the QP
 * but neither frees the pages nor clears the attached bit. They are stranded.
 */
#include <errno.h>

#include "command.h"
#include "device.h"

#define CAP_DYNAMIC_CTX_ATTACH (1ULL << 4)
#define CAP_DYNAMIC_CTX_DETACH (1ULL << 6)

struct hns_qp {
	struct hns_bits bits;
	uint32_t handle;
	bool can_detach;
	bool unguarded;
	bool attached; /* ATTACH gave pages, and no DETACH has followed. */
	bool had_bit; /* The attached bit was set after the latest ATTACH. */
	bool connected; /* It has reached RTR, where a fatal event can come. */
	bool stranded;
};

struct dcan_change {
	uint32_t dcan;
	bool displaced_another;
	bool may_detach;
};

struct owners_call {
	int (*run)(void *arg);
	void *arg;
	int result;
};

static bool may_detach(const struct hns_qp *qp)
{
	return qp->can_detach &&
	       (qp->unguarded || qp->bits.dcan != HNS_NO_DCAN);
}

/* With the lock bit held, so that no ageing comes between the two looks. */
static int send_attach(struct hns_device *device, struct hns_qp *qp,
		       struct dca_attachment *answer)
{
	const bool had_buffer =
		dca__hns_status_attached(&device->status, &qp->bits);
	int ret = dca__hns_attach(device->fd, qp->handle, answer);

	if (ret)
		return ret;
	qp->stranded = had_buffer && (answer->is_new || !answer->pages);
	qp->attached = answer->pages && !qp->stranded;
	qp->had_bit = dca__hns_status_attached(&device->status, &qp->bits);
	return qp->stranded ? -EPIPE : 0;
}

int dca__hns_qp_attach(void *priv, void *state, struct dca_attachment *answer)
{
	struct hns_device *device = priv;
	struct hns_qp *qp = state;
	int ret;

	if (qp->stranded)
		return -EPIPE;
	ret = dca__hns_status_lock(&device->status, &qp->bits);
	if (ret)
		return ret;
	ret = send_attach(device, qp, answer);
	if (!qp->attached) {
		/* Its last buffer may still be waiting to age. */
		dca__hns_status_unlock(&device->status, &qp->bits);
		return ret;
	}
	if (ret)
		return ret;
	return dca__hns_status_watch(&device->status, &qp->bits, answer);
}

int dca__hns_qp_detach(void *priv, void *state, uint32_t send_index)
{
	struct hns_device *device = priv;
	struct hns_qp *qp = state;
	int ret;

	/* The core's leave to detach outlasts a reset, but the bits do not. */
	if (!may_detach(qp))
		return -EAGAIN;
	ret = dca__hns_detach(device->fd, qp->handle, send_index);
	if (ret)
		return ret;
	qp->attached = false;
	dca__hns_status_unlock(&device->status, &qp->bits);
	return 0;
}

int dca__hns_qp_query(void *priv, void *state, uint32_t index,
		      struct dca_page_run *run)
{
	const struct hns_device *device = priv;
	const struct hns_qp *qp = state;

	return dca__hns_query(device->fd, qp->handle, index, run);
}

/* Whether no free of the QP's buffer has been announced or allowed. */
static bool should_have_buffer(struct hns_device *device,
			       const struct hns_qp *qp)
{
	return qp->had_bit ?
		       dca__hns_status_attached(&device->status, &qp->bits) :
		       qp->attached;
}

bool dca__hns_qp_is_stranded(void *priv, void *state)
{
	struct hns_device *device = priv;
	const struct hns_qp *qp = state;
	struct dca_page_run run;

	/* Ageing clears the bit before it frees, hence the second look. */
	return qp->stranded ||
	       (qp->connected && should_have_buffer(device, qp) &&
		dca__hns_query(device->fd, qp->handle, 0, &run) == -ENOMEM &&
		should_have_buffer(device, qp));
}

void dca__hns_qp_stop(void *priv, void *state)
{
	struct hns_device *device = priv;
	struct hns_qp *qp = state;

	dca__hns_status_forget(&device->status, &qp->bits);
	qp->attached = qp->had_bit = qp->connected = qp->stranded = false;
}

int dca_hns_qp_create(struct dca_pool *pool, const struct dca_qp_attr *attr,
		      const struct dca_hns_qp_attr *hns_attr,
		      struct dca_qp **qp)
{
	struct hns_qp state = { .bits.dcan = HNS_NO_DCAN };
	struct dca_hns_qp_attr kernel;
	struct dca_qp_attr rings;
	int ret;

	if (!dca_backend_priv(dca_pool_backend(pool), &dca__hns_ops) ||
	    !hns_attr || dca_struct_read(hns_attr, sizeof(kernel), &kernel) ||
	    kernel.flags & ~DCA_HNS_QP_UNGUARDED_DETACH ||
	    dca_struct_read(attr, sizeof(rings), &rings) ||
	    !dca__hns_layout_is_valid(&rings))
		return -EINVAL;
	/* ATTACH does not check that a QP is a DCA QP. */
	if (!(kernel.cap_flags & CAP_DYNAMIC_CTX_ATTACH))
		return -EOPNOTSUPP;

	state.handle = kernel.handle;
	state.can_detach = kernel.cap_flags & CAP_DYNAMIC_CTX_DETACH;
	state.unguarded = kernel.flags & DCA_HNS_QP_UNGUARDED_DETACH;
	ret = dca_placed_qp_create(pool, attr, &state, sizeof(state), qp);
	if (!ret)
		dca_placed_qp_allow_detach(*qp, may_detach(&state));
	return ret;
}

static int run_owners_call(void *priv, void *state, void *arg)
{
	struct owners_call *call = arg;

	(void)priv;
	(void)state;
	call->result = call->run(call->arg);
	return 0;
}

int dca_hns_qp_call(struct dca_qp *qp, int (*run)(void *arg), void *arg)
{
	struct owners_call call = { .run = run, .arg = arg };
	int ret;

	if (!run)
		return -EINVAL;
	ret = dca_placed_qp_call(qp, &dca__hns_ops, run_owners_call, &call);
	/* Quiesced, or without a device, a QP has no ioctl to keep clear of. */
	if (ret == -EPIPE || ret == -ENODEV)
		return run(arg);
	return ret ? ret : call.result;
}

static int take_dcan(void *priv, void *state, void *arg)
{
	struct hns_status *status = &((struct hns_device *)priv)->status;
	struct dcan_change *change = arg;
	struct hns_qp *qp = state;

	if (dca__hns_status_displaced(status, &qp->bits))
		return -EPIPE;
	if (qp->bits.dcan == HNS_NO_DCAN)
		change->displaced_another =
			dca__hns_status_assign(status, &qp->bits, change->dcan);
	else if (qp->bits.dcan != change->dcan)
		return -EINVAL;
	qp->connected = true;
	change->may_detach = may_detach(qp);
	return qp->attached ? dca__hns_status_lock(status, &qp->bits) : 0;
}

int dca_hns_qp_set_dcan(struct dca_qp *qp, uint32_t dcan)
{
	struct dcan_change change = { .dcan = dcan };
	int ret;

	ret = dca_placed_qp_call(qp, &dca__hns_ops, take_dcan, &change);
	/* The last owner must see its bit clear before this QP sets it. */
	if (change.displaced_another)
		dca_placed_qp_audit(qp);
	if (!ret)
		dca_placed_qp_allow_detach(qp, change.may_detach);
	return ret;
}
