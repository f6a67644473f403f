// SPDX-License-Identifier: BSD-2-Clause
/* The post and poll layer at scale, short of memory, and with QPs dying. */
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "mesh.h"

#define IDLE_NS (200 * NS_PER_MS)
#define SMALL_UNIT (64 * KIB)
#define MIN_POSTED 16
#define IWARP_POSTED 96

static uint64_t status_kib(const char *name)
{
	return proc_bytes("/proc/self/status", name) / KIB;
}

static void want(uint32_t messages)
{
	for (uint32_t i = 0; i < mesh.count; i++)
		mesh.ends[i].wanted += messages;
}

/* Set DCA_TEST_CONNECTIONS to try another number. Each is one wrapped QP. */
START_TEST(connections_at_rest_hold_almost_nothing)
{
	const char *chosen = getenv("DCA_TEST_CONNECTIONS");
	uint32_t connections = chosen ? strtoul(chosen, NULL, 10) : 1000;
	uint64_t pinned, resident, resident_before;

	/* VmPin is the whole process's, and this test needs no sink. */
	assert_ok(ibv_dereg_mr(net.sink));
	assert_ok(madvise(net.sink_bytes, SINK_SIZE, MADV_DONTNEED));
	resident_before = resident_bytes();
	mesh_open((struct mesh_attr){
		.connections = connections / 2,
		.ask_every = 2,
		.longest = 4096, /* so that the SRQ is a default one */
		/* Far more senders than receives would lock an emulated CPU up. */
		.send_cq = { .max_sends = 64 },
		.pool = { .idle_ns = IDLE_NS },
	});
	want(2);
	for (uint32_t i = 0; i < mesh.count; i += mesh.count / 4)
		mesh.ends[i].wanted = DEPTH;
	mesh_run();
	mesh_rest(2 * MIB);
	while (mesh_turn(1000) && mesh.slept_ns < 3000 * NS_PER_MS)
		;

	pinned = status_kib("VmPin:");
	resident = (resident_bytes() - resident_before) / KIB;
	printf("%u connections: %" PRIu64 " messages, %" PRIu64
	       " KiB pinned at peak; at rest VmPin %" PRIu64
	       " KiB, RSS +%" PRIu64 " KiB, %.1f KiB a connection\n",
	       connections, mesh.messages, pool_stats().peak_bytes / KIB,
	       pinned, resident, (double)resident / connections);
	ck_assert_uint_le(pinned, 2 * KIB);
	ck_assert_uint_le(resident, UINT64_C(12) * connections);
	mesh_close();
	net.sink = ibv_reg_mr(net.pd, net.sink_bytes, SINK_SIZE, 0);
}
END_TEST

/* A cap of 1 MiB, all of which the SRQ would take if it could. */
static struct mesh_attr short_of_memory(uint32_t connections)
{
	return (struct mesh_attr){
		.connections = connections,
		.ask_every = 4,
		.credits = is_iwarp() ? IWARP_POSTED : 0,
		.pool = { .unit_size = SMALL_UNIT,
			  .max_size = MIB,
			  .idle_ns = IDLE_NS },
		.srq = { .min_posted = is_iwarp() ? IWARP_POSTED : MIN_POSTED,
			 .max_posted = 4096 },
	};
}

static void deny_remote_access(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };

	for (uint32_t i = 0; i < mesh.count; i++)
		assert_ok(ibv_modify_qp(mesh.ends[i].real, &attr,
					IBV_QP_STATE | IBV_QP_ACCESS_FLAGS));
}

static const struct pressure {
	const char *name;
	uint32_t signal_every, flags;
	bool ignores_sends, denies_access;
} pressures[] = {
	{ "send CQ polled only at the end", 0, 0, true, false },
	{ "tails ended by empty writes", 5, DCA_VERBS_QP_PEER_TAKES_WRITES,
	  false, false },
	{ "both CQs polled", 0, 0, false, false },
	{ "no remote access", 0, 0, false, true },
	{ "no remote access, signal_every 5", 5, 0, true, true },
};

/* So many of those run in every guest. */
#define PRESSURES_EVERYWHERE 2

START_TEST(ten_times_the_cap_arrives_in_order)
{
	const struct pressure *pressure = &pressures[_i];
	struct mesh_attr attr = short_of_memory(16);

	attr.qp.signal_every = pressure->signal_every;
	attr.qp.flags = pressure->flags;
	mesh_open(attr);
	mesh.ignores_sends = pressure->ignores_sends;
	if (pressure->denies_access)
		deny_remote_access();
	/* No multiple of ask_every, so that each QP ends with a quiet tail. */
	want(83);
	mesh_run();
	mesh.ignores_sends = false;
	for (uint64_t start = now_ns(); !mesh_is_done(); take_sends())
		assert_ok(now_ns() - start > 60000 * NS_PER_MS);

	printf("cap of 1 MiB, %s: %" PRIu64 " messages, %" PRIu64
	       " KiB in order; %" PRIu64 " refusals, %" PRIu64
	       " KiB pinned at peak\n",
	       pressure->name, mesh.messages, mesh.bytes / KIB, mesh.refusals,
	       pool_stats().peak_bytes / KIB);
	ck_assert_uint_ge(mesh.bytes, 10 * MIB);
	/* On siw a send is over at once, so a short post finds memory itself. */
	ck_assert(mesh.refusals || is_iwarp());
	ck_assert_uint_eq(mesh.failures, 0);
	ck_assert_uint_eq(pool_stats().peak_bytes, MIB);
	mesh_rest(MIB);
	mesh_close();
}
END_TEST

#define MOST_POSTED 4096
#define SRQ_IDLE_NS (1000 * NS_PER_MS)

static void grow_srq(void)
{
	mesh_open((struct mesh_attr){
		.connections = 32,
		.longest = 64,
		.pool = { .idle_ns = SRQ_IDLE_NS },
		.srq = { .buffer_size = 4096,
			 .min_posted = MIN_POSTED,
			 .max_posted = MOST_POSTED },
	});
	/* A busy program: each burst has arrived before it looks. */
	for (int burst = 0; srq_stats().posted < MOST_POSTED; burst++) {
		ck_assert_int_lt(burst, 32);
		want(srq_stats().posted / mesh.count + 1);
		for (uint32_t i = 0; i < mesh.count; i++) {
			while (mesh.ends[i].sent < mesh.ends[i].wanted)
				assert_ok(post_next(&mesh.ends[i]));
			take_sends();
		}
		mesh_run();
	}
	ck_assert_uint_ge(pinned_bytes(), MOST_POSTED * 4 * KIB);
}

/* Only the time asleep is bounded: the work between depends on the host. */
START_TEST(a_grown_srq_shrinks_in_silence)
{
	uint64_t grown, start;

	grow_srq();
	grown = pinned_bytes();
	mesh.slept_ns = 0;
	start = now_ns();
	mesh_rest(2 * MIB);
	printf("SRQ from %d buffers and VmPin +%" PRIu64
	       " KiB to %d and +%" PRIu64
	       " KiB in %.1f idle_ns, %.1f of them asleep\n",
	       MOST_POSTED, grown / KIB, (int)srq_stats().posted,
	       pinned_bytes() / KIB, (double)(now_ns() - start) / SRQ_IDLE_NS,
	       (double)mesh.slept_ns / SRQ_IDLE_NS);
	ck_assert_uint_eq(srq_stats().posted, MIN_POSTED);
	ck_assert_uint_eq(pool_stats().leases, MIN_POSTED);
	ck_assert_uint_le(pinned_bytes(), 2 * MIB);
	ck_assert_uint_le(mesh.slept_ns, 5 * SRQ_IDLE_NS);
	want(2);
	mesh_run();
	mesh_close();
}
END_TEST

START_TEST(a_shrinking_srq_loses_no_message)
{
	uint64_t before, start;

	grow_srq();
	before = mesh.messages;
	start = now_ns();
	for (uint32_t i = 0; srq_stats().posted > 4 * MIN_POSTED; i++) {
		mesh.ends[i % mesh.count].wanted++;
		mesh_run();
		mesh_turn(50);
		assert_ok(now_ns() - start > 60 * SRQ_IDLE_NS);
	}
	printf("SRQ shrank beside %" PRIu64 " messages, all in order\n",
	       mesh.messages - before);
	ck_assert_uint_eq(mesh.failures, 0);
	mesh_close();
}
END_TEST

/* Each way in turn. The peer is not told, and goes last. */
static void kill_connection(struct end *ends, uint32_t way)
{
	ends[0].doomed = ends[1].doomed = true;
	ends[0].wanted += 16;
	ends[1].wanted += 16;
	mesh_turn(0);
	if (way & 1)
		move_to_err(ends[0].real);
	if (way & 2)
		mesh_turn(0);
	if (way != 3)
		destroy_end(&ends[0]);
	mesh_turn(0);
	destroy_end(&ends[1]);
}

/* One that a QP took with it comes back only after that QP's retry span. */
static void await_lost_receives(void)
{
	uint64_t start = now_ns();

	while (pool_stats().leases != srq_stats().posted &&
	       now_ns() - start < 60000 * NS_PER_MS)
		mesh_turn(1000);
}

START_TEST(qps_that_die_in_traffic_lose_nothing)
{
	struct mesh_attr attr = short_of_memory(32);
	const uint32_t victims = 24;

	/* So few that the survivors would stop if the dead kept theirs. */
	attr.send_cq.max_sends = 32;
	if (_i)
		attr.pool.max_size = 0;
	if (is_iwarp()) {
		attr.credits = 0;
		attr.longest = 1024;
		attr.pool.max_size = 0;
		attr.srq.min_posted = 2 * attr.connections * (40 + 16);
	}
	mesh_open(attr);
	want(40);
	for (uint32_t i = 0; i < victims; i++) {
		for (uint64_t until = mesh.messages + 8;
		     mesh.messages < until && !mesh_is_done();)
			assert_ok(!mesh_turn(60000));
		kill_connection(&mesh.ends[2 * i], i % 4);
		mesh.ends[mesh.count - 1].wanted += is_iwarp() ? 0 : 8;
	}
	mesh_run();
	if (!is_iwarp()) {
		mesh_rest(UINT64_MAX);
		await_lost_receives();
	}
	ck_assert_uint_eq(pool_stats().leases, srq_stats().posted);
	printf("%u of %u connections killed in traffic: %" PRIu64
	       " failures reported, %" PRIu64 " messages arrived; %" PRIu64
	       " leases out, all on the SRQ\n",
	       victims, attr.connections, mesh.failures, mesh.messages,
	       pool_stats().leases);
	mesh_close();
}
END_TEST

#define POSTERS 2

static void *post_blocking(void *first)
{
	for (bool more = true; more;) {
		more = false;
		for (struct end *end = first; end < mesh.ends + mesh.count;
		     end += POSTERS) {
			for (int i = 0; i < 16 && end->sent < end->wanted; i++)
				assert_ok(post_next(end));
			more |= end->sent < end->wanted;
		}
	}
	return NULL;
}

/* The poller only polls; what else is due falls to the posts or the worker. */
START_TEST(posters_block_beside_a_poller)
{
	struct mesh_attr attr = short_of_memory(4);
	pthread_t posters[POSTERS];

	attr.pool.max_size = MIB / 2;
	attr.pool.flags = _i ? DCA_POOL_WORKER : 0;
	attr.qp.timeout_ns = 60000 * NS_PER_MS;
	mesh_open(attr);
	want(128);
	for (int i = 0; i < POSTERS; i++)
		assert_ok(pthread_create(&posters[i], NULL, post_blocking,
					 &mesh.ends[i]));
	while (!mesh_is_done()) {
		bool sent = take_sends();

		if (!take_receives() && !sent)
			sched_yield();
	}
	for (int i = 0; i < POSTERS; i++)
		assert_ok(pthread_join(posters[i], NULL));
	printf("%d blocking posters beside a poller%s: %" PRIu64
	       " KiB in order under a cap of 512 KiB\n",
	       POSTERS, _i ? " and the worker" : "", mesh.bytes / KIB);
	ck_assert_uint_eq(mesh.failures, 0);
	mesh_close();
}
END_TEST

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(*(array))))

void add_load_tests(TCase *tests)
{
	tcase_add_loop_test(tests, ten_times_the_cap_arrives_in_order, 0,
			    PRESSURES_EVERYWHERE);
	tcase_add_loop_test(tests, qps_that_die_in_traffic_lose_nothing, 0, 1);
}

void add_srq_tests(TCase *tests)
{
	tcase_add_test(tests, a_grown_srq_shrinks_in_silence);
}

void add_heavy_load_tests(TCase *tests)
{
	tcase_add_loop_test(tests, ten_times_the_cap_arrives_in_order,
			    PRESSURES_EVERYWHERE, COUNT_OF(pressures));
	tcase_add_loop_test(tests, qps_that_die_in_traffic_lose_nothing, 1, 2);
	tcase_add_loop_test(tests, posters_block_beside_a_poller, 0, 2);
	tcase_add_test(tests, a_shrinking_srq_loses_no_message);
}

void add_rest_tests(TCase *tests)
{
	tcase_add_test(tests, connections_at_rest_hold_almost_nothing);
}
