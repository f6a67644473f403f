// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <libdca/lease.h>

#include "loopback.h"
#include "transport.h"

#define PATIENCE_MS 3000
/* Long enough for a send to find no receive. */
#define RNR_MS 30

enum request {
	RECEIVE,
	UNSIGNALED_SEND,
	SIGNALED_SEND
};

static const struct verdict yes = { .usable = USABLE_YES };

static bool is_iwarp(const struct ibv_pd *pd)
{
	return pd->context->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* A shortage says nothing of what the device can do. */
static struct verdict refused(const char *doing, int error)
{
	error = abs(error);
	if (error == ENOMEM || error == ENOSPC || error == EAGAIN ||
	    error == EPERM)
		return untried("%s: %s", doing, strerror(error));
	return unusable("%s: %s", doing, strerror(error));
}

static struct verdict probe_srq(struct ibv_pd *pd)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 1,
						    .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(pd, &init);

	if (!srq)
		return refused("creating one", errno);
	ibv_destroy_srq(srq);
	return yes;
}

static int post_send(struct ibv_qp *qp, enum request request)
{
	struct ibv_send_wr wr = {
		.wr_id = request,
		.opcode = IBV_WR_SEND,
		.send_flags = request == SIGNALED_SEND ? IBV_SEND_SIGNALED : 0,
	};

	return loopback_post(qp, &wr);
}

static struct verdict sends_fail(const char *how)
{
	return untried("a send to the QP itself ends with: %s", how);
}

/* Only an RNR error, or a send that was dropped, tells against RNR retry. */
static void judge_early_end(enum ibv_wc_status status, struct transport *can)
{
	const char *text = ibv_wc_status_str(status);

	if (!status || status == IBV_WC_RNR_RETRY_EXC_ERR)
		can->rnr =
			unusable("with no receive, a send ends with: %s", text);
	else
		can->rnr = can->unsignaled = sends_fail(text);
}

/* Two empty sends wait for receives that are posted late. */
static void probe_sends(struct ibv_qp *qp, struct transport *can)
{
	struct ibv_recv_wr second = { .wr_id = RECEIVE };
	struct ibv_recv_wr first = { .wr_id = RECEIVE, .next = &second }, *bad;
	int error = post_send(qp, UNSIGNALED_SEND);
	struct ibv_wc wc;
	bool completed;

	can->unsignaled = error ? refused("posting one", error) : yes;
	if (post_send(qp, SIGNALED_SEND)) {
		can->rnr = can->unsignaled = untried("the QP refuses any send");
		return;
	}
	if (loopback_await(qp, RNR_MS, &wc)) {
		judge_early_end(wc.status, can);
		return;
	}
	if (ibv_post_recv(qp, &first, &bad)) {
		can->rnr = untried("the QP refuses a receive");
		return;
	}
	while ((completed = loopback_await(qp, PATIENCE_MS, &wc)) &&
	       !wc.status && wc.wr_id != SIGNALED_SEND) {
		if (wc.wr_id == UNSIGNALED_SEND)
			can->unsignaled = unusable("every send is signaled");
	}
	can->rnr = yes;
	if (!completed || wc.status)
		can->rnr = can->unsignaled =
			sends_fail(completed ? ibv_wc_status_str(wc.status) :
					       "no completion");
}

void probe_transport(struct ibv_pd *pd, struct transport *can)
{
	struct ibv_qp *qp = loopback_create(pd);

	/* No probe can prove an order, but RC promises it. */
	can->in_order = qp ? yes : refused("creating an RC QP", errno);
	can->srq = probe_srq(pd);
	if (!qp) {
		can->unsignaled = can->rnr =
			untried("they are tried on an RC QP");
		return;
	}
	if (is_iwarp(pd)) {
		can->in_order = make_verdict(
			USABLE_YES,
			"but on iWARP a send may pass an earlier read");
		/* Only rdma_cm can connect it, so nothing is sent. */
		can->unsignaled = make_verdict(
			USABLE_YES, "a QP takes the setting; none was sent");
		can->rnr = unusable(
			"on iWARP a send that finds no receive ends the connection");
	} else if (loopback_connect(qp, &can->rnr)) {
		probe_sends(qp, can);
	} else {
		can->unsignaled = can->rnr;
	}
	loopback_destroy(qp);
}

/* Some devices allocate windows and bind none. */
static struct verdict probe_bind(struct ibv_qp *qp, struct dca_pool *pool,
				 struct dca_windows *windows)
{
	struct ibv_send_wr bind;
	struct dca_lease lease;
	struct ibv_wc wc;
	int error = -dca_lease_get(pool, 1, &lease);

	if (error)
		return untried("getting a lease: %s", strerror(error));
	error = -dca_windows_expose(windows, qp, lease.id,
				    IBV_ACCESS_REMOTE_READ, &bind);
	dca_lease_put(pool, lease.id);
	if (!error)
		error = loopback_post(qp, &bind);
	if (error)
		return refused("binding one", error);
	if (!loopback_await(qp, PATIENCE_MS, &wc))
		return untried("a bind does not complete");
	if (wc.status)
		return unusable("binding one: %s",
				ibv_wc_status_str(wc.status));
	return yes;
}

struct verdict probe_windows(struct ibv_pd *pd, struct dca_pool *pool)
{
	struct verdict verdict;
	struct dca_windows *windows;
	struct ibv_qp *qp;
	int ret = dca_windows_create(pool, NULL, &windows);

	if (ret == -EOPNOTSUPP)
		return unusable("the device has none; leases work without");
	if (ret)
		return unusable("creating them: %s", strerror(-ret));

	qp = is_iwarp(pd) ? NULL : loopback_create(pd);
	if (qp && loopback_connect(qp, &verdict))
		verdict = probe_bind(qp, pool, windows);
	else
		verdict = make_verdict(
			USABLE_YES,
			"one was allocated; there is no connected QP to bind it on");
	dca_windows_destroy(windows);
	if (qp)
		loopback_destroy(qp);
	return verdict;
}
