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

#define NUMBER(key, value) ((struct field){ .name = (key), .number = (value) })
#define TEXT(key, value) ((struct field){ .name = (key), .text = (value) })
#define FIELD(from, member) NUMBER(#member, (from).member)

#define MAX_FIELDS 9

/* An item of a list. It is not written if it has no fields. */
struct record {
	struct field fields[MAX_FIELDS];
	/* A waiter's place in the list: by its state and account, then by rank. */
	uint32_t group;
	uint64_t rank;
};

/* The waiters are found with the QPs and leases, and written later, in order. */
struct dca_dump {
	struct dca_pool *pool;
	struct writer writer;
	char gid[INET6_ADDRSTRLEN]; /* of the destination that was last copied */
	struct record *waiters;
	size_t waiter_count, waiter_room;
};

/* A field that has no name ends it early. */
static void write_record(struct dca_dump *dump, const char *name,
			 const struct field *fields, size_t count)
{
	dca__write_open(&dump->writer, name, '{');
	for (size_t i = 0; i < count && fields[i].name; i++)
		dca__write_field(&dump->writer, fields[i]);
	dca__write_close(&dump->writer, '}');
}

static void write_stats(struct dca_dump *dump, struct dca_pool_stats stats)
{
	const struct field fields[] = {
		TEXT("name", dump->pool->name),
		TEXT("backend", dump->pool->device.backend->name),
		FIELD(stats, unit_size),
		FIELD(stats, idle_ns),
		FIELD(stats, registered_bytes),
		FIELD(stats, peak_bytes),
		FIELD(stats, attached_bytes),
		FIELD(stats, leased_bytes),
		FIELD(stats, free_bytes),
		FIELD(stats, stale_bytes),
		FIELD(stats, hugetlb_bytes),
		FIELD(stats, thp_bytes),
		FIELD(stats, mems),
		FIELD(stats, stale_mems),
		FIELD(stats, qps),
		FIELD(stats, idle_qps),
		FIELD(stats, attached_qps),
		FIELD(stats, waiting_qps),
		FIELD(stats, quiesced_qps),
		FIELD(stats, dests),
		FIELD(stats, leases),
		FIELD(stats, growths),
		FIELD(stats, shrinks),
		FIELD(stats, refused_cap),
		FIELD(stats, refused_dest),
		FIELD(stats, refused_mems),
		FIELD(stats, refused_deferred),
		FIELD(stats, refused_turn),
		FIELD(stats, refused_map),
		FIELD(stats, refused_backend),
		FIELD(stats, refused_backoff),
		FIELD(stats, longest_wait_ns),
		FIELD(stats, slowest_reg_ns),
		FIELD(stats, stranded_bytes),
		FIELD(stats, stranded_qps),
		FIELD(stats, device_lost),
		FIELD(stats, peak_used_bytes),
		FIELD(stats, linger_ns),
		FIELD(stats, emptying_mems),
		FIELD(stats, waiting_leases),
		{ "backend_error", (uint64_t)stats.backend_error,
		  .is_signed = true },
	};

	write_record(dump, "pool", fields, ARRAY_SIZE(fields));
}

static bool make_room_for_waiter(struct dca_dump *dump)
{
	size_t room = 2 * dump->waiter_room + 16;
	struct record *larger = realloc(dump->waiters, room * sizeof(*larger));

	dump->writer.failed |= !larger;
	if (!larger)
		return false;
	dump->waiters = larger;
	dump->waiter_room = room;
	return true;
}

/* @qp is NULL for a lease, and @lease_id is 0 for a QP. */
static void copy_waiter(struct dca_dump *dump, const struct waiter *waiter,
			const struct dca_qp *qp, uint64_t lease_id)
{
	static const struct {
		uint32_t order;
		const char *name;
	} states[] = {
		[WAIT_TOLD] = { 0, "told" },
		[WAIT_READY] = { 1, "ready" },
		[WAIT_ASIDE] = { 2, "aside" },
		[WAIT_IN_LINE] = { 3, "queued" },
		[WAIT_PARKED] = { 4, "parked" },
	};

	if (!waiter_waits(waiter) || (dump->waiter_count == dump->waiter_room &&
				      !make_room_for_waiter(dump)))
		return;
	dump->waiters[dump->waiter_count++] = (struct record){
		.fields = { NUMBER("id", qp ? qp_id(qp) : 0),
			    NUMBER("qp_num", qp ? *qp_number(qp) : 0),
			    NUMBER("user_data",
				   qp ? qp_user_data(qp) :
					lease_waiter_of(waiter)->user_data),
			    TEXT("state", states[waiter->state].name),
			    NUMBER("wanted_bytes", dca__waiter_bytes(waiter)),
			    NUMBER("lease_id", lease_id),
			    NUMBER("waited_ns",
				   sub_or_zero(monotonic_ns(), waiter->rank)) },
		.group = 2 * states[waiter->state].order +
			 (waiter->account != ACCOUNT_CONTROL),
		.rank = waiter->rank,
	};
}

static struct record copy_mem(struct dca_dump *dump, uint64_t key)
{
	static const char *const backings[BACKINGS] = {
		[BACKING_SMALL] = "small",
		[BACKING_THP] = "thp",
		[BACKING_HUGETLB] = "hugetlb",
		[BACKING_BACKEND] = "backend",
	};
	const struct mem *mem = dca__mem_find(&dump->pool->heap, key);

	return (struct record){
		.fields = { FIELD(mem->region.desc, key),
			    FIELD(mem->region.desc, length),
			    NUMBER("free_bytes", bytes_in(mem->map.free_pages)),
			    TEXT("state",
				 mem->state == MEM_LIVE ? "live" : "stale"),
			    TEXT("pages", backings[mem->region.backing]),
			    NUMBER("emptying", mem_is_emptying(mem)) }
	};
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

static struct record copy_qp(struct dca_dump *dump, uint64_t id)
{
	const struct dca_qp *qp =
		qptable_at(&dump->pool->set.qps, (uint32_t)id);
	struct dca_qp_info info = dca__qp_info(qp);

	copy_waiter(dump, qp_waiter(qp), qp, 0);
	return (struct record){
		.fields = { NUMBER("id", id), FIELD(info, qp_num),
			    NUMBER("user_data", qp_user_data(qp)),
			    TEXT("state", state_name(info.state)),
			    FIELD(info, attached_bytes),
			    NUMBER("send", info.claimed[DCA_RING_SEND]),
			    NUMBER("sge", info.claimed[DCA_RING_SGE]),
			    NUMBER("recv", info.claimed[DCA_RING_RECV]),
			    NUMBER(info.dest_index == DCA_NO_DEST ?
					   NULL :
					   "dest_index",
				   info.dest_index) }
	};
}

static struct record copy_dest(struct dca_dump *dump, uint64_t index)
{
	const struct dest *dest =
		dest_at(&dump->pool->heap.dests, (uint32_t)index);

	inet_ntop(AF_INET6, dest->gid, dump->gid, sizeof(dump->gid));
	return (struct record){
		.fields = { FIELD(*dest, index), TEXT("gid", dump->gid),
			    FIELD(*dest, qps),
			    NUMBER("attached_bytes", dest_bytes(dest)) }
	};
}

static struct record copy_lease(struct dca_dump *dump, uint64_t index)
{
	struct qp_set *set = &dump->pool->set;
	const struct lease *record = lease_at(&set->store, index);
	struct dca_lease lease = { .id = READ_ACQUIRE(record->id),
				   .length = READ_ONCE(record->length) };
	int ret = dca__lease_find(&set->store, lease.id, &lease);
	const char *state = ret ? "failed" : "out";

	if (ret == -ESTALE || lease_index(lease.id) != index)
		return (struct record){ 0 };
	if (ret == -EINPROGRESS) {
		state = "waiting";
		copy_waiter(dump, &dca__lease_waiter(set, lease.id)->waiter,
			    NULL, lease.id);
	}
	return (struct record){
		.fields = { FIELD(lease, id), FIELD(lease, length),
			    TEXT("state", state),
			    NUMBER("mem_key",
				   ret ? 0 :
					 record->block.mem->region.desc.key) }
	};
}

/* Moves @at to the first index in use from there on, or with no @table to a mem's key. */
static bool seek(struct dca_pool *pool, const struct table *table, uint64_t *at)
{
	uint32_t index = (uint32_t)*at;

	if (!table)
		return dca__mem_seek(&pool->heap, at);
	if (!dca__table_seek(table, &index))
		return false;
	*at = index;
	return true;
}

static void
write_list(struct dca_dump *dump, const char *name, const struct table *table,
	   struct record (*copy)(struct dca_dump *dump, uint64_t at))
{
	struct dca_pool *pool = dump->pool;

	dca__write_open(&dump->writer, name, '[');
	pool_enter(pool);
	for (uint64_t at = 0; !pool->device.torn && seek(pool, table, &at);
	     at++) {
		struct record record = copy(dump, at);

		dca__pool_leave(pool);
		if (record.fields[0].name)
			write_record(dump, NULL, record.fields, MAX_FIELDS);
		pool_enter(pool);
	}
	dca__pool_leave(pool);
	dca__write_close(&dump->writer, ']');
}

static int compare_waiters(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	if (a->group != b->group)
		return a->group < b->group ? -1 : 1;
	return (a->rank > b->rank) - (a->rank < b->rank);
}

static void write_waiters(struct dca_dump *dump)
{
	if (dump->waiter_count)
		qsort(dump->waiters, dump->waiter_count, sizeof(*dump->waiters),
		      compare_waiters);
	dca__write_open(&dump->writer, "waiters", '[');
	for (size_t i = 0; i < dump->waiter_count; i++)
		write_record(dump, NULL, dump->waiters[i].fields, MAX_FIELDS);
	dca__write_close(&dump->writer, ']');
	free(dump->waiters);
}

void dca_dump_connection(struct dca_dump *dump, uint32_t count,
			 const char *const *names, const uint64_t *values)
{
	if (!dump || !names || !values)
		return;
	dca__write_open(&dump->writer, NULL, '{');
	for (uint32_t i = 0; i < count; i++)
		dca__write_field(&dump->writer, NUMBER(names[i], values[i]));
	dca__write_close(&dump->writer, '}');
}

static void write_pool(struct dca_dump *dump)
{
	struct dca_pool *pool = dump->pool;
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	dca_pool_query(pool, &stats);
	dca__write_open(&dump->writer, NULL, '{');
	write_stats(dump, stats);
	write_list(dump, "mems", NULL, copy_mem);
	write_list(dump, "qps", &pool->set.qps.by_id, copy_qp);
	write_list(dump, "dests", &pool->heap.dests.by_index, copy_dest);
	write_list(dump, "leases", lease_table(&pool->set.store), copy_lease);
	write_waiters(dump);

	dca__write_open(&dump->writer, "connections", '[');
	pool_enter(pool);
	/* A forked child has none, and can trust no lock of a service. */
	if (!pool->device.forked)
		dca__services_dump(pool, dump);
	dca__pool_leave(pool);
	dca__write_close(&dump->writer, ']');
	dca__write_close(&dump->writer, '}');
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
