// SPDX-License-Identifier: BSD-2-Clause
/* What --summary says, as each context closes or else at exit. */
#include <stdlib.h>

#include "../../common/list.h"
#include "../../common/util.h"
#include "shim.h"

struct owed {
	struct ibv_context *context;
	struct list node;
};

/* The mutex guards the list, and keeps the contexts on it open. */
static pthread_mutex_t owed_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list owed_summaries = { &owed_summaries, &owed_summaries };

static void report_figures(const struct ibv_device *device,
			   const struct rc_summary *summary)
{
	const struct figure figures[] = {
		{ "QPs", summary->qps },
		{ "  could detach",
		  summary->qps - summary->qps_static - summary->qps_with_rq -
			  summary->qps_without_bits - summary->qps_left_full },
		{ "  could not: own receive queue, not an SRQ",
		  summary->qps_with_rq },
		{ "  could not: static rings, to bound a loss",
		  summary->qps_static },
		{ "  could not: no status bits", summary->qps_without_bits },
		{ "  could not: send queue left full", summary->qps_left_full },
		{ "unsignaled or unpolled tails ended", summary->tails_ended },
		{ "posts that waited for pages", summary->posts_delayed },
		{ "posts that got none", summary->posts_timed_out },
		{ "bytes that the kernel lost with failed QPs",
		  summary->stranded_bytes },
		{ "peak bytes pinned for rings", summary->peak_pinned_bytes },
		{ "peak bytes of static rings", summary->peak_static_bytes },
	};

	dca__report_summary(device, figures, ARRAY_SIZE(figures));
}

static void report(struct ibv_context *context)
{
	struct rc_summary summary;

	if (!is_ours(context)) {
		dca__depth_report(context);
		return;
	}
	dca__rc_summarize(context, &summary);
	report_figures(context->device, &summary);
}

static void lock_owed(void)
{
	pthread_mutex_lock(&owed_mutex);
}

static void unlock_owed(void)
{
	pthread_mutex_unlock(&owed_mutex);
}

int dca__owe_summary(struct ibv_context *context)
{
	struct owed *owed = malloc(sizeof(*owed));

	if (!owed)
		return -ENOMEM;
	owed->context = context;
	lock_owed();
	list_add_tail(&owed_summaries, &owed->node);
	unlock_owed();
	return 0;
}

void dca__settle_summary(const struct ibv_context *context)
{
	lock_owed();
	list_for_each_safe(node, &owed_summaries) {
		struct owed *owed = container_of(node, struct owed, node);

		if (context && owed->context != context)
			continue;
		report(owed->context);
		list_remove(node);
		free(owed);
	}
	unlock_owed();
}

/* The parent's contexts are for the parent to report. */
static void forget_owed(void)
{
	list_for_each_safe(node, &owed_summaries)
		free(container_of(node, struct owed, node));
	list_init(&owed_summaries);
	unlock_owed();
}

/* Last, so that a fork takes this lock first, as a report does. */
__attribute__((constructor(102))) static void prepare_for_fork(void)
{
	pthread_atfork(lock_owed, unlock_owed, forget_owed);
}

/* Many programs never close their devices, and librdmacm's never do. */
__attribute__((destructor)) static void settle_all(void)
{
	dca__settle_summary(NULL);
}
