// SPDX-License-Identifier: BSD-2-Clause
/* UCX's rc_verbs endpoints on one interface, through UCT, with its defaults. */
#include <uct/api/uct.h>

#include "footprint.h"

#define HANDLER 0

static uct_worker_h worker;
static struct endpoint {
	uct_ep_h ep;
} * endpoints;
static uint64_t received;

static void must_ucx(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		errx(EXIT_FAILURE, "%s: %s", what, ucs_status_string(status));
}

static uct_md_h open_domain(void)
{
	uct_component_h *components;
	uct_md_config_t *config;
	unsigned int count;
	uct_md_h domain;

	must_ucx(uct_query_components(&components, &count), "components");
	for (unsigned int i = 0; i < count; i++) {
		uct_component_attr_t attr = {
			.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME
		};

		must_ucx(uct_component_query(components[i], &attr), "query");
		if (strcmp(attr.name, "ib") != 0)
			continue;
		must_ucx(uct_md_config_read(components[i], NULL, NULL, &config),
			 "configuration");
		must_ucx(uct_md_open(components[i], "rxe0", config, &domain),
			 "uct_md_open");
		uct_config_release(config);
		uct_release_component_list(components);
		return domain;
	}
	errx(EXIT_FAILURE, "UCX has no ib component");
}

static ucs_status_t count_bytes(void *context, void *bytes, size_t length,
				unsigned int flags)
{
	(void)context;
	(void)bytes;
	(void)flags;
	received += length;
	return UCS_OK;
}

static uct_iface_h open_interface(void)
{
	const uct_iface_params_t params = {
		.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
			      UCT_IFACE_PARAM_FIELD_DEVICE,
		.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
		.mode.device = { .tl_name = "rc_verbs", .dev_name = "rxe0:1" },
	};
	uct_md_h domain = open_domain();
	ucs_async_context_t *async;
	uct_iface_config_t *config;
	uct_iface_h iface;

	must_ucx(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
					  &async),
		 "async");
	must_ucx(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker),
		 "worker");
	must_ucx(uct_md_iface_config_read(domain, "rc_verbs", NULL, NULL,
					  &config),
		 "configuration");
	must_ucx(uct_iface_open(domain, worker, &params, config, &iface),
		 "uct_iface_open");
	uct_config_release(config);
	must_ucx(uct_iface_set_am_handler(iface, HANDLER, count_bytes, NULL, 0),
		 "handler");
	uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
	return iface;
}

void open_endpoints(uint32_t count)
{
	const uct_ep_params_t params = { .field_mask = UCT_EP_PARAM_FIELD_IFACE,
					 .iface = open_interface() };
	uct_device_addr_t *device;
	uct_iface_attr_t attr;
	uct_ep_addr_t *peer;

	must_ucx(uct_iface_query(params.iface, &attr), "uct_iface_query");
	device = must_get(calloc(1, attr.device_addr_len), "calloc");
	peer = must_get(calloc(1, attr.ep_addr_len), "calloc");
	endpoints = must_get(calloc(count, sizeof(*endpoints)), "calloc");
	must_ucx(uct_iface_get_device_address(params.iface, device), "address");
	for (uint32_t i = 0; i < count; i++)
		must_ucx(uct_ep_create(&params, &endpoints[i].ep), "endpoint");
	for (uint32_t i = 0; i < count; i++) {
		must_ucx(uct_ep_get_address(endpoints[i ^ 1].ep, peer), "peer");
		must_ucx(uct_ep_connect_to_ep(endpoints[i].ep, device, peer),
			 "connect");
	}
	free(peer);
	free(device);
}

struct message {
	const void *bytes;
	uint32_t length;
};

static size_t pack(void *buffer, void *context)
{
	const struct message *message = context;

	memcpy(buffer, message->bytes, message->length);
	return message->length;
}

uint32_t try_send(uint32_t endpoint, const void *bytes, uint32_t length)
{
	struct message message = { bytes, length };
	ssize_t sent = uct_ep_am_bcopy(endpoints[endpoint].ep, HANDLER, pack,
				       &message, 0);

	if (sent == UCS_ERR_NO_RESOURCE)
		return 0;
	must_ucx(sent < 0 ? (ucs_status_t)sent : UCS_OK, "send");
	return length;
}

uint64_t progress(void)
{
	received = 0;
	while (uct_worker_progress(worker))
		;
	return received;
}
