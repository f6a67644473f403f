/* SPDX-License-Identifier: BSD-2-Clause */
/* Carrying out one request: the requester's side, and the responder's. */
#ifndef DCA_RUN_MOCK_TRANSPORT_H
#define DCA_RUN_MOCK_TRANSPORT_H

#include "queues.h"

#define PSN_MASK 0xffffffU

struct message {
	struct nic_qp *sender;
	const struct request *request;
	/* The sender's bytes, which have passed the checks. */
	struct spans local;
	bool stops_midway; /* Only its first packet is sent. */
};

enum reply {
	REPLY_ACK,
	REPLY_NONE,
	REPLY_NOT_READY,
	REPLY_INVALID_REQUEST,
	REPLY_ACCESS_ERROR,
	REPLY_OPERATION_ERROR,
};

static inline uint32_t mtu_of(const struct nic_qp *qp)
{
	return is_datagram(qp) ? NIC_MTU : 128U << qp->attr.path_mtu;
}

/*
 * responder.c. After an error, it is for the caller to move @qp to ERR: it may be
 * the sender too, whose failure must come before its flushes.
 */
enum reply dca__nic_respond(struct nic_qp *qp, const struct message *message);

/* requester.c */
enum outcome {
	REQUEST_ENDED,
	REQUEST_WAITS, /* To be tried again. */
	REQUEST_MIDWAY,
};

enum outcome dca__nic_execute(struct nic_qp *qp, struct request *request,
			      bool stops_midway);
/* Completes it. An error fails the QP. */
void dca__nic_conclude(struct nic_qp *qp, struct request *request,
		       enum ibv_wc_status status, uint64_t length);

#endif
