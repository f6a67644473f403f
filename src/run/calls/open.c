// SPDX-License-Identifier: BSD-2-Clause
/* Choosing a driver for each device that is opened, and the summaries. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../common/util.h"
#include "../base/settings.h"
#include "shim.h"

/* The mutex guards the list, and keeps those on it open. */
static pthread_mutex_t owed_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list owed_summaries = { &owed_summaries, &owed_summaries };

static void report_hns(const struct ibv_device *device,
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

/* With the mutex held. */
static void settle_summary(struct opened *opened)
{
	struct rc_summary summary;

	if (list_empty(&opened->node))
		return;
	list_remove(&opened->node);
	dca__rc_summarize(opened->ours, &summary);
	report_hns(opened->device, &summary);
}

static void lock_owed(void)
{
	pthread_mutex_lock(&owed_mutex);
}

static void unlock_owed(void)
{
	pthread_mutex_unlock(&owed_mutex);
}

/* The parent's contexts are for the parent to report. */
static void forget_owed(void)
{
	list_for_each_safe(node, &owed_summaries)
		list_remove(node);
	unlock_owed();
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
	pthread_atfork(lock_owed, unlock_owed, forget_owed);
}

/* Many programs never close their devices, and librdmacm's never do. */
__attribute__((destructor)) static void settle_summaries(void)
{
	lock_owed();
	list_for_each_safe(node, &owed_summaries)
		settle_summary(container_of(node, struct opened, node));
	unlock_owed();
}

/* The PCI ids that libhns takes, upstream or in its vendor's fork. */
static bool is_hns(const struct ibv_device *device)
{
	char path[PATH_MAX], model[3] = "";
	FILE *file;

	snprintf(path, sizeof(path), "%s/device/modalias", device->ibdev_path);
	file = fopen(path, "re");
	if (!file)
		return false;
	if (fscanf(file, "pci:v000019E5d0000A22%1[2-9ACDF]", model) != 1)
		*model = '\0';
	fclose(file);
	return *model;
}

static void log_line(void *owner, enum dca_log_level level, const char *message)
{
	const struct opened *opened = owner;

	if (level != DCA_LOG_DEBUG)
		dca__report_once(opened->device, message);
}

static int open_driver(struct opened *opened, const struct settings *settings)
{
	char node[PATH_MAX];
	struct rc_open_attr attr = {
		.settings = { .unit_size = settings->values[SETTING_UNIT],
			      .min_size = settings->values[SETTING_FLOOR],
			      .max_size = settings->values[SETTING_CAP],
			      .idle_ns = settings->values[SETTING_IDLE],
			      .wait_ns = settings->values[SETTING_WAIT] },
		.device = opened->device,
		.node = node,
		.log = log_line,
		.owner = opened,
	};
	int ret = -ibv_query_device(opened->stock, &attr.limits);

	snprintf(node, sizeof(node), "/dev/infiniband/%s",
		 opened->device->dev_name);
	return ret ? ret : dca__rc_open(&attr, &opened->ours);
}

static int take_over(struct ibv_context *stock, const struct settings *settings,
		     struct ibv_context **ours)
{
	struct opened *opened = malloc(sizeof(*opened));
	int ret;

	if (!opened)
		return -ENOMEM;
	*opened = (struct opened){ .device = stock->device, .stock = stock };
	list_init(&opened->node);
	ret = open_driver(opened, settings);
	if (ret) {
		free(opened);
		return ret;
	}
	dca__add_queries(verbs_get_ctx(opened->ours));
	dca__add_refusals(verbs_get_ctx(opened->ours));
	if (settings->values[SETTING_SUMMARY]) {
		lock_owed();
		list_add_tail(&owed_summaries, &opened->node);
		unlock_owed();
	}
	*ours = opened->ours;
	return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = STOCK(ibv_open_device, "1.1")(device);
	const char *passed = "passed through: not an hns device";
	struct settings settings;
	int ret = -EINVAL;

	if (!context)
		return NULL;
	if (dca__settings_read(SPEAKER, &settings)) {
		ret = -EOPNOTSUPP;
		if (dca__stock_is_newer()) {
			passed =
				"passed through: libibverbs is newer than this library knows";
			dca__report_once(device, passed);
		} else if (is_hns(device)) {
			passed = "passed through: the kernel grants no DCA";
			ret = take_over(context, &settings, &context);
		}
	}
	if (ret == -EPROTO) {
		dca__report_once(device, "passed through, without DCA");
	} else if (ret == -EOPNOTSUPP) {
		if (settings.values[SETTING_SUMMARY])
			dca__report_once(device, passed);
	} else if (ret) {
		fprintf(stderr,
			SPEAKER ": %s: cannot open it with a DCA pool: %s\n",
			device->name, strerror(-ret));
		ibv_close_device(context);
		errno = -ret;
		return NULL;
	}
	return context;
}

int ibv_close_device(struct ibv_context *context)
{
	struct opened *opened = dca__rc_owner(context);

	if (opened) {
		lock_owed();
		settle_summary(opened);
		unlock_owed();
		dca__rc_close(context);
		context = opened->stock;
		free(opened);
	}
	return STOCK(ibv_close_device, "1.1")(context);
}
