// SPDX-License-Identifier: BSD-2-Clause
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "object.h"
#include "progress.h"
#include "settings.h"

#define BITS(first, last) (2 * (last) - (first))
#define KNOWN_FLAGS                                     \
	(BITS(DCA_NIC_MANUAL, DCA_NIC_REUSES_QP_NUMS) | \
	 BITS(DCA_NIC_ROUNDS_UP, DCA_NIC_HIDES_PSN) |   \
	 BITS(DCA_NIC_NO_RESIZE_CQ, DCA_NIC_SRD) |      \
	 BITS(DCA_NIC_REFUSES_IN_ERR, DCA_NIC_LOSES_ARRIVING))
#define LARGEST_STRUCT 4096U
#define MOST_WRS (1U << 24)

static bool has_valid_size(const void *sized)
{
	const uint64_t *size = sized;

	return size && *size >= sizeof(*size) && *size <= LARGEST_STRUCT;
}

int dca__nic_struct_write(void *to, const void *from, size_t size)
{
	uint64_t *struct_size = to;
	size_t given;

	if (!has_valid_size(to))
		return -EINVAL;
	given = (size_t)*struct_size;
	memset(to, 0, given);
	memcpy(to, from, (size_t)min_u64(given, size));
	*struct_size = given;
	return 0;
}

static int read_attr(const struct dca_nic_attr *given,
		     struct dca_nic_attr *attr)
{
	*attr = (struct dca_nic_attr){ 0 };
	if (!given)
		return 0;
	if (!has_valid_size(given))
		return -EINVAL;
	for (size_t i = sizeof(*attr); i < given->struct_size; i++) {
		if (((const uint8_t *)given)[i])
			return -EINVAL;
	}
	memcpy(attr, given, (size_t)min_u64(given->struct_size, sizeof(*attr)));
	if (attr->flags & ~KNOWN_FLAGS || attr->reserved ||
	    attr->error_style > DCA_NIC_MINUS_ONE ||
	    (attr->max_mr | attr->max_mw | attr->max_cqe) > INT32_MAX ||
	    attr->max_wr > MOST_WRS || attr->min_send_wr > MOST_WRS ||
	    attr->min_inline_data > NIC_MAX_INLINE)
		return -EINVAL;
	return 0;
}

static void apply(const struct dca_nic_attr *attr)
{
	uint64_t changed = dca__nic.attr.flags ^ attr->flags;
	bool is_iwarp = attr->flags & DCA_NIC_IWARP;

	dca__nic.attr = *attr;
	dca__nic.has_settings = true;
	/* Programs read these with no lock. */
	if (changed & DCA_NIC_IWARP) {
		dca__nic.device.node_type = is_iwarp ? IBV_NODE_RNIC :
						       IBV_NODE_CA;
		dca__nic.device.transport_type =
			is_iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
	}
	if (changed & DCA_NIC_PORT_DOWN)
		dca__nic_raise_everywhere(nic_has(DCA_NIC_PORT_DOWN) ?
						  IBV_EVENT_PORT_ERR :
						  IBV_EVENT_PORT_ACTIVE);
	dca__nic_kick();
}

static bool parse_provider(const char *text, struct dca_nic_attr *attr)
{
	const struct dca_nic_attr *provider = dca__nic_find_provider(text);

	if (provider)
		*attr = *provider;
	return provider;
}

static bool parse_limit(const char *text, struct dca_nic_attr *attr)
{
	static const char units[] = "KMG";
	unsigned int shift = 0;
	const char *unit;
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, 10);
	unit = *end ? strchr(units, *end) : NULL;
	if (unit) {
		shift = 10 * (unsigned int)(unit - units + 1);
		end++;
	}
	attr->max_registered_bytes = value << shift;
	return isdigit((unsigned char)*text) && !errno && !*end &&
	       value <= UINT64_MAX >> shift;
}

static bool parse_progress(const char *text, struct dca_nic_attr *attr)
{
	if (!strcmp(text, "polls"))
		attr->flags |= DCA_NIC_NO_THREAD;
	else if (!strcmp(text, "eager"))
		attr->flags |= DCA_NIC_EAGER;
	else
		return !strcmp(text, "thread");
	return true;
}

static const struct variable {
	const char *name, *expected;
	bool (*parse)(const char *text, struct dca_nic_attr *attr);
} variables[] = {
	/* First, as it replaces all settings. */
	{ "DCA_MOCK_PROVIDER", "a provider that the mock NIC knows",
	  parse_provider },
	{ "DCA_MOCK_MEMLOCK", "a size, such as 8M", parse_limit },
	{ "DCA_MOCK_PROGRESS", "thread, polls or eager", parse_progress },
};

static int read_environment(struct dca_nic_attr *attr)
{
	*attr = (struct dca_nic_attr){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const struct variable *variable = &variables[i];
		const char *text = getenv(variable->name);
		int state;

		if (!text || !*text || variable->parse(text, attr))
			continue;
		state = defer_cancel();
		fprintf(stderr, "%s: %s=%s is not %s\n", dca__nic.device.name,
			variable->name, text, variable->expected);
		allow_cancel(state);
		return -EINVAL;
	}
	return 0;
}

int dca__nic_need_settings(void)
{
	struct dca_nic_attr attr;

	if (dca__nic.has_settings)
		return 0;
	if (read_environment(&attr))
		return -EINVAL;
	apply(&attr);
	return 0;
}

int dca_nic_settings(const char *name, struct dca_nic_attr *attr)
{
	const struct dca_nic_attr *from = &dca__nic.attr;
	int ret;

	if (name)
		from = dca__nic_find_provider(name);
	if (!from)
		return -ENOENT;
	nic_lock();
	ret = name ? 0 : dca__nic_need_settings();
	if (!ret)
		ret = dca__nic_struct_write(attr, from, sizeof(*from));
	return nic_unlock(ret);
}

int dca_nic_configure(const struct dca_nic_attr *attr)
{
	struct dca_nic_attr checked;

	if (read_attr(attr, &checked))
		return -EINVAL;
	nic_lock();
	apply(&checked);
	return nic_unlock(0);
}

int dca_nic_reset(void)
{
	struct dca_nic_attr attr;

	nic_lock();
	if (!list_empty(&dca__nic.contexts))
		return nic_unlock(-EBUSY);
	if (read_environment(&attr))
		return nic_unlock(-EINVAL);
	apply(&attr);
	dca__nic.is_removed = false;
	memset(dca__nic.plans, 0, sizeof(dca__nic.plans));
	dca__nic.stats = (struct dca_nic_stats){ 0 };
	return nic_unlock(0);
}
