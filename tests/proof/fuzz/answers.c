// SPDX-License-Identifier: BSD-2-Clause
/*
 * An hns kernel that answers anything and flips status bits. Whatever it says,
 * slots are apart from each other, lie in registered mems, and nothing leaks.
 */
#include "target.h"

#define QPS 4
#define MAX_STEPS 300
#define SLOT_SIZE 64
#define MAX_DEPTH 256

static struct dice dice;
static struct rig_qp qps[QPS];

static uint64_t spoil(uint64_t value)
{
	switch (roll(&dice, 4)) {
	case 0:
		return value + roll(&dice, 5) - 2;
	case 1:
		return roll(&dice, 8) * PAGE;
	case 2:
		return awkward_word(&dice);
	default:
		return value ^ UINT64_C(1) << roll(&dice, 64);
	}
}

static void lie(void *context, enum hns_model_point point,
		struct wire_call *call)
{
	static const int errors[] = { -EBUSY,  -EINTR,	-EINVAL, -ENOMEM,
				      -ENOENT, -EFAULT, -EAGAIN, -ENOBUFS,
				      -EIO,    -EPIPE,	-4095 };
	uint64_t *value;

	(void)context;
	if (point == HNS_MODEL_AGEING || !one_in(&dice, 4))
		return;
	if (point == HNS_MODEL_BEFORE || one_in(&dice, 4)) {
		call->result = pick(&dice, errors);
		return;
	}
	value = call->method == STANDIN_REG ? &call->handle :
					      &pick(&dice, call->out);
	*value = spoil(*value);
	call->result = 0;
}

static void flip_status_bit(void)
{
	struct dca_hns_attr attr = hns_model_backend_attr(rig.kernel);
	uint64_t *words = attr.status;

	if (words)
		words[roll(&dice, 2) * attr.status_size / 2 / sizeof(*words)] ^=
			1U << roll(&dice, QPS);
}

/* Marks the pages of a QP's claimed slots, or checks that the marks are there. */
static void visit_pages(uint8_t index, bool marking)
{
	const uint32_t per_page = PAGE / SLOT_SIZE;
	struct dca_qp *qp = qps[index].qp;
	uint32_t seq = dca_qp_last_seq(qp, DCA_RING_SEND);
	struct dca_slot slot;

	for (; !dca_qp_find_slot(qp, DCA_RING_SEND, seq, &slot, NULL);
	     seq -= seq % per_page + 1) {
		uint32_t position = seq % qps[index].attr.send.depth;
		uint8_t mark = (uint8_t)(position / per_page * QPS + index);
		uint8_t *page =
			(uint8_t *)slot.addr - position % per_page * SLOT_SIZE;

		require(spy_mem_at(page) && !((uintptr_t)page % PAGE));
		if (marking)
			*page = mark;
		require_eq(*page, mark);
	}
}

static void check_pool(void)
{
	struct dca_pool_stats stats = rig_stats();

	for (uint8_t visit = 0; visit < 2 * QPS; visit++)
		visit_pages(visit % QPS, visit < QPS);
	require_eq(stats.registered_bytes, spy.registered);
	require_eq(stats.registered_bytes,
		   stats.attached_bytes + stats.free_bytes + stats.stale_bytes);
}

static void take_step(void)
{
	struct rig_qp *qp = &pick(&dice, qps);
	struct dca_slot slots[MAX_DEPTH];

	switch (roll(&dice, 8)) {
	case 0:
	case 1:
		require(dca_qp_claim(qp->qp, DCA_RING_SEND,
				     1 + roll(&dice, 4) * 33, slots) <= 0);
		rig_catch_up(qp);
		break;
	case 2:
		require_ok(dca_qp_complete(qp->qp, DCA_RING_SEND,
					   dca_qp_last_seq(qp->qp,
							   DCA_RING_SEND)));
		break;
	case 3:
		rig_advance(roll(&dice, 4) * 700 * MS);
		dca_pool_maintain(rig.pool, rig.now_ns, NULL);
		break;
	case 4:
		require(dca_pool_shrink(rig.pool, 0, NULL) <= 2);
		break;
	case 5:
		require(dca_pool_grow(rig.pool, PAGE) <= 0);
		break;
	case 6:
		rig_reset_qp(qp);
		break;
	default:
		flip_status_bit();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
	struct dca_pool_attr attr = SIZED(dca_pool_attr, .max_size = 16 * PAGE);

	dice = dice_of_bytes(bytes, count);
	attr.unit_size = (1 + roll(&dice, 4)) * PAGE;
	attr.min_size = roll(&dice, 2);
	attr.flags = one_in(&dice, 2) ? DCA_POOL_SCRUB : 0;
	require_ok(rig_open_device(RIG_HNS + roll(&dice, 2), 0));
	require_ok(rig_open_pool(&attr));
	for (uint32_t i = 0; i < QPS; i++)
		require_ok(rig_create_qp(
			&SIZED(dca_qp_attr,
			       .send = { MAX_DEPTH >> i % 3, SLOT_SIZE }),
			&qps[i]));

	rig.kernel_lies = true;
	hns_model_scatter(rig.kernel, one_in(&dice, 2));
	hns_model_set_hook(rig.kernel, lie, NULL);
	for (uint32_t i = 0; i < MAX_STEPS && !dice_are_spent(&dice); i++) {
		take_step();
		check_pool();
	}

	/* A mem whose handle was a lie can never be deregistered. */
	require_ok(dca_hns_backend_abandon(rig.backend));
	for (uint32_t i = 0; i < QPS; i++)
		rig_destroy_qp(&qps[i]);
	rig_close();
	return 0;
}
