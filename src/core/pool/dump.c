// SPDX-License-Identifier: BSD-2-Clause
#include <arpa/inet.h>
#include <stdlib.h>

#include "../base/writer.h"
#include "../qp/lending.h"
#include "pool.h"
#include "stats.h"

#define WRITE_FIELD(writer, record, field) \
	dca__write_number(writer, #field, (record).field)

static void write_stats(struct writer *writer, const struct dca_pool *pool)
{
	struct dca_pool_stats stats = dca__pool_stats(pool);

	dca__write_record_begin(writer, "pool");
	dca__write_string(writer, "name", pool->name);
	dca__write_string(writer, "backend", pool->device.backend->name);
	WRITE_FIELD(writer, stats, unit_size);
	WRITE_FIELD(writer, stats, idle_ns);
	WRITE_FIELD(writer, stats, registered_bytes);
	WRITE_FIELD(writer, stats, peak_bytes);
	WRITE_FIELD(writer, stats, attached_bytes);
	WRITE_FIELD(writer, stats, leased_bytes);
	WRITE_FIELD(writer, stats, free_bytes);
	WRITE_FIELD(writer, stats, stale_bytes);
	WRITE_FIELD(writer, stats, hugetlb_bytes);
	WRITE_FIELD(writer, stats, thp_bytes);
	WRITE_FIELD(writer, stats, mems);
	WRITE_FIELD(writer, stats, stale_mems);
	WRITE_FIELD(writer, stats, qps);
	WRITE_FIELD(writer, stats, idle_qps);
	WRITE_FIELD(writer, stats, attached_qps);
	WRITE_FIELD(writer, stats, waiting_qps);
	WRITE_FIELD(writer, stats, quiesced_qps);
	WRITE_FIELD(writer, stats, dests);
	WRITE_FIELD(writer, stats, leases);
	WRITE_FIELD(writer, stats, growths);
	WRITE_FIELD(writer, stats, shrinks);
	WRITE_FIELD(writer, stats, refused_cap);
	WRITE_FIELD(writer, stats, refused_dest);
	WRITE_FIELD(writer, stats, refused_mems);
	WRITE_FIELD(writer, stats, refused_deferred);
	WRITE_FIELD(writer, stats, refused_turn);
	WRITE_FIELD(writer, stats, refused_map);
	WRITE_FIELD(writer, stats, refused_backend);
	WRITE_FIELD(writer, stats, refused_backoff);
	WRITE_FIELD(writer, stats, longest_wait_ns);
	WRITE_FIELD(writer, stats, slowest_reg_ns);
	WRITE_FIELD(writer, stats, device_lost);
	dca__write_signed(writer, "backend_error", stats.backend_error);
	dca__write_record_end(writer);
}

static void write_mem(struct writer *writer, const struct mem *mem)
{
	static const char *const backings[BACKINGS] = { "small", "thp",
							"hugetlb", "backend" };

	dca__write_record_begin(writer, NULL);
	WRITE_FIELD(writer, mem->region.desc, key);
	WRITE_FIELD(writer, mem->region.desc, length);
	dca__write_number(writer, "free_bytes", bytes_in(mem->map.free_pages));
	dca__write_string(writer, "state",
			  mem->state == MEM_LIVE ? "live" : "stale");
	dca__write_string(writer, "pages", backings[mem->region.backing]);
	dca__write_record_end(writer);
}

static void write_mems(struct writer *writer, const struct mems *mems)
{
	dca__write_list_begin(writer, "mems");
	for (uint32_t slot = 0; slot < mems->live.end; slot++) {
		if (mems->live.slots[slot])
			write_mem(writer, mems->live.slots[slot]);
	}
	list_for_each(node, &mems->stale)
		write_mem(writer, container_of(node, struct mem, node));
	dca__write_list_end(writer);
}

static void begin_qp(struct writer *writer, const struct dca_qp *qp)
{
	dca__write_record_begin(writer, NULL);
	dca__write_number(writer, "id", qp_id(qp));
	WRITE_FIELD(writer, *qp_body(qp), qp_num);
	dca__write_number(writer, "user_data", qp_user_data(qp));
}

static const char *state_name(uint32_t state)
{
	if (state & DCA_QP_STATE_QUIESCED)
		return "quiesced";
	if (state & DCA_QP_STATE_WAITING)
		return "waiting";
	if (state & DCA_QP_STATE_HELD)
		return "held";
	return state & DCA_QP_STATE_ATTACHED ? "attached" : "idle";
}

static void write_qp(struct writer *writer, struct dca_qp *qp)
{
	struct dca_qp_info info;

	dca__qp_to_slow_path(qp);
	info = dca__qp_info(qp);
	dca__qp_to_fast_path(qp);

	begin_qp(writer, qp);
	dca__write_string(writer, "state", state_name(info.state));
	WRITE_FIELD(writer, info, attached_bytes);
	dca__write_number(writer, "send", info.claimed[DCA_RING_SEND]);
	dca__write_number(writer, "sge", info.claimed[DCA_RING_SGE]);
	dca__write_number(writer, "recv", info.claimed[DCA_RING_RECV]);
	if (info.dest_index != DCA_NO_DEST)
		WRITE_FIELD(writer, info, dest_index);
	dca__write_record_end(writer);
}

static void write_qps(struct writer *writer, const struct qptable *table)
{
	dca__write_list_begin(writer, "qps");
	table_for_each(id, &table->by_id)
		write_qp(writer, qptable_at(table, id));
	dca__write_list_end(writer);
}

static void write_dests(struct writer *writer, const struct dests *dests)
{
	char gid[INET6_ADDRSTRLEN];

	dca__write_list_begin(writer, "dests");
	table_for_each(index, &dests->by_index) {
		const struct dest *dest = dest_at(dests, index);

		dca__write_record_begin(writer, NULL);
		WRITE_FIELD(writer, *dest, index);
		dca__write_string(writer, "gid",
				  inet_ntop(AF_INET6, dest->gid, gid,
					    sizeof(gid)));
		WRITE_FIELD(writer, *dest, qps);
		dca__write_number(writer, "attached_bytes",
				  bytes_in(dest->pages));
		dca__write_record_end(writer);
	}
	dca__write_list_end(writer);
}

static void write_line(struct writer *writer, const struct list *qps,
		       const char *state)
{
	uint64_t now_ns = monotonic_ns();

	list_for_each(node, qps) {
		const struct dca_qp *qp = qp_of_node(node);

		begin_qp(writer, qp);
		dca__write_string(writer, "state", state);
		dca__write_number(writer, "wanted_bytes",
				  bytes_in(qp_body(qp)->wanted_pages));
		dca__write_number(writer, "waited_ns",
				  now_ns - qp_body(qp)->waiting_since_ns);
		dca__write_record_end(writer);
	}
}

static void write_waiters(struct writer *writer, const struct dca_pool *pool)
{
	const struct waiters *waiters = &pool->set.waiters;

	dca__write_list_begin(writer, "waiters");
	write_line(writer, &waiters->told, "told");
	write_line(writer, &waiters->ready, "ready");
	for (int kind = 0; kind < LINES; kind++)
		write_line(writer, &waiters->lines[kind].qps, "queued");
	table_for_each(index, &pool->heap.dests.by_index)
		write_line(writer, &dest_at(&pool->heap.dests, index)->parked,
			   "parked");
	dca__write_list_end(writer);
}

static void write_pool(struct writer *writer, struct dca_pool *pool)
{
	pool_enter(pool);
	dca__reclaim(&pool->set, UINT64_MAX);
	dca__write_begin(writer);
	write_stats(writer, pool);
	write_mems(writer, &pool->heap.mems);
	write_qps(writer, &pool->set.qps);
	write_dests(writer, &pool->heap.dests);
	write_waiters(writer, pool);
	dca__write_end(writer);
	pool_leave(pool);
}

int dca_pool_dump(struct dca_pool *pool, enum dca_dump_format format, FILE *out)
{
	struct writer writer = { .json = format == DCA_DUMP_JSON };
	char *text = NULL;
	size_t length = 0;
	int ret = 0;

	if (!pool || !out || (!writer.json && format != DCA_DUMP_TEXT))
		return -EINVAL;

	/* The caller's stream may block, or call back into the program. */
	writer.out = open_memstream(&text, &length);
	if (!writer.out)
		return -ENOMEM;
	write_pool(&writer, pool);

	if (fclose(writer.out) || writer.failed || !text)
		ret = -ENOMEM;
	else if (fwrite(text, 1, length, out) != length || fflush(out))
		ret = -EIO;
	free(text);
	return ret;
}
