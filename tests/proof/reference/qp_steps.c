// SPDX-License-Identifier: BSD-2-Clause
/* Steps in the life of a QP, and questions about one. */
#include <string.h>

#include "reference.h"

static const uint32_t qp_nums[] = { 0, 0, 0,	0,    0,    0,
				    1, 2, 1023, 1024, 5000, DCA_MAX_QP_NUM };

/* They differ only in the last byte. */
void make_gid(uint32_t dest, uint8_t *gid)
{
	memset(gid, 0, DCA_GID_SIZE);
	gid[DCA_GID_SIZE - 1] = (uint8_t)dest;
}

static struct dca_ring_attr some_ring(void)
{
	static const struct dca_ring_attr local[] = {
		{ 4, 64 },   { 4, 4096 }, { 16, 1024 }, { 1, 1 },
		{ 3, 2049 }, { 7, 1365 }, { 50, 100 },	{ 2, 4097 },
		{ 3, 9000 }, { 5, 2048 }, { 33, 250 },	{ 1, 20000 },
	};
	static const struct dca_ring_attr placed[] = {
		{ 4, 64 },  { 4, 4096 }, { 16, 1024 },
		{ 1, 200 }, { 8, 1365 }, { 2, 2049 },
	};

	if (rig_places_pages())
		return pick(ref.dice, placed);
	/* Often the same few, so that QPs pass buffers to each other. */
	return one_in(ref.dice, 2) ? pick(ref.dice, local) :
				     local[roll(ref.dice, 2)];
}

static void choose_rings(struct dca_qp_attr *attr)
{
	bool sge = one_in(ref.dice, 6), recv = one_in(ref.dice, 6);

	if (rig.kernel) {
		require_ok(dca_hns_fill_qp_rings(64U << roll(ref.dice, 3), sge,
						 recv ? 64 : 0, recv ? 4 : 0,
						 attr));
		return;
	}
	if (sge)
		attr->sge = some_ring();
	if (recv)
		attr->recv = some_ring();
	if (!recv || !one_in(ref.dice, 4))
		attr->send = some_ring();
}

static bool can_never_fit(const struct ref_qp *qp, bool has_dest)
{
	uint64_t limit = limit_for(qp->asker.control, has_dest);

	if (!qp_is(qp, DCA_QP_SPARSE))
		return qp->buffer_size > limit;
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		if (ring_of(&qp->rig.attr, ring).slot_size > limit)
			return true;
	}
	return false;
}

static struct dca_qp *qp_numbered(uint32_t qp_num)
{
	for_each_qp(qp) {
		if (qp_num && qp->rig.attr.qp_num == qp_num)
			return qp->rig.qp;
	}
	return NULL;
}

static void want_least(struct ref_qp *qp)
{
	qp->asker.want = qp_is(qp, DCA_QP_SPARSE) ? want_of_blocks(1, 1) :
						    want_of_buffer(qp);
	qp->asker.want.ring = qp->rig.attr.send.depth ? DCA_RING_SEND :
							DCA_RING_RECV;
}

int create_qp(struct ref_qp *qp, const struct dca_qp_attr *attr)
{
	bool taken = qp_numbered(attr->qp_num);
	struct errors errors = { 0 };

	trace("qp %lld: create with flags %lld, number %lld, destination %lld",
	      qp->index, attr->flags, attr->qp_num,
	      attr->dest_gid[DCA_GID_SIZE - 1]);
	trace("  rings %lld x %lld, %lld x %lld, %lld x %lld", attr->send.depth,
	      attr->send.slot_size, attr->sge.depth, attr->sge.slot_size,
	      attr->recv.depth, attr->recv.slot_size);
	errors.ret = rig_create_qp(attr, &qp->rig);
	trace("  gave %lld", errors.ret);

	qp->asker.dest = attr->dest_gid[DCA_GID_SIZE - 1];
	qp->asker.control = attr->flags & DCA_QP_CONTROL;
	qp->buffer_size = 0;
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		qp->buffer_size += ring_bytes(ring_of(attr, ring));
		qp->rings[ring].head = qp->rings[ring].tail = 0;
	}
	want_least(qp);
	error_if(&errors, is_lost(), -ENODEV);
	error_if(&errors, taken, -EEXIST);
	error_if(&errors, can_never_fit(qp, qp->asker.dest), -E2BIG);
	error_if(&errors, refused_now() && errors.ret == -ENOMEM, -ENOMEM);
	require_eq(gave_error(&errors), !qp->rig.qp);
	require(errors.any || !errors.ret);
	return errors.ret;
}

void step_create(struct ref_qp *qp)
{
	static const uint32_t layouts[] = { 0, 0, DCA_QP_SPARSE,
					    DCA_QP_DIRECT };
	struct dca_qp_attr attr = SIZED(dca_qp_attr, .user_data = qp->index);

	choose_rings(&attr);
	attr.qp_num = pick(ref.dice, qp_nums);
	if (!rig_places_pages())
		attr.flags = pick(ref.dice, layouts);
	if (!rig_places_pages() && one_in(ref.dice, 6))
		attr.flags |= DCA_QP_UNORDERED;
	if (one_in(ref.dice, 6))
		attr.flags |= DCA_QP_CONTROL;
	if (one_in(ref.dice, ref.attr.dest_max_size ? 2 : 8))
		make_gid(1 + roll(ref.dice, DESTS), attr.dest_gid);
	create_qp(qp, &attr);
}

/* What reset and destroy have in common. */
static void strip(struct ref_qp *qp)
{
	/* This seq is the first that a QP in the same place would claim. */
	uint32_t seq = one_in(ref.dice, 2) ? 0 : qp->rings[0].head - 1;

	ref.dead_tokens[ref.dead_count++ % LENGTH(ref.dead_tokens)] =
		dca_qp_token(qp->rig.qp, DCA_RING_SEND, seq);
	forget_slots(qp);
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		struct ref_ring *cursor = &qp->rings[ring];
		uint64_t depth = ring_of(&qp->rig.attr, ring).depth;

		if (rig_places_pages() && depth)
			cursor->head =
				(uint32_t)align_up(cursor->head, 2 * depth);
		cursor->tail = cursor->head;
	}
	qp->whole = qp->moving = qp->held = qp->quiesced = qp->dropped = false;
	leave_queue(&qp->asker);
	qp->bytes = qp->asker.dest = 0;
}

void step_destroy(struct ref_qp *qp)
{
	trace("qp %lld: destroy", qp->index);
	strip(qp);
	rig_destroy_qp(&qp->rig);
}

void step_reset(struct ref_qp *qp)
{
	trace("qp %lld: reset", qp->index);
	strip(qp);
	rig_reset_qp(&qp->rig);
}

void step_quiesce(struct ref_qp *qp)
{
	trace("qp %lld: quiesce", qp->index);
	if (rig_places_pages()) {
		forget_slots(qp);
		qp->whole = qp->held = false;
		qp->bytes = 0;
	}
	require_ok(dca_qp_quiesce(qp->rig.qp));
	qp->quiesced = true;
	leave_queue(&qp->asker);
	if (one_in(ref.dice, 2))
		rig_break_qp(&qp->rig);
}

/* The core can tell only if the device shares a bit for the buffer. */
void step_break(struct ref_qp *qp)
{
	if (!rig_places_pages() || rig.kind == RIG_HNS_NO_STATUS || !qp->whole)
		return;
	trace("qp %lld: the device moves it to ERR", qp->index);
	forget_slots(qp);
	rig_break_qp(&qp->rig);
	qp->dropped = true;
}

void step_set_dest(struct ref_qp *qp)
{
	uint32_t dest = roll(ref.dice, DESTS + 1);
	struct errors errors = { 0 };
	uint8_t gid[DCA_GID_SIZE];

	trace("qp %lld: set destination %lld", qp->index, dest);
	make_gid(dest, gid);
	errors.ret =
		dca_qp_set_dest(qp->rig.qp, dest || qp->index % 2 ? gid : NULL);
	error_if(&errors, qp->asker.waiting, -EBUSY);
	error_if(&errors, can_never_fit(qp, dest), -E2BIG);
	error_if(&errors, refused_now() && errors.ret == -ENOMEM, -ENOMEM);
	if (gave_error(&errors))
		return;
	require_ok(errors.ret);
	qp->asker.dest = dest;
	if (dest && !qp->asker.control && qp->asker.want.bytes > dest_cap())
		want_least(qp);
	/* Its bytes have moved from one cap to another. */
	ref.queue_changed_ns = rig.now_ns;
	ref.changes++;
}

static void check_dest(const struct ref_qp *qp, uint32_t index)
{
	struct dca_dest_info info = SIZED(dca_dest_info);
	uint8_t gid[DCA_GID_SIZE];
	uint64_t bytes = 0, qps = 0;
	bool has_waiter = false;

	make_gid(qp->asker.dest, gid);
	require_eq(dca_pool_query_dest(rig.pool, gid, &info),
		   qp->asker.dest ? 0 : -ENOENT);
	require_eq(index, qp->asker.dest ? info.index : DCA_NO_DEST);
	if (!qp->asker.dest)
		return;
	for_each_qp(other) {
		if (other->asker.dest != qp->asker.dest)
			continue;
		qps++;
		bytes += other->bytes;
		has_waiter |= other->asker.waiting;
	}
	require(info.index <= DESTS);
	require_eq(info.qps, qps);
	/* What is held for a waiter's turn is charged to its destination. */
	require(info.attached_bytes == bytes ||
		(has_waiter && info.attached_bytes > bytes));
}

static uint32_t unretired_on(struct ref_qp *qp, enum dca_ring ring)
{
	uint32_t count = 0;

	for (uint32_t seq = qp->rings[ring].tail; seq != qp->rings[ring].head;
	     seq++)
		count += !slot_range(qp, ring, seq)->retired;
	return count;
}

static void check_base(struct ref_qp *qp, uint64_t base)
{
	require_eq(base != 0, qp_is(qp, DCA_QP_DIRECT) && qp->whole);
	for (enum dca_ring ring = 0; base && ring < RINGS; ring++) {
		uint64_t size = ring_bytes(ring_of(&qp->rig.attr, ring));
		const struct range *slot =
			slot_range(qp, ring, qp->rings[ring].tail);

		require(!claimed_on(qp, ring) ||
			(uintptr_t)slot->addr - base < size);
		base += size;
	}
}

void step_query(struct ref_qp *qp)
{
	struct dca_qp_info info;

	trace("qp %lld: query", qp->index);
	info = rig_info(qp->rig.qp);
	require_eq(info.buffer_size, qp->buffer_size);
	require_eq(info.charged_bytes, qp->bytes);
	require_eq(info.attached_bytes, align_up(qp->bytes, PAGE));
	require_eq(info.qp_num, qp->rig.attr.qp_num);
	require_eq(info.state,
		   (qp->bytes ? DCA_QP_STATE_ATTACHED : 0) |
			   (qp->bytes && qp->held ? DCA_QP_STATE_HELD : 0) |
			   (qp->asker.waiting ? DCA_QP_STATE_WAITING : 0) |
			   (qp->quiesced ? DCA_QP_STATE_QUIESCED : 0));
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		require_eq(info.claimed[ring], unretired_on(qp, ring));
	check_base(qp, info.base_addr);
	check_dest(qp, info.dest_index);
}

static void check_signal(struct ref_qp *qp)
{
	uint64_t bytes = 0, much = limit_for(qp->asker.control, true) / 4;
	bool needed = false, wanted = false;
	bool filling = qp_is(qp, DCA_QP_UNORDERED) ||
		       4 * claimed_on(qp, DCA_RING_SEND) >=
			       3 * qp->rig.attr.send.depth;

	for (uint32_t seq = qp->rings[0].tail;
	     is_sparse_now(qp) && seq != qp->rings[0].head; seq++)
		bytes += slot_range(qp, DCA_RING_SEND, seq)->length;
	for_each_waiter(waiter) {
		needed |= !may_have_turn(waiter) && !waiter->dest;
		wanted |= !waiter->told && (!waiter->only_over_dest ||
					    waiter->dest == qp->asker.dest);
	}
	if (dca_qp_should_signal(qp->rig.qp))
		require(filling || wanted ||
			(ref.before.waiting_qps && !ref.attentive) ||
			(qp_is(qp, DCA_QP_SPARSE) &&
			 (qp->bytes >= much || qp->asker.lapsed ||
			  qp->asker.waiting || qp->quiesced || is_lost())));
	else
		require(!filling && !needed && (!bytes || bytes < much));
}

/* The calls that change nothing, stale tokens among them. */
void step_look_up(struct ref_qp *qp)
{
	uint32_t qp_num = pick(ref.dice, qp_nums);
	struct dca_qp *found = NULL;

	trace("qp %lld: look up, and number %lld", qp->index, qp_num);
	check_signal(qp);
	require_eq(dca_qp_user_data(qp->rig.qp), qp->index);
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		require_eq(dca_qp_last_seq(qp->rig.qp, ring),
			   qp->rings[ring].head - 1);
	require_eq(dca_pool_find_qp(rig.pool, qp_num, &found),
		   qp_numbered(qp_num) ? 0 : -ENOENT);
	require(found == qp_numbered(qp_num));
	for (uint32_t i = 0; i < ref.dead_count && i < LENGTH(ref.dead_tokens);
	     i++)
		require_eq(dca_pool_complete(rig.pool, ref.dead_tokens[i],
					     NULL),
			   -ESTALE);
}
