// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The kernel verbs that rdma_cm needs: QP 1, looped back to itself. The MAD
 * layer is their only user, with one QP and one CQ, and calls them in atomic
 * context. With no DMA device, its addresses are plain pointers.
 */
#include <linux/kfifo.h>
#include <net/ip.h>
#include <net/ipv6.h>

#include "module.h"

/* Above the MAD layer's 512 receives and 128 sends. */
#define QUEUE_SIZE 1024
#define HOP_LIMIT 64

struct posted_receive {
	struct ib_cqe *cqe;
	struct ib_sge sge;
};

/* Guards the three below, and the arming of the kernel's CQ. */
static DEFINE_SPINLOCK(gsi_lock);
static DEFINE_KFIFO(receives, struct posted_receive, QUEUE_SIZE);
static DEFINE_KFIFO(completions, struct ib_wc, QUEUE_SIZE);
static bool exists;

int gsi_create_qp(struct ib_qp *ibqp)
{
	ibqp->qp_num = 1;
	return xchg(&exists, true) ? -EBUSY : 0;
}

void gsi_destroy_qp(void)
{
	spin_lock_irq(&gsi_lock);
	kfifo_reset(&receives);
	kfifo_reset(&completions);
	exists = false;
	spin_unlock_irq(&gsi_lock);
}

static void add_completion(struct ib_cq *ibcq, const struct ib_wc *wc)
{
	struct cq *cq = to_cq(ibcq);

	WARN_ON_ONCE(!kfifo_put(&completions, *wc));
	if (cq->arming == UNARMED)
		return;
	cq->arming = UNARMED;
	/* It only queues work. */
	ibcq->comp_handler(ibcq, ibcq->cq_context);
}

static enum rdma_network_type write_header(union rdma_network_hdr *header,
					   const struct ah *ah)
{
	memset(header, 0, sizeof(*header));
	if (!ipv6_addr_v4mapped((const struct in6_addr *)&ah->destination)) {
		header->ibgrh.version_tclass_flow = cpu_to_be32(6 << 28);
		header->ibgrh.hop_limit = HOP_LIMIT;
		header->ibgrh.sgid = ah->source;
		header->ibgrh.dgid = ah->destination;
		return RDMA_NETWORK_IPV6;
	}
	header->roce4grh.version = 4;
	header->roce4grh.ihl = sizeof(header->roce4grh) / 4;
	header->roce4grh.ttl = HOP_LIMIT;
	memcpy(&header->roce4grh.saddr, &ah->source.raw[12], 4);
	memcpy(&header->roce4grh.daddr, &ah->destination.raw[12], 4);
	ip_send_check(&header->roce4grh);
	return RDMA_NETWORK_IPV4;
}

/* A datagram that cannot be delivered is dropped. */
static void deliver(struct ib_qp *ibqp, const struct ib_send_wr *wr)
{
	const struct ah *ah = container_of(ud_wr(wr)->ah, struct ah, ibah);
	struct ib_wc wc = {
		.qp = ibqp,
		.opcode = IB_WC_RECV,
		.wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE,
		.byte_len = sizeof(union rdma_network_hdr),
		.src_qp = 1,
		.port_num = 1,
	};
	struct posted_receive receive;
	void *buffer;

	if (!ah->is_local || controls.resetting ||
	    !kfifo_get(&receives, &receive))
		return;
	buffer = (void *)receive.sge.addr;
	wc.wr_cqe = receive.cqe;
	wc.network_hdr_type = write_header(buffer, ah);
	for (int i = 0; i < wr->num_sge; i++) {
		const u32 size = min(wr->sg_list[i].length,
				     receive.sge.length - wc.byte_len);

		memcpy(buffer + wc.byte_len, (void *)wr->sg_list[i].addr, size);
		wc.byte_len += size;
	}
	add_completion(ibqp->recv_cq, &wc);
}

static int post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		     const struct ib_send_wr **bad_wr)
{
	unsigned long flags;

	spin_lock_irqsave(&gsi_lock, flags);
	for (; wr; wr = wr->next) {
		add_completion(ibqp->send_cq,
			       &(struct ib_wc){ .wr_cqe = wr->wr_cqe,
						.qp = ibqp,
						.opcode = IB_WC_SEND });
		deliver(ibqp, wr);
	}
	spin_unlock_irqrestore(&gsi_lock, flags);
	return 0;
}

static int post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad_wr)
{
	unsigned long flags;

	spin_lock_irqsave(&gsi_lock, flags);
	for (; wr && !kfifo_is_full(&receives); wr = wr->next) {
		const struct posted_receive receive = { wr->wr_cqe,
							wr->sg_list[0] };

		kfifo_put(&receives, receive);
	}
	spin_unlock_irqrestore(&gsi_lock, flags);
	*bad_wr = wr;
	return wr ? -ENOMEM : 0;
}

static int poll_cq(struct ib_cq *ibcq, int room, struct ib_wc *wc)
{
	return kfifo_out_spinlocked(&completions, wc, room, &gsi_lock);
}

static int req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags wanted)
{
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&gsi_lock, flags);
	to_cq(ibcq)->arming = ARMED;
	missed = !kfifo_is_empty(&completions);
	spin_unlock_irqrestore(&gsi_lock, flags);
	return missed && wanted & IB_CQ_REPORT_MISSED_EVENTS;
}

static int create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
		     struct ib_udata *udata)
{
	const struct ib_global_route *route = rdma_ah_read_grh(init->ah_attr);
	struct ah *ah = container_of(ibah, struct ah, ibah);

	ah->source = route->sgid_attr->gid;
	ah->destination = route->dgid;
	ah->is_local = device_has_gid(ibah->device, &route->dgid);
	return 0;
}

static int destroy_ah(struct ib_ah *ibah, u32 flags)
{
	return 0;
}

const struct ib_device_ops gsi_ops = {
	.post_send = post_send,
	.post_recv = post_recv,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	.create_ah = create_ah,
	.destroy_ah = destroy_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, ah, ibah),
};
