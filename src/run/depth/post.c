// SPDX-License-Identifier: BSD-2-Clause
#include "post.h"
#include "../../common/sync.h"

static const struct ibv_context_ops *provider(struct ibv_context *ibv)
{
	const struct depth_context *context = table_find(ibv);

	return &context->ops;
}

static never_inline int pass_post(struct ibv_qp *ibv, struct ibv_send_wr *wr,
				  struct ibv_send_wr **bad_wr)
{
	return provider(ibv->context)->post_send(ibv, wr, bad_wr);
}

/*
 * Served QPs, laid out as they are in the heap, where a provider's takes 256 bytes or
 * more. So they seldom collide, as they would if hashed. One that does is in the table.
 */
static struct shortcut {
	const struct ibv_qp *ibv;
	struct dca_verbs_qp *wrapped;
} shortcuts[1 << 14];

static always_inline struct shortcut *shortcut_of(const struct ibv_qp *ibv)
{
	return &shortcuts[(uintptr_t)ibv / 256 % ARRAY_SIZE(shortcuts)];
}

void dca__depth_add_shortcut(const struct depth_qp *qp)
{
	struct shortcut *shortcut = shortcut_of(qp->ibv);
	const struct ibv_qp *none = NULL;

	/* The program has not seen the QP yet, so nobody reads it half made. */
	if (__atomic_compare_exchange_n(&shortcut->ibv, &none, qp->ibv, false,
					__ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
		shortcut->wrapped = qp->wrapped;
}

void dca__depth_remove_shortcut(const struct ibv_qp *ibv)
{
	struct shortcut *shortcut = shortcut_of(ibv);

	if (READS_AS(shortcut->ibv, ibv))
		WRITE_RELEASE(shortcut->ibv, NULL);
}

static never_inline int find_and_post(struct ibv_qp *ibv,
				      struct ibv_send_wr *wr,
				      struct ibv_send_wr **bad_wr)
{
	const struct depth_qp *qp = table_find(ibv);

	return qp ? depth_post(qp->wrapped, wr, bad_wr) :
		    pass_post(ibv, wr, bad_wr);
}

static int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad_wr)
{
	const struct shortcut *shortcut = shortcut_of(ibv);

	return likely(READS_AS(shortcut->ibv, ibv)) ?
		       depth_post(shortcut->wrapped, wr, bad_wr) :
		       find_and_post(ibv, wr, bad_wr);
}

static never_inline int pass_poll(struct ibv_cq *ibv, int max,
				  struct ibv_wc *wc)
{
	return provider(ibv->context)->poll_cq(ibv, max, wc);
}

static int poll_cq(struct ibv_cq *ibv, int max, struct ibv_wc *wc)
{
	const struct table_entry *entry = table_entry(ibv);

	if (likely(entry && entry->wrapper))
		return dca_verbs_poll_cq(entry->wrapper, max, wc);
	return pass_poll(ibv, max, wc);
}

/* A provider posts this same request, which would overtake those that wait. */
static int bind_mw(struct ibv_qp *ibv, struct ibv_mw *mw,
		   struct ibv_mw_bind *bind)
{
	const struct depth_qp *qp = table_find(ibv);
	struct ibv_send_wr *bad_wr, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info },
	};
	int error;

	if (!qp)
		return provider(ibv->context)->bind_mw(ibv, mw, bind);
	/* Only windows of type 2 can be zero-based. */
	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		error = EINVAL;
	else
		error = ibv_post_send(ibv, &wr, &bad_wr);
	if (error)
		errno = error;
	else
		mw->rkey = wr.bind_mw.rkey;
	return error;
}

static bool binds_type_1(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_BIND_MW &&
	       wr->bind_mw.mw->type == IBV_MW_TYPE_1;
}

int dca__depth_post_or_bind(struct ibv_qp *ibv, struct ibv_send_wr *wr,
			    struct ibv_send_wr **bad_wr)
{
	const struct ibv_context_ops *ops = provider(ibv->context);
	int error = 0;

	while (wr && !error) {
		struct ibv_send_wr *last = wr, *rest = wr->next;

		if (binds_type_1(wr)) {
			/* The provider would move the program's key on again. */
			struct ibv_mw mw = *wr->bind_mw.mw;
			struct ibv_mw_bind bind = { wr->wr_id, wr->send_flags,
						    wr->bind_mw.bind_info };

			error = ops->bind_mw(ibv, &mw, &bind);
			if (error)
				*bad_wr = wr;
		} else {
			for (; rest && !binds_type_1(rest); rest = rest->next)
				last = rest;
			last->next = NULL;
			error = ops->post_send(ibv, wr, bad_wr);
			last->next = rest;
		}
		wr = rest;
	}
	return error;
}

void dca__depth_replace_data_path(struct ibv_context_ops *ops)
{
	ops->post_send = post_send;
	ops->poll_cq = poll_cq;
	if (ops->bind_mw)
		ops->bind_mw = bind_mw;
}

static int post_in_child(struct ibv_qp *ibv, struct ibv_send_wr *wr,
			 struct ibv_send_wr **bad_wr)
{
	if (!table_find(ibv))
		return pass_post(ibv, wr, bad_wr);
	*bad_wr = wr;
	return EACCES;
}

static int poll_in_child(struct ibv_cq *ibv, int max, struct ibv_wc *wc)
{
	return table_find(ibv) ? -EACCES : pass_poll(ibv, max, wc);
}

void dca__depth_shut_data_path(struct ibv_context_ops *ops)
{
	ops->post_send = post_in_child;
	ops->poll_cq = poll_in_child;
}
