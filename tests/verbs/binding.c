// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>

#include "binding.h"

#define MOST_QPS 32
#define TAGS 256
/* Many more than are allocated in the life of any one window. */
#define HISTORIES 16384

struct ibv_qp *qps[QPS];

static struct ibv_qp *made[MOST_QPS];
static uint32_t made_count;
static struct ibv_cq *shared_cq;

/* It guards these, and lets one thread at a time use the CQ. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct history {
	uint32_t key; /* The newest. */
	struct ibv_qp *qp;
	bool tag_used[TAGS];
} histories[HISTORIES];

struct ibv_qp *add_qp(struct ibv_pd *pd, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = { .send_cq = shared_cq,
					 .recv_cq = shared_cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = type };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	require(qp && made_count < MOST_QPS);
	assert_ok(dca_nic_connect(qp, qp));
	return made[made_count++] = qp;
}

void open_qps(void)
{
	made_count = 0;
	shared_cq = ibv_create_cq(device, 2, NULL, NULL, 0);
	for (int i = 0; i < QPS; i++)
		qps[i] = add_qp(pds[0], IBV_QPT_RC);
}

/* A device that has been removed refuses, and frees them when it is closed. */
void close_qps(void)
{
	while (made_count)
		ibv_destroy_qp(made[--made_count]);
	ibv_destroy_cq(shared_cq);
}

void act_as_soft_roce(void)
{
	assert_ok(dca_nic_settings("rxe", &nic_attr));
	set_nic_flag(DCA_NIC_MANUAL, true);
}

static struct history *history_of(uint32_t key)
{
	return &histories[key / TAGS % HISTORIES];
}

static void note_bind(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_mw *mw = wr->bind_mw.mw;
	struct history *history = history_of(mw->rkey);
	uint32_t key = wr->bind_mw.rkey;

	require(wr->bind_mw.bind_info.mr->pd == qp->pd);
	if (mw->type == IBV_MW_TYPE_1) {
		require(nic_attr.flags & DCA_NIC_INVALIDATES_ONCE);
		require(!wr->bind_mw.bind_info.length && key == mw->rkey);
		return;
	}
	if (history->key / TAGS != mw->rkey / TAGS) {
		*history = (struct history){ .key = mw->rkey };
		history->tag_used[mw->rkey % TAGS] = true;
	}
	require(mw->rkey == history->key);
	require(!history->tag_used[key % TAGS]);
	history->tag_used[key % TAGS] = true;
	history->key = key;
	history->qp = qp;
}

static void post_and_complete(struct ibv_qp *qp, struct ibv_send_wr wr,
			      int completions)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wcs[2];

	wr.next = NULL;
	assert_ok(ibv_post_send(qp, &wr, &bad));
	assert_ok(dca_nic_step(qp, 0));
	require(ibv_poll_cq(shared_cq, 2, wcs) == completions);
	require(!wcs[0].status && !wcs[completions - 1].status);
}

void execute(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	pthread_mutex_lock(&lock);
	require(wr->send_flags == IBV_SEND_SIGNALED);
	if (wr->opcode == IBV_WR_BIND_MW)
		note_bind(qp, wr);
	else
		require(wr->opcode == IBV_WR_LOCAL_INV);
	post_and_complete(qp, *wr, 1);
	pthread_mutex_unlock(&lock);
}

void peer_invalidate(uint32_t rkey)
{
	const struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_INV,
					.send_flags = IBV_SEND_SIGNALED,
					.invalidate_rkey = rkey };
	struct ibv_recv_wr receive = { 0 }, *bad;
	struct ibv_qp *qp;

	pthread_mutex_lock(&lock);
	qp = history_of(rkey)->qp;
	assert_ok(ibv_post_recv(qp, &receive, &bad));
	post_and_complete(qp, wr, 2);
	pthread_mutex_unlock(&lock);
}

bool is_exposed(const struct dca_lease *lease)
{
	return dca_nic_is_exposed(lease->addr, lease->length);
}
