// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>
#include <pthread.h>
#include <sched.h>

#include "../../examples/verbs/port/pairs.h"
#include "device.h"
#include "workload.h"

#define EMPTY_POLLS_BEFORE_YIELD 4096U

#define KIND(name, description, ...)                                       \
	{                                                                  \
		name, description, .buffer_size = BUFFER_SIZE, __VA_ARGS__ \
	}

const struct kind kinds[] = {
	KIND("tiny", "32 bytes that fit inline", .length = 32, .burst = 1,
	     .inline_size = 64),
	KIND("copied", "64 bytes, copied", .length = 64, .burst = 1),
	KIND("own-key", "64 registered bytes, signaled", .source = REGISTERED,
	     .length = 64, .burst = 1),
	KIND("reserved", "64 bytes, written in place", .source = IN_PLACE,
	     .length = 64, .burst = 1),
	KIND("bursts", "64 bytes, 16 posts in a row", .length = 64,
	     .burst = LONGEST_BURST),
	KIND("mixed", "16 to 4,096 bytes", .burst = 1, .inline_size = 64),
	KIND("two-entries", "a header and a body, 128 bytes", .length = 128,
	     .burst = 1, .has_header = true),
	KIND("chains", "64 bytes, 16 in one post", .length = 64,
	     .burst = LONGEST_BURST, .chains = true),
	KIND("two-cqs", "64 bytes, with a CQ for each direction", .length = 64,
	     .burst = 1, .has_two_cqs = true),
	KIND("poller", "64 bytes, received by another thread", .length = 64,
	     .burst = 1, .has_poller = true),
	/* Small buffers, so that 8 for each endpoint do not swamp the caches. */
	{ "private", "64 bytes, into private receives", .length = 64,
	  .burst = 1, .buffer_size = 128, .has_private_receives = true },
	{ "private-few",
	  "the same, where both have 256 buffers: 32 endpoints send",
	  .length = 64, .burst = 1, .buffer_size = 128,
	  .has_private_receives = true,
	  .senders = SHARED_RECEIVES / PRIVATE_RECEIVES },
	{ 0 },
};

const struct kind *kind_named(const char *name)
{
	for (const struct kind *kind = kinds; kind->name; kind++) {
		if (!strcmp(kind->name, name))
			return kind;
	}
	errx(EXIT_FAILURE, "no kind of message is named '%s'", name);
}

void *session_open(size_t size, struct ibv_pd *pd, const struct kind *kind)
{
	struct session *session = allocate_lines(size);
	uint64_t dice = 1;

	session->kind = *kind;
	session->pd = pd;
	session->text = create_region(pd, 2 * BUFFER_SIZE);
	for (uint32_t i = 0; i < ENDPOINTS; i++) {
		const uint32_t place = random_below(&dice, i + 1);

		session->order[i] = session->order[place];
		session->order[place] =
			(uint16_t)(kind->senders ? i % kind->senders : i);
	}
	for (uint32_t i = 0; i < MIXED_LENGTHS; i++)
		session->lengths[i] =
			(uint16_t)(BUFFER_SIZE /
				   exp2(random_below(&dice, 8001) / 1000.0));
	return session;
}

void free_region(struct ibv_mr *region)
{
	void *bytes = region->addr;

	must(ibv_dereg_mr(region), "ibv_dereg_mr");
	free(bytes);
}

void session_close(struct session *session)
{
	free_region(session->text);
	free(session);
}

void create_endpoints(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
		      struct ibv_qp **qps)
{
	init->qp_type = IBV_QPT_RC;
	for (uint32_t i = 0; i < ENDPOINTS; i++)
		qps[i] = must_get(ibv_create_qp(pd, init), "ibv_create_qp");
	for (uint32_t i = 0; i < ENDPOINTS; i += 2)
		connect_both(qps[i], qps[i + 1]);
}

struct poller {
	const struct transport *transport;
	struct session *session;
	uint32_t end;
	struct counter started;
};

static void *run_poller(void *argument)
{
	struct poller *poller = argument;
	struct session *session = poller->session;
	uint32_t told = session->arrived, polls = 0;

	poller->started.value = 1;
	while (session->arrived != poller->end) {
		poller->transport->progress(session);
		if (session->arrived - told >= RELAY_BATCH) {
			told = session->arrived / RELAY_BATCH * RELAY_BATCH;
			atomic_store_explicit(&session->announced.value, told,
					      memory_order_release);
			polls = 0;
		} else if (++polls % EMPTY_POLLS_BEFORE_YIELD == 0) {
			sched_yield();
		}
	}
	return NULL;
}

double time_messages(const struct transport *transport, struct session *session,
		     uint32_t messages)
{
	struct poller poller = {
		transport, session, session->sent + messages, { 0 }
	};
	const bool has_poller = session->kind.has_poller;
	uint64_t start_ns, time_ns;
	pthread_t thread;

	if (has_poller) {
		must(pthread_create(&thread, NULL, run_poller, &poller),
		     "pthread_create");
		await_count(&poller.started, 1);
	}
	start_ns = clock_ns();
	transport->exchange(session, messages);
	if (has_poller)
		await_count(&session->announced, poller.end);
	time_ns = clock_ns() - start_ns;
	if (has_poller)
		must(pthread_join(thread, NULL), "pthread_join");
	require(session->arrived == poller.end &&
			session->arrived_sum == session->sent_sum,
		"receiving what was sent");
	return (double)time_ns / messages;
}
