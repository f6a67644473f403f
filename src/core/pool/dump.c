// SPDX-License-Identifier: BSD-2-Clause
/*
 * Dumps. The pool's lock is held only to copy one record, so a dump of any size
 * holds nobody up, and each record is as it was at its own moment.
 */
#include <arpa/inet.h>
#include <stdlib.h>

#include "../base/writer.h"
#include "../cache/lease.h"
#include "../qp/lease_wait.h"
#include "stats.h"
#include "upkeep.h"

#define WRITE_FIELD(writer, record, field) \
	dca__write_number(writer, #field, (record).field)

struct mem_copy {
	uint64_t key, length, free_bytes;
	const char *state, *pages;
	bool emptying;
};

struct qp_name {
	uint64_t user_data;
	uint32_t id, qp_num;
};

struct waiter_copy {
	struct qp_name name;
	uint64_t rank, wanted_bytes;
	uint64_t lease_id; /* 0 for a QP */
	uint32_t place; /* of its state in the list; 0 if it does not wait */
	const char *state;
};

/* The waiters are found with the QPs and leases, and written later, in order. */
struct dca_dump {
	struct dca_pool *pool;
	struct writer writer;
	struct waiter_copy *waiters;
	size_t waiter_count, waiter_room;
};

static void write_stats(struct writer *writer, struct dca_pool *pool)
{
	struct dca_pool_stats stats;

	pool_enter(pool);
	stats = dca__pool_stats(pool);
	dca__pool_leave(pool);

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
	WRITE_FIELD(writer, stats, stranded_bytes);
	WRITE_FIELD(writer, stats, stranded_qps);
	WRITE_FIELD(writer, stats, device_lost);
	WRITE_FIELD(writer, stats, peak_used_bytes);
	WRITE_FIELD(writer, stats, linger_ns);
	WRITE_FIELD(writer, stats, emptying_mems);
	WRITE_FIELD(writer, stats, waiting_leases);
	dca__write_signed(writer, "backend_error", stats.backend_error);
	dca__write_record_end(writer);
}

static struct mem_copy copy_mem(const struct mem *mem)
{
	static const char *const backings[BACKINGS] = {
		[BACKING_SMALL] = "small",
		[BACKING_THP] = "thp",
		[BACKING_HUGETLB] = "hugetlb",
		[BACKING_BACKEND] = "backend",
	};

	return (struct mem_copy){
		.key = mem->region.desc.key,
		.length = mem->region.desc.length,
		.free_bytes = bytes_in(mem->map.free_pages),
		.state = mem->state == MEM_LIVE ? "live" : "stale",
		.pages = backings[mem->region.backing],
		.emptying = mem_is_emptying(mem),
	};
}

static void write_mem(struct writer *writer, const struct mem_copy *copy)
{
	dca__write_record_begin(writer, NULL);
	WRITE_FIELD(writer, *copy, key);
	WRITE_FIELD(writer, *copy, length);
	WRITE_FIELD(writer, *copy, free_bytes);
	dca__write_string(writer, "state", copy->state);
	dca__write_string(writer, "pages", copy->pages);
	WRITE_FIELD(writer, *copy, emptying);
	dca__write_record_end(writer);
}

/* Copies the next mem after the one that has @copy's key. False if there is none. */
static bool copy_next_mem(struct dca_pool *pool, struct mem_copy *copy)
{
	const struct mem *mem;

	pool_enter(pool);
	mem = pool->device.torn ? NULL : dca__mem_after(&pool->heap, copy->key);
	if (mem)
		*copy = copy_mem(mem);
	dca__pool_leave(pool);
	return mem;
}

static void write_mems(struct writer *writer, struct dca_pool *pool)
{
	struct mem_copy copy = { 0 };

	dca__write_list_begin(writer, "mems");
	while (copy_next_mem(pool, &copy))
		write_mem(writer, &copy);
	dca__write_list_end(writer);
}

static struct waiter_copy copy_waiter(const struct qp_set *set,
				      const struct waiter *waiter)
{
	static const struct waiter_copy by_state[WAIT_LAPSED + 1] = {
		[WAIT_TOLD] = { .place = 1, .state = "told" },
		[WAIT_READY] = { .place = 2, .state = "ready" },
		[WAIT_ASIDE] = { .place = 3, .state = "aside" },
		[WAIT_IN_LINE] = { .place = 4, .state = "queued" },
		[WAIT_PARKED] = { .place = 5, .state = "parked" },
	};
	struct waiter_copy copy = by_state[waiter->state];

	if (copy.place) {
		copy.place =
			2 * copy.place + (waiter->account != ACCOUNT_CONTROL);
		copy.rank = waiter->rank;
		copy.wanted_bytes = dca__waiter_bytes(set, waiter);
	}
	return copy;
}

static void keep_waiter(struct dca_dump *dump, const struct waiter_copy *waiter)
{
	if (!waiter->place)
		return;
	if (dump->waiter_count == dump->waiter_room) {
		size_t room = 2 * dump->waiter_room + 16;
		struct waiter_copy *larger =
			realloc(dump->waiters, room * sizeof(*larger));

		dump->writer.failed |= !larger;
		if (!larger)
			return;
		dump->waiters = larger;
		dump->waiter_room = room;
	}
	dump->waiters[dump->waiter_count++] = *waiter;
}

/* Takes the pool's lock and finds the next record. If there is none, drops it. */
static bool enter_at_next(struct dca_pool *pool, const struct table *table,
			  uint32_t *index)
{
	pool_enter(pool);
	if (!pool->device.torn && dca__table_seek(table, index))
		return true;
	dca__pool_leave(pool);
	return false;
}

static void write_name(struct writer *writer, const struct qp_name *name)
{
	WRITE_FIELD(writer, *name, id);
	WRITE_FIELD(writer, *name, qp_num);
	WRITE_FIELD(writer, *name, user_data);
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

static void write_qps(struct dca_dump *dump)
{
	struct writer *writer = &dump->writer;
	struct qp_set *set = &dump->pool->set;

	dca__write_list_begin(writer, "qps");
	for (uint32_t id = 0; enter_at_next(dump->pool, &set->qps.by_id, &id);
	     id++) {
		const struct dca_qp *qp = qptable_at(&set->qps, id);
		struct dca_qp_info info = dca__qp_info(qp);
		struct waiter_copy waiter = copy_waiter(set, qp_waiter(qp));

		waiter.name =
			(struct qp_name){ qp_user_data(qp), id, info.qp_num };
		dca__pool_leave(dump->pool);

		keep_waiter(dump, &waiter);
		dca__write_record_begin(writer, NULL);
		write_name(writer, &waiter.name);
		dca__write_string(writer, "state", state_name(info.state));
		WRITE_FIELD(writer, info, attached_bytes);
		dca__write_number(writer, "send", info.claimed[DCA_RING_SEND]);
		dca__write_number(writer, "sge", info.claimed[DCA_RING_SGE]);
		dca__write_number(writer, "recv", info.claimed[DCA_RING_RECV]);
		if (info.dest_index != DCA_NO_DEST)
			WRITE_FIELD(writer, info, dest_index);
		dca__write_record_end(writer);
	}
	dca__write_list_end(writer);
}

static void write_leases(struct dca_dump *dump)
{
	struct writer *writer = &dump->writer;
	struct store *store = &dump->pool->set.store;

	dca__write_list_begin(writer, "leases");
	for (uint32_t index = 0;
	     enter_at_next(dump->pool, lease_table(store), &index); index++) {
		const struct block *block = block_at(lease_table(store), index);
		struct dca_lease lease;
		int ret = dca__lease_read(store, block, &lease);
		uint64_t mem_key = ret ? 0 : block->mem->region.desc.key;
		struct waiter_copy waiter = { 0 };

		if (ret == -EINPROGRESS) {
			const struct lease_waiter *waiting =
				dca__lease_waiter(&dump->pool->set, lease.id);

			waiter =
				copy_waiter(&dump->pool->set, &waiting->waiter);
			waiter.name.user_data = waiting->user_data;
			waiter.lease_id = lease.id;
		}
		dca__pool_leave(dump->pool);
		if (!lease.id)
			continue;
		keep_waiter(dump, &waiter);
		dca__write_record_begin(writer, NULL);
		WRITE_FIELD(writer, lease, id);
		WRITE_FIELD(writer, lease, length);
		dca__write_string(writer, "state",
				  !ret		      ? "out" :
				  ret == -EINPROGRESS ? "waiting" :
							"failed");
		dca__write_number(writer, "mem_key", mem_key);
		dca__write_record_end(writer);
	}
	dca__write_list_end(writer);
}

static void write_dests(struct writer *writer, struct dca_pool *pool)
{
	const struct dests *dests = &pool->heap.dests;
	char gid[INET6_ADDRSTRLEN];

	dca__write_list_begin(writer, "dests");
	for (uint32_t index = 0; enter_at_next(pool, &dests->by_index, &index);
	     index++) {
		const struct dest *dest = dest_at(dests, index);
		uint64_t bytes = dest_bytes(dest), qps = dest->qps;

		inet_ntop(AF_INET6, dest->gid, gid, sizeof(gid));
		dca__pool_leave(pool);

		dca__write_record_begin(writer, NULL);
		dca__write_number(writer, "index", index);
		dca__write_string(writer, "gid", gid);
		dca__write_number(writer, "qps", qps);
		dca__write_number(writer, "attached_bytes", bytes);
		dca__write_record_end(writer);
	}
	dca__write_list_end(writer);
}

static int compare_waiters(const void *left, const void *right)
{
	const struct waiter_copy *a = left, *b = right;

	if (a->place != b->place)
		return a->place < b->place ? -1 : 1;
	return (a->rank > b->rank) - (a->rank < b->rank);
}

static void write_waiters(struct dca_dump *dump)
{
	struct writer *writer = &dump->writer;
	uint64_t now_ns = monotonic_ns();

	if (dump->waiter_count)
		qsort(dump->waiters, dump->waiter_count, sizeof(*dump->waiters),
		      compare_waiters);
	dca__write_list_begin(writer, "waiters");
	for (size_t i = 0; i < dump->waiter_count; i++) {
		const struct waiter_copy *waiter = &dump->waiters[i];

		dca__write_record_begin(writer, NULL);
		write_name(writer, &waiter->name);
		dca__write_string(writer, "state", waiter->state);
		WRITE_FIELD(writer, *waiter, wanted_bytes);
		WRITE_FIELD(writer, *waiter, lease_id);
		dca__write_number(writer, "waited_ns",
				  sub_or_zero(now_ns, waiter->rank));
		dca__write_record_end(writer);
	}
	dca__write_list_end(writer);
}

void dca_dump_connection(struct dca_dump *dump, uint32_t count,
			 const char *const *names, const uint64_t *values)
{
	if (!dump || !names || !values)
		return;
	dca__write_record_begin(&dump->writer, NULL);
	for (uint32_t i = 0; i < count; i++)
		dca__write_number(&dump->writer, names[i], values[i]);
	dca__write_record_end(&dump->writer);
}

/* A forked child has none, and can trust no lock of a service. */
static void write_connections(struct dca_dump *dump)
{
	struct dca_pool *pool = dump->pool;

	dca__write_list_begin(&dump->writer, "connections");
	pool_enter(pool);
	if (!pool->device.forked)
		dca__services_dump(pool, dump);
	dca__pool_leave(pool);
	dca__write_list_end(&dump->writer);
}

static void write_pool(struct dca_dump *dump)
{
	dca__write_begin(&dump->writer);
	write_stats(&dump->writer, dump->pool);
	write_mems(&dump->writer, dump->pool);
	write_qps(dump);
	write_dests(&dump->writer, dump->pool);
	write_leases(dump);
	write_waiters(dump);
	write_connections(dump);
	dca__write_end(&dump->writer);
	free(dump->waiters);
}

int dca_pool_dump(struct dca_pool *pool, enum dca_dump_format format, FILE *out)
{
	struct dca_dump dump = { .pool = pool,
				 .writer.json = format == DCA_DUMP_JSON };
	char *text = NULL;
	size_t length = 0;
	int cancel_state, ret = 0;

	if (!pool || !out || (!dump.writer.json && format != DCA_DUMP_TEXT))
		return -EINVAL;

	/* Built whole first, so that nothing is written if memory runs out. */
	dump.writer.out = open_memstream(&text, &length);
	if (!dump.writer.out)
		return -ENOMEM;
	write_pool(&dump);

	cancel_state = defer_cancel();
	if (fclose(dump.writer.out) || dump.writer.failed || !text)
		ret = -ENOMEM;
	else if (fwrite(text, 1, length, out) != length || fflush(out))
		ret = -EIO;
	free(text);
	allow_cancel(cancel_state);
	return ret;
}
