// SPDX-License-Identifier: BSD-2-Clause
/*
 * Active messages on UCT's rc_verbs, with its defaults. A kind that has
 * inline data is sent short where it fits, registered memory with no copy, and
 * the rest packed. As UCP does, it takes a lock only when there are threads.
 */
#include <pthread.h>

#include <uct/api/uct.h>

#include "../../examples/verbs/must.h"
#include "device.h"
#include "workload.h"

#define HANDLER 0
#define MOST_ADDRESS 256

struct theirs {
	struct session session;
	uct_md_h md;
	ucs_async_context_t *async;
	uct_worker_h worker;
	uct_iface_h iface;
	uct_mem_h registration;
	uct_completion_t completion;
	uint32_t length; /* of the message that is being sent */
	uint32_t longest_short;
	pthread_spinlock_t lock;
	uct_ep_h endpoints[ENDPOINTS];
};

static void must_ucx(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		errx(EXIT_FAILURE, "%s: %s", what, ucs_status_string(status));
}

static void open_domain(uct_md_h *md)
{
	uct_component_attr_t attr = { .field_mask =
					      UCT_COMPONENT_ATTR_FIELD_NAME };
	uct_component_h *components, ib = NULL;
	uct_md_config_t *config;
	unsigned int count;

	must_ucx(uct_query_components(&components, &count), "components");
	for (unsigned int i = 0; i < count; i++) {
		must_ucx(uct_component_query(components[i], &attr),
			 "component");
		if (!strcmp(attr.name, "ib"))
			ib = components[i];
	}
	require(ib, "finding UCX's ib module");
	must_ucx(uct_md_config_read(ib, NULL, NULL, &config), "settings");
	must_ucx(uct_md_open(ib, DEVICE_NAME, config, md), "uct_md_open");
	uct_config_release(config);
	uct_release_component_list(components);
}

static ucs_status_t take_message(void *session, void *bytes, size_t length,
				 unsigned int flags)
{
	(void)flags;
	consume(session, bytes, (uint32_t)length);
	return UCS_OK;
}

static void open_interface(struct theirs *theirs)
{
	const uct_iface_params_t params = {
		.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
			      UCT_IFACE_PARAM_FIELD_DEVICE,
		.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
		.mode.device.tl_name = "rc_verbs",
		.mode.device.dev_name = DEVICE_NAME ":1",
	};
	uct_iface_config_t *config;
	uct_iface_attr_t attr;

	must_ucx(uct_md_iface_config_read(theirs->md, "rc_verbs", NULL, NULL,
					  &config),
		 "settings");
	must_ucx(uct_iface_open(theirs->md, theirs->worker, &params, config,
				&theirs->iface),
		 "uct_iface_open");
	uct_config_release(config);
	must_ucx(uct_iface_query(theirs->iface, &attr), "uct_iface_query");
	require(attr.device_addr_len <= MOST_ADDRESS &&
			attr.ep_addr_len <= MOST_ADDRESS &&
			attr.cap.am.max_short >=
				theirs->session.kind.inline_size / 2,
		"fitting UCX's limits");
	if (theirs->session.kind.inline_size)
		theirs->longest_short = (uint32_t)attr.cap.am.max_short;
	must_ucx(uct_iface_set_am_handler(theirs->iface, HANDLER, take_message,
					  &theirs->session, 0),
		 "handler");
	uct_iface_progress_enable(theirs->iface,
				  UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

static void open_endpoints(struct theirs *theirs)
{
	const uct_ep_params_t params = { .field_mask = UCT_EP_PARAM_FIELD_IFACE,
					 .iface = theirs->iface };
	uint64_t device[MOST_ADDRESS / 8], peer[MOST_ADDRESS / 8];

	must_ucx(uct_iface_get_device_address(theirs->iface, (void *)device),
		 "device address");
	for (uint32_t i = 0; i < ENDPOINTS; i++)
		must_ucx(uct_ep_create(&params, &theirs->endpoints[i]), "ep");
	for (uint32_t i = 0; i < ENDPOINTS; i++) {
		must_ucx(uct_ep_get_address(theirs->endpoints[i ^ 1],
					    (void *)peer),
			 "ep address");
		must_ucx(uct_ep_connect_to_ep(theirs->endpoints[i],
					      (void *)device, (void *)peer),
			 "connecting");
	}
}

static void never_called(uct_completion_t *completion)
{
	(void)completion;
	fail("counting UCX's completions");
}

static struct session *open_theirs(struct ibv_pd *pd, const struct kind *kind)
{
	struct theirs *theirs = session_open(sizeof(*theirs), pd, kind);
	const struct ibv_mr *text = theirs->session.text;

	open_domain(&theirs->md);
	must_ucx(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
					  &theirs->async),
		 "async context");
	must_ucx(uct_worker_create(theirs->async,
				   kind->has_poller ?
					   UCS_THREAD_MODE_SERIALIZED :
					   UCS_THREAD_MODE_SINGLE,
				   &theirs->worker),
		 "worker");
	open_interface(theirs);
	open_endpoints(theirs);
	must_ucx(uct_md_mem_reg(theirs->md, text->addr, text->length,
				UCT_MD_MEM_ACCESS_RMA, &theirs->registration),
		 "registering");
	/* Each send adds one and its completion takes one, so this stays. */
	theirs->completion = (uct_completion_t){ never_called, 1, UCS_OK };
	pthread_spin_init(&theirs->lock, PTHREAD_PROCESS_PRIVATE);
	return &theirs->session;
}

static size_t pack(void *to, void *argument)
{
	struct theirs *theirs = argument;
	const uint8_t *text = theirs->session.text->addr;

	if (theirs->session.kind.has_header) {
		memcpy(to, text, HEADER_SIZE);
		memcpy((uint8_t *)to + HEADER_SIZE, text + BUFFER_SIZE,
		       theirs->length - HEADER_SIZE);
	} else {
		memcpy(to, text, theirs->length);
	}
	return theirs->length;
}

static always_inline ssize_t try_send(struct theirs *theirs, uct_ep_h endpoint)
{
	uint64_t *text = theirs->session.text->addr;

	if (theirs->session.kind.source == REGISTERED) {
		const uct_iov_t iov = { .buffer = text,
					.length = theirs->length,
					.memh = theirs->registration,
					.count = 1 };
		const ucs_status_t status =
			uct_ep_am_zcopy(endpoint, HANDLER, NULL, 0, &iov, 1, 0,
					&theirs->completion);

		theirs->completion.count += status == UCS_INPROGRESS;
		return status;
	}
	if (theirs->length <= theirs->longest_short)
		return uct_ep_am_short(endpoint, HANDLER, *text, text + 1,
				       theirs->length - sizeof(*text));
	return uct_ep_am_bcopy(endpoint, HANDLER, pack, theirs, 0);
}

static always_inline void progress(struct session *session)
{
	struct theirs *theirs = (struct theirs *)session;

	if (session->kind.has_poller)
		pthread_spin_lock(&theirs->lock);
	uct_worker_progress(theirs->worker);
	if (session->kind.has_poller)
		pthread_spin_unlock(&theirs->lock);
}

static always_inline void send_burst(struct session *session, uint32_t endpoint)
{
	struct theirs *theirs = (struct theirs *)session;

	for (uint32_t i = 0; i < session->kind.burst; i++) {
		ssize_t result;

		theirs->length = next_length(session);
		stamp(session, session->text->addr, theirs->length);
		do {
			if (session->kind.has_poller)
				pthread_spin_lock(&theirs->lock);
			result = try_send(theirs, theirs->endpoints[endpoint]);
			if (session->kind.has_poller)
				pthread_spin_unlock(&theirs->lock);
			else if (result == UCS_ERR_NO_RESOURCE)
				progress(session);
		} while (result == UCS_ERR_NO_RESOURCE);
		require(result >= 0, "a send through UCX");
	}
}

static void exchange(struct session *session, uint32_t messages)
{
	exchange_with(session, messages, send_burst, progress);
}

static void close_theirs(struct session *session)
{
	struct theirs *theirs = (struct theirs *)session;

	while (uct_iface_flush(theirs->iface, 0, NULL) != UCS_OK)
		progress(session);
	for (uint32_t i = 0; i < ENDPOINTS; i++)
		uct_ep_destroy(theirs->endpoints[i]);
	uct_iface_close(theirs->iface);
	uct_worker_destroy(theirs->worker);
	ucs_async_context_destroy(theirs->async);
	must_ucx(uct_md_mem_dereg(theirs->md, theirs->registration), "dereg");
	uct_md_close(theirs->md);
	session_close(session);
}

const struct transport with_ucx = { "UCX rc_verbs", open_theirs, exchange,
				    progress, close_theirs };
