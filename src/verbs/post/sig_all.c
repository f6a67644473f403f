// SPDX-License-Identifier: BSD-2-Clause
#include "sig_all.h"

/* Makes a QP without it, and asks about that. */
static enum sig_all_report test_provider(const struct ibv_qp *like)
{
	struct ibv_qp_init_attr init = {
		.send_cq = like->send_cq,
		.recv_cq = like->send_cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = like->qp_type,
	};
	struct ibv_qp *qp = ibv_create_qp(like->pd, &init);
	enum sig_all_report verdict = SIG_ALL_UNTESTED;
	struct ibv_qp_attr attr;

	if (!qp)
		return SIG_ALL_UNTESTED;
	if (!ibv_query_qp(qp, &attr, IBV_QP_CAP, &init))
		verdict = init.sq_sig_all ? SIG_ALL_ALWAYS_SET :
					    SIG_ALL_TRUTHFUL;
	ibv_destroy_qp(qp);
	return verdict;
}

bool dca__sig_all_is_credible(struct dca_verbs_cq *cq,
			      const struct ibv_qp *real)
{
	enum sig_all_report verdict = atomic_load(&cq->sig_all_report);

	if (verdict == SIG_ALL_UNTESTED) {
		verdict = test_provider(real);
		atomic_store(&cq->sig_all_report, verdict);
	}
	if (verdict == SIG_ALL_UNTESTED)
		return !verbs_is_iwarp(real->context);
	return verdict == SIG_ALL_TRUTHFUL;
}
