// SPDX-License-Identifier: BSD-2-Clause
/*
 * Posts and polls 64 bytes on a provider that does nothing, for bench/count.
 * usage: post_cost post | chain | bare-post | bare-chain
 * The bare kinds call the provider directly: what the layer adds is the difference.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

#define SENDS 65536
#define CHAIN 16
#define DEPTH 64

/* These three take the place of libibverbs's own. */
int ibv_query_device(struct ibv_context *context,
		     struct ibv_device_attr *device_attr)
{
	(void)context;
	memset(device_attr, 0, sizeof(*device_attr));
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	(void)qp;
	(void)attr;
	(void)attr_mask;
	*init_attr = (struct ibv_qp_init_attr){ .cap = { DEPTH, 0, 1, 0, 0 } };
	return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
				uint64_t iova, unsigned int access)
{
	static struct ibv_mr region;

	(void)iova;
	(void)access;
	region = (struct ibv_mr){ .pd = pd, .addr = addr, .length = length };
	return &region;
}

static struct ibv_device device;
static struct ibv_context context = { .device = &device };
static struct ibv_pd pd = { .context = &context };
static struct ibv_cq real_cq = { .context = &context, .cqe = 2 * DEPTH };
static struct ibv_qp real_qp = { .context = &context,
				 .pd = &pd,
				 .send_cq = &real_cq,
				 .recv_cq = &real_cq,
				 .qp_type = IBV_QPT_RC };
static struct ibv_wc completion;
static int completions;
static struct dca_verbs_cq *cq;
static struct dca_verbs_qp *qp;

static int post_send(struct ibv_qp *to, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad)
{
	(void)to;
	(void)bad;
	while (wr->next)
		wr = wr->next;
	completion.wr_id = wr->wr_id;
	completions = 1;
	return 0;
}

static int poll_cq(struct ibv_cq *from, int max, struct ibv_wc *wc)
{
	int count = completions;

	(void)from;
	(void)max;
	*wc = completion;
	completions = 0;
	return count;
}

static void must(int failed, const char *doing)
{
	if (failed) {
		fprintf(stderr, "post_cost: %s failed\n", doing);
		exit(EXIT_FAILURE);
	}
}

static void exchange(struct ibv_send_wr *first, int posts)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc[CHAIN];

	for (int i = 0; qp && i < posts; i++)
		must(dca_verbs_post_send(qp, first, &bad) ||
			     dca_verbs_poll_cq(cq, CHAIN, wc) != 1,
		     "a send");
	for (int i = 0; !qp && i < posts; i++)
		must(ibv_post_send(&real_qp, first, &bad) ||
			     ibv_poll_cq(&real_cq, CHAIN, wc) != 1,
		     "a bare send");
}

__attribute__((noinline)) void counted_sends(struct ibv_send_wr *first,
					     int posts)
{
	exchange(first, posts);
}

int main(int argc, char **argv)
{
	static const char text[64];
	struct ibv_sge entry = { (uintptr_t)text, sizeof(text), 0 };
	struct ibv_send_wr wrs[CHAIN];
	struct dca_backend *backend;
	struct dca_pool *pool;
	int length;

	must(argc != 2, "reading KIND");
	length = strstr(argv[1], "chain") ? CHAIN : 1;
	context.ops.post_send = post_send;
	context.ops.poll_cq = poll_cq;
	if (!strstr(argv[1], "bare"))
		must(dca_verbs_backend_create(&pd, NULL, &backend) ||
			     dca_pool_create(backend, NULL, &pool) ||
			     dca_verbs_cq_create(pool, &real_cq, NULL, &cq) ||
			     dca_verbs_qp_create(cq, &real_qp, NULL, &qp),
		     "setting up");
	for (int i = 0; i < length; i++)
		wrs[i] = (struct ibv_send_wr){
			.next = i + 1 < length ? &wrs[i + 1] : NULL,
			.sg_list = &entry,
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.send_flags = IBV_SEND_INLINE,
		};
	wrs[length - 1].send_flags |= IBV_SEND_SIGNALED;
	exchange(wrs, DEPTH);
	counted_sends(wrs, SENDS / length);
	printf("%d\n", SENDS);
	return EXIT_SUCCESS;
}
