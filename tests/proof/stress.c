// SPDX-License-Identifier: BSD-2-Clause
/*
 * usage: stress [SENDS [SEED]]
 *
 * All that the contract lets run at once. Senders claim, a completer retires
 * their slots meanwhile, a lessee takes leases, and a janitor moves time on. A
 * slot that two of them were given shows as a wrong byte, or to ThreadSanitizer.
 */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "dice.h"
#include "rig.h"

#define MAX_SENDERS 34
#define QPS_PER_SENDER 4
#define SLOT_SIZE 64
#define BATCH 3
/* Under the 512 resets after which a token's generation comes round. */
#define QUEUE_SIZE 128

struct scene {
	enum rig_kind kind;
	uint32_t senders;
	uint64_t flags;
	uint64_t cap_pages;
	bool device_dies;
	bool dispatches; /* as well as maintains */
};

struct connection {
	struct rig_qp rig;
	atomic_uint in_flight;
};

struct sender {
	pthread_t thread;
	struct dice dice;
	uint32_t index;
	struct connection connections[QPS_PER_SENDER];
};

/* With no connection, only its token is completed, and that may be stale. */
struct request {
	struct connection *connection;
	uint64_t token;
	struct dca_slot slot;
	uint8_t tag;
};

static const struct scene scenes[] = {
	{ RIG_MOCK, 3, 0, 0, false, false },
	{ RIG_MOCK, 3, 0, 6, false, true },
	{ RIG_MOCK, 3, DCA_POOL_SCRUB, 8, true, true },
	{ RIG_MOCK, 2, DCA_POOL_DEFERRED_GROWTH | DCA_POOL_WORKER, 12, false,
	  true },
	{ RIG_MOCK, MAX_SENDERS, 0, 0, false, false },
	{ RIG_PLACING_MOCK, 3, 0, 0, false, true },
	{ RIG_PLACING_MOCK, 3, DCA_POOL_DEFERRED_GROWTH, 12, true, false },
	{ RIG_HNS, 3, 0, 0, true, false },
	{ RIG_HNS, 3, DCA_POOL_SCRUB, 16, false, false },
};

static const struct scene *scene;
static uint64_t seed, sends_each;
static atomic_bool senders_done;
static atomic_uint senders_left;

static struct {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct request requests[QUEUE_SIZE];
	uint32_t head, tail;
} queue = { .lock = PTHREAD_MUTEX_INITIALIZER,
	    .changed = PTHREAD_COND_INITIALIZER };

static void push(struct request request)
{
	pthread_mutex_lock(&queue.lock);
	while (queue.head - queue.tail == QUEUE_SIZE)
		pthread_cond_wait(&queue.changed, &queue.lock);
	queue.requests[queue.head++ % QUEUE_SIZE] = request;
	pthread_cond_broadcast(&queue.changed);
	pthread_mutex_unlock(&queue.lock);
}

static bool pop(struct request *request)
{
	bool found;

	pthread_mutex_lock(&queue.lock);
	while (queue.head == queue.tail && !senders_done)
		pthread_cond_wait(&queue.changed, &queue.lock);
	found = queue.head != queue.tail;
	if (found)
		*request = queue.requests[queue.tail++ % QUEUE_SIZE];
	pthread_cond_broadcast(&queue.changed);
	pthread_mutex_unlock(&queue.lock);
	return found;
}

/* Requires success, a refusal that passes, or the planned death. */
static bool succeeded(int ret)
{
	if (ret != -EAGAIN && !(ret == -ENODEV && scene->device_dies))
		require_ok(ret);
	return !ret;
}

static void check_bytes(const void *addr, size_t length, uint8_t tag)
{
	for (size_t i = 0; i < length; i += 31)
		require_eq(((const uint8_t *)addr)[i], tag);
}

static void connect_qp(struct sender *sender, struct connection *connection)
{
	static const uint32_t flags[] = { 0,
					  0,
					  DCA_QP_SPARSE,
					  DCA_QP_DIRECT,
					  DCA_QP_CONTROL,
					  DCA_QP_SPARSE | DCA_QP_UNORDERED };
	uint32_t index = (uint32_t)(connection - sender->connections);
	struct dca_qp_attr attr =
		SIZED(dca_qp_attr, .send = { 64, SLOT_SIZE },
		      .qp_num = 1 + sender->index * QPS_PER_SENDER + index);

	if (one_in(&sender->dice, 4))
		attr.sge = (struct dca_ring_attr){ 256, 16 };
	if (!rig_places_pages())
		attr.flags = pick(&sender->dice, flags);
	attr.user_data = attr.qp_num;
	succeeded(rig_create_qp(&attr, &connection->rig));
}

/* A late completion races with the reset or destroy. */
static void churn(struct sender *sender, struct connection *connection)
{
	struct dca_qp *qp = connection->rig.qp;

	push((struct request){
		.token = dca_qp_token(qp, DCA_RING_SEND,
				      dca_qp_last_seq(qp, DCA_RING_SEND)) });
	if (one_in(&sender->dice, 2)) {
		rig_reset_qp(&connection->rig);
	} else {
		rig_destroy_qp(&connection->rig);
		connect_qp(sender, connection);
	}
}

static int send_batch(struct dice *dice, struct connection *connection)
{
	struct dca_qp *qp = connection->rig.qp;
	uint32_t count = one_in(dice, 4) ? BATCH : 1;
	uint32_t posted = one_in(dice, 8) ? roll(dice, count) : count;
	uint8_t tag = (uint8_t)roll(dice, 256);
	struct dca_slot slots[BATCH];
	int ret = count == 1 && one_in(dice, 16) ?
			  dca_qp_claim_wait(qp, DCA_RING_SEND, SLOT_SIZE,
					    MS / 8, slots) :
			  dca_qp_claim(qp, DCA_RING_SEND, count, slots);

	if (ret)
		return ret == -ETIMEDOUT ? -EAGAIN : ret;
	for (uint32_t i = 0; i < count; i++)
		memset(slots[i].addr, tag, SLOT_SIZE);
	/* Seldom, as the device's lock hides races from ThreadSanitizer. */
	if (one_in(dice, 8))
		rig_check_slot(&connection->rig, DCA_RING_SEND, slots);
	connection->in_flight += posted;
	for (uint32_t i = 0; i < posted; i++)
		push((struct request){
			connection,
			dca_qp_token(qp, DCA_RING_SEND, slots[i].seq), slots[i],
			tag });
	if (posted < count)
		require_ok(dca_qp_cancel(qp, DCA_RING_SEND, count - posted));
	rig_catch_up(&connection->rig);
	return 0;
}

static void after_refusal(struct dice *dice, struct dca_qp *qp, int ret)
{
	if (ret != -ENOSPC && !succeeded(ret))
		succeeded(one_in(dice, 4) ? dca_qp_cancel_wait(qp) :
					    dca_qp_wait(qp));
	sched_yield();
}

static void *send_all(void *arg)
{
	struct sender *sender = arg;
	struct dice *dice = &sender->dice;
	struct connection *connection;
	int ret = 0;

	for (uint32_t i = 0; i < QPS_PER_SENDER; i++)
		connect_qp(sender, &sender->connections[i]);
	for (uint64_t sent = 0; sent < sends_each && ret != -ENODEV;
	     sent += !ret) {
		connection = &pick(dice, sender->connections);
		if (!connection->rig.qp)
			break;
		ret = send_batch(dice, connection);
		if (ret)
			after_refusal(dice, connection->rig.qp, ret);
		if (one_in(dice, 2))
			sched_yield();
		if (!connection->in_flight && one_in(dice, 8))
			require_ok(dca_qp_detach(connection->rig.qp));
		if (!connection->in_flight && one_in(dice, 32))
			churn(sender, connection);
	}

	for (uint32_t i = 0; i < QPS_PER_SENDER; i++) {
		connection = &sender->connections[i];
		while (connection->in_flight)
			sched_yield();
		if (connection->rig.qp)
			rig_destroy_qp(&connection->rig);
	}
	senders_left--;
	return NULL;
}

static void use_the_sge_ring(struct dca_qp *qp)
{
	struct dca_slot slot;

	if (!succeeded(dca_qp_claim(qp, DCA_RING_SGE, 1, &slot)))
		return;
	memset(slot.addr, 0xee, 16);
	require_ok(dca_qp_complete(qp, DCA_RING_SGE, slot.seq));
}

/* Other calls on a QP, while its sender goes on claiming. */
static void meddle(struct dice *dice, const struct request *request)
{
	const struct rig_qp *rig_qp = &request->connection->rig;
	uint8_t gid[DCA_GID_SIZE] = { (uint8_t)roll(dice, 3) };
	struct dca_qp *qp = rig_qp->qp, *numbered;
	struct dca_slot found;
	int ret = 0;

	switch (roll(dice, 32)) {
	case 0:
		ret = dca_qp_set_dest(qp, gid);
		break;
	case 1:
		ret = dca_qp_attach(qp);
		break;
	case 2:
		require_eq(dca_qp_detach(qp), -EBUSY);
		require(rig_info(qp).claimed[DCA_RING_SEND]);
		break;
	case 3:
		require_ok(dca_qp_find_slot(qp, DCA_RING_SEND,
					    request->slot.seq, &found, NULL));
		require(found.addr == request->slot.addr);
		break;
	case 4:
		require_ok(dca_pool_find_qp(rig.pool, rig_qp->attr.qp_num,
					    &numbered));
		require(numbered == qp);
		dca_qp_should_signal(qp);
		break;
	case 5:
		if (rig_qp->attr.sge.depth)
			use_the_sge_ring(qp);
		break;
	}
	if (ret != -EBUSY)
		succeeded(ret);
}

static void *complete_all(void *arg)
{
	struct dice dice = { .state = ~seed };
	struct request request;
	uint64_t user_data;

	while (pop(&request)) {
		struct connection *connection = request.connection;

		if (!connection) {
			int ret = dca_pool_complete(rig.pool, request.token,
						    &user_data);

			require(!ret || ret == -ESTALE);
			continue;
		}
		meddle(&dice, &request);
		check_bytes(request.slot.addr, SLOT_SIZE, request.tag);
		if (one_in(&dice, 2)) {
			require_ok(dca_qp_complete(connection->rig.qp,
						   DCA_RING_SEND,
						   request.slot.seq));
		} else {
			require_ok(dca_pool_complete(rig.pool, request.token,
						     &user_data));
			require_eq(user_data, connection->rig.attr.qp_num);
		}
		connection->in_flight--;
	}
	return arg;
}

/* One that has to wait is given a few chances, and then cancelled. */
static bool get_lease(struct dice *dice, size_t length, struct dca_lease *lease)
{
	uint32_t flags = roll(dice, (DCA_LEASE_WAIT | DCA_LEASE_CONTROL) + 1);
	int ret = dca_lease_request(rig.pool,
				    &SIZED(dca_lease_attr, .length = length,
					   .flags = flags),
				    lease);
	uint64_t id;

	if (ret != -EINPROGRESS)
		return succeeded(ret);
	id = lease->id;
	for (uint32_t left = roll(dice, 4); left && ret == -EINPROGRESS;
	     left--) {
		sched_yield();
		ret = dca_lease_find(rig.pool, id, lease);
	}
	if (ret)
		require_ok(dca_lease_put(rig.pool, id));
	return ret != -EINPROGRESS && succeeded(ret);
}

static void *take_leases(void *arg)
{
	struct dice dice = { .state = seed };
	struct dca_lease lease;

	while (!senders_done && !rig_places_pages()) {
		size_t length = 1 + roll(&dice, 2) * 9000 + roll(&dice, 200);
		bool got = get_lease(&dice, length, &lease);

		if (got)
			memset(lease.addr, 0xdd, length);
		sched_yield();
		if (got) {
			check_bytes(lease.addr, length, 0xdd);
			require_ok(dca_lease_put(rig.pool, lease.id));
		}
	}
	return arg;
}

static void check_stats(void)
{
	struct dca_pool_stats stats = rig_stats();

	require(stats.registered_bytes <= spy.cap);
	require(stats.attached_qps <= stats.qps);
	require(stats.free_bytes <= stats.registered_bytes);
}

/* The QPs and leases that it tells of are being destroyed all the while. */
static void dispatch(void)
{
	struct dca_event events[8];
	int count = dca_pool_dispatch(rig.pool, LENGTH(events), events);

	require(count >= 0 && dca_pool_fd(rig.pool) >= 0);
	for (const struct dca_event *event = events; event < events + count;
	     event++) {
		if (event->kind == DCA_EVENT_TURN ||
		    event->kind == DCA_EVENT_STALLED)
			require(event->user_data - 1 <
				(uint64_t)scene->senders * QPS_PER_SENDER);
		else
			require(event->kind == DCA_EVENT_LEASE ?
					event->lease_id :
					scene->device_dies);
	}
}

static void tidy(struct dice *dice, FILE *sink)
{
	struct dca_qp *qps[QPS_PER_SENDER];
	int ret;

	rig_advance(roll(dice, 700) * MS);
	succeeded(dca_pool_maintain(rig.pool, rig.now_ns, NULL));
	ret = dca_pool_shrink(rig.pool, 0, NULL);
	succeeded(ret < 0 ? ret : 0);
	if (one_in(dice, 16))
		succeeded(dca_pool_grow(rig.pool, 1));
	if (one_in(dice, 64))
		require_ok(dca_pool_dump(rig.pool, DCA_DUMP_JSON, sink));
	if (scene->dispatches)
		dispatch();
	/* What these find may be destroyed at any time, so it is not used. */
	while (!dca_pool_next_ready(rig.pool, qps))
		;
	require(dca_pool_find_stalled(rig.pool, rig.now_ns, QPS_PER_SENDER,
				      qps) >= 0);
	dca_pool_find_qp(rig.pool, 1 + roll(dice, 8), qps);
	check_stats();
}

static void be_janitor(void)
{
	struct dice dice = { .state = seed << 32 };
	FILE *sink = fopen("/dev/null", "w");

	require(sink);
	while (senders_left) {
		tidy(&dice, sink);
		if (scene->device_dies && senders_left < scene->senders)
			require_ok(dca_backend_set_lost(rig.backend));
		sched_yield();
	}
	require_ok(fclose(sink));
}

static void play(void)
{
	static struct sender senders[MAX_SENDERS];
	struct dca_pool_stats stats;
	pthread_t completer, lessee;

	require_ok(rig_open_device(scene->kind, 0));
	require_ok(rig_open_pool(&SIZED(
		dca_pool_attr, .unit_size = 2 * PAGE, .flags = scene->flags,
		.max_size = align_up(scene->cap_pages * PAGE,
				     (uint64_t)sysconf(_SC_PAGESIZE)),
		.dest_max_size = scene->cap_pages ? 4 * PAGE : 0,
		.idle_ns = MS)));
	senders_done = false;
	senders_left = scene->senders;
	require_ok(pthread_create(&completer, NULL, complete_all, NULL));
	require_ok(pthread_create(&lessee, NULL, take_leases, NULL));
	for (uint32_t i = 0; i < scene->senders; i++) {
		senders[i] = (struct sender){ .dice.state = seed << 8 | i,
					      .index = i };
		require_ok(pthread_create(&senders[i].thread, NULL, send_all,
					  &senders[i]));
	}

	be_janitor();
	for (uint32_t i = 0; i < scene->senders; i++)
		require_ok(pthread_join(senders[i].thread, NULL));
	senders_done = true;
	/* Wakes the completer. No QP has this place. */
	push((struct request){ .token = UINT64_MAX });
	require_ok(pthread_join(completer, NULL));
	require_ok(pthread_join(lessee, NULL));

	stats = rig_stats();
	require_eq(stats.qps + stats.waiting_qps + stats.dests + stats.leases,
		   0);
	require_eq(stats.attached_bytes + stats.leased_bytes, 0);
	rig_close();
}

int main(int argc, char **argv)
{
	uint64_t sends = argument(argc, argv, 1, 6000);

	seed = argument(argc, argv, 2, 1);
	trace_deaths();
	for (scene = scenes; scene < scenes + LENGTH(scenes); scene++) {
		trace_restart();
		trace("scene %lld, seed %lld", scene - scenes, (long long)seed);
		sends_each = sends / scene->senders;
		play();
	}
	return 0;
}
