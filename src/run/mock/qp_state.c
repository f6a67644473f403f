// SPDX-License-Identifier: BSD-2-Clause
/* ibv_modify_qp(): the moves that InfiniBand allows, and what each must set. */
#include "address.h"
#include "progress.h"
#include "transport.h"
#include "verbs.h"

#define RC_IN_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define UD_IN_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)
#define RC_IN_RTS \
	(IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)
#define UD_IN_RTS (IBV_QP_CUR_STATE | IBV_QP_QKEY)
#define UNSUPPORTED \
	(IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_RATE_LIMIT)
#define LARGEST_TIMER 31
#define MOST_RETRIES 7

/* Beside these, any state may move to RESET, and any but RESET to ERR. */
static const struct move {
	enum ibv_qp_state from, to;
	struct masks {
		int required, optional;
	} rc, datagram;
} moves[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, { RC_IN_INIT, 0 }, { UD_IN_INIT, 0 } },
	{ IBV_QPS_INIT, IBV_QPS_INIT, { 0, RC_IN_INIT }, { 0, UD_IN_INIT } },
	{ IBV_QPS_INIT,
	  IBV_QPS_RTR,
	  { IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	    IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX },
	  { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY } },
	{ IBV_QPS_RTR,
	  IBV_QPS_RTS,
	  { IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
	    RC_IN_RTS },
	  { IBV_QP_SQ_PSN, UD_IN_RTS } },
	{ IBV_QPS_RTS, IBV_QPS_RTS, { 0, RC_IN_RTS }, { 0, UD_IN_RTS } },
	{ IBV_QPS_SQE, IBV_QPS_RTS, { 0, 0 }, { 0, UD_IN_RTS } },
};

static bool is_allowed(const struct nic_qp *qp, enum ibv_qp_state to, int mask)
{
	enum ibv_qp_state from = qp->attr.qp_state;

	mask &= ~IBV_QP_STATE;
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return !mask && (to == IBV_QPS_RESET || from != IBV_QPS_RESET);
	if (qp->ibv.qp_type == IBV_QPT_DRIVER && to == IBV_QPS_RTS)
		mask &= ~IBV_QP_RNR_RETRY;
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++) {
		const struct masks *masks =
			is_datagram(qp) ? &moves[i].datagram : &moves[i].rc;

		if (moves[i].from == from && moves[i].to == to)
			return (mask & ~masks->optional) == masks->required;
	}
	return false;
}

static void merge(struct ibv_qp_attr *into, const struct ibv_qp_attr *from,
		  int mask)
{
#define TAKE(bit, field) \
	(into->field = mask & (bit) ? from->field : into->field)
	TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	TAKE(IBV_QP_PKEY_INDEX, pkey_index);
	TAKE(IBV_QP_PORT, port_num);
	TAKE(IBV_QP_QKEY, qkey);
	TAKE(IBV_QP_AV, ah_attr);
	TAKE(IBV_QP_PATH_MTU, path_mtu);
	TAKE(IBV_QP_TIMEOUT, timeout);
	TAKE(IBV_QP_RETRY_CNT, retry_cnt);
	TAKE(IBV_QP_RNR_RETRY, rnr_retry);
	TAKE(IBV_QP_RQ_PSN, rq_psn);
	TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	TAKE(IBV_QP_SQ_PSN, sq_psn);
	TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	TAKE(IBV_QP_DEST_QPN, dest_qp_num);
#undef TAKE
	into->rq_psn &= PSN_MASK;
	into->sq_psn &= PSN_MASK;
}

static bool is_in_range(const struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_PORT && attr->port_num != NIC_PORT)
		return false;
	if (mask & IBV_QP_AV && !dca__nic_path_is_valid(&attr->ah_attr))
		return false;
	if (mask & IBV_QP_PATH_MTU &&
	    (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > IBV_MTU_4096))
		return false;
	return !attr->pkey_index && attr->dest_qp_num <= DCA_MAX_QP_NUM &&
	       attr->timeout <= LARGEST_TIMER &&
	       attr->min_rnr_timer <= LARGEST_TIMER &&
	       attr->retry_cnt <= MOST_RETRIES &&
	       attr->rnr_retry <= MOST_RETRIES &&
	       attr->max_rd_atomic <= NIC_MAX_RD_ATOMIC &&
	       attr->max_dest_rd_atomic <= NIC_MAX_RD_ATOMIC;
}

static int modify(struct nic_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_attr next = qp->attr;

	if (mask & IBV_QP_STATE)
		next.qp_state = attr->qp_state;
	if (mask & UNSUPPORTED || next.qp_state == IBV_QPS_SQD)
		return -EOPNOTSUPP;
	merge(&next, attr, mask);
	if (!is_allowed(qp, next.qp_state, mask) || !is_in_range(&next, mask) ||
	    (mask & IBV_QP_CUR_STATE &&
	     attr->cur_qp_state != qp->attr.qp_state))
		return -EINVAL;

	if (mask & IBV_QP_RQ_PSN)
		qp->first_rq_psn = next.rq_psn;
	if (next.qp_state == IBV_QPS_ERR) {
		dca__nic_move_to_err(qp);
	} else if (next.qp_state == IBV_QPS_RESET) {
		dca__nic_empty_qp(qp);
		qp->attr = (struct ibv_qp_attr){ .cap = next.cap };
	} else {
		qp->attr = next;
	}
	if (mask & IBV_QP_STATE && qp->ibv.state != next.qp_state)
		qp->ibv.state = next.qp_state;
	if (mask & IBV_QP_STATE &&
	    (next.qp_state == IBV_QPS_RESET || next.qp_state == IBV_QPS_RTS))
		dca__nic_restore_wr_complete(qp);
	dca__nic_kick();
	return 0;
}

VERB int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr,
		       int attr_mask)
{
	int ret = nic_enter(DCA_NIC_MODIFY_QP, qp);

	if (!ret)
		ret = modify(to_qp(qp), attr, attr_mask);
	return dca__nic_leave(ret);
}

static int connect_to(struct nic_qp *qp, uint32_t peer)
{
	struct ibv_qp_attr attr = {
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer,
		.qp_access_flags = REMOTE_RIGHTS,
		.ah_attr = { .grh = { dca__nic_gids[1], 0, 1, 1, 0 },
			     .is_global = 1,
			     .port_num = NIC_PORT },
		.max_rd_atomic = NIC_MAX_RD_ATOMIC,
		.max_dest_rd_atomic = NIC_MAX_RD_ATOMIC,
		.min_rnr_timer = 12, /* 640 us */
		.port_num = NIC_PORT,
		.timeout = 10, /* 4.2 ms */
		.retry_cnt = MOST_RETRIES,
		.rnr_retry = MOST_RETRIES,
	};
	int ret = 0;

	for (const struct move *move = moves;
	     !ret && qp->attr.qp_state != IBV_QPS_RTS; move++) {
		int mask =
			(is_datagram(qp) ? move->datagram : move->rc).required;

		if (move->to == IBV_QPS_RTS &&
		    qp->ibv.qp_type == IBV_QPT_DRIVER)
			mask |= IBV_QP_RNR_RETRY;
		attr.qp_state = move->to;
		ret = modify(qp, &attr, IBV_QP_STATE | mask);
	}
	return ret;
}

int dca_nic_connect(struct ibv_qp *qp, struct ibv_qp *peer)
{
	int ret;

	nic_lock();
	if (!qp || to_qp(qp)->attr.qp_state > IBV_QPS_INIT ||
	    (peer && (to_qp(peer)->attr.qp_state > IBV_QPS_INIT ||
		      peer->qp_type != qp->qp_type)))
		return nic_unlock(-EINVAL);
	if (dca__nic.is_removed)
		return nic_unlock(-ENODEV);
	ret = connect_to(to_qp(qp), peer ? peer->qp_num : DCA_NIC_SINK);
	if (!ret && peer && peer != qp)
		ret = connect_to(to_qp(peer), qp->qp_num);
	return nic_unlock(ret);
}
