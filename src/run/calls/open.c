// SPDX-License-Identifier: BSD-2-Clause
/* Choosing who serves each device that is opened. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "../base/direct.h"
#include "../base/settings.h"
#include "shim.h"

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

static void log_line(void *stock, enum dca_log_level level, const char *message)
{
	dca__report_log(((struct ibv_context *)stock)->device, level, message);
}

/* On success @context is the driver's, and the stock one answers its queries. */
static int open_hns(struct ibv_context **context,
		    const struct settings *settings)
{
	struct ibv_context *stock = *context;
	char node[PATH_MAX];
	struct rc_open_attr attr = {
		.settings = { .unit_size = settings->values[SETTING_UNIT],
			      .min_size = settings->values[SETTING_FLOOR],
			      .max_size = settings->values[SETTING_CAP],
			      .idle_ns = settings->values[SETTING_IDLE],
			      .wait_ns = settings->values[SETTING_WAIT] },
		.device = stock->device,
		.node = node,
		.log = log_line,
		.owner = stock,
	};
	int ret = -ibv_query_device(stock, &attr.limits);

	snprintf(node, sizeof(node), "/dev/infiniband/%s",
		 stock->device->dev_name);
	if (!ret)
		ret = dca__rc_open(&attr, context);
	if (ret)
		return ret;
	dca__add_queries(verbs_get_ctx(*context));
	dca__add_refusals(verbs_get_ctx(*context));
	return 0;
}

static int pass_through(const struct ibv_device *device, const char *why,
			const char *advice)
{
	char line[200];

	snprintf(line, sizeof(line), "passed through: %s%s", why, advice);
	dca__report_once(device, line);
	return 0;
}

static int serve(struct ibv_context **context, const struct settings *settings)
{
	const struct ibv_device *device = (*context)->device;
	const char *no_dca = "not an hns device";
	const char *advice = "; dca-run --depth N saves memory on any NIC";
	int ret = -EOPNOTSUPP;

	if (dca__stock_is_newer())
		return pass_through(device, "libibverbs is newer",
				    " than this library knows");
	if (is_hns(device) && dca__direct_is_used((*context)->ops.poll_cq)) {
		/* With a depth its QPs pass through too, and a summary says so. */
		no_dca = "the program calls hnsdv";
		advice = "";
	} else if (is_hns(device)) {
		no_dca = "the kernel grants no DCA";
		ret = open_hns(context, settings);
	}
	if (ret == -EPROTO)
		no_dca = "the kernel's DCA is of an unknown kind";
	if (ret == -EOPNOTSUPP || ret == -EPROTO) {
		if (!settings->values[SETTING_DEPTH])
			return pass_through(device, no_dca, advice);
		ret = dca__depth_open(*context, settings);
	}
	if (!ret && settings->values[SETTING_SUMMARY])
		ret = dca__owe_summary(*context);
	return ret;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = STOCK(ibv_open_device, "1.1")(device);
	struct settings settings;
	int ret = -EINVAL;

	if (!context)
		return NULL;
	if (dca__settings_read(SPEAKER, &settings))
		ret = serve(&context, &settings);
	if (!ret)
		return context;
	fprintf(stderr, SPEAKER ": %s: cannot open it with a DCA pool: %s\n",
		device->name, strerror(-ret));
	ibv_close_device(context);
	errno = -ret;
	return NULL;
}

int ibv_close_device(struct ibv_context *context)
{
	struct ibv_context *stock = stock_context(context);

	dca__settle_summary(context);
	if (is_ours(context))
		dca__rc_close(context);
	else
		dca__depth_close(context);
	return STOCK(ibv_close_device, "1.1")(stock);
}
