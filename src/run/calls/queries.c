// SPDX-License-Identifier: BSD-2-Clause
/* Questions about a device, which the stock driver answers for both. */
#include <dlfcn.h>

#include "shim.h"

/* A program that asks first should not go on to use what would be refused. */
static void hide_what_is_lacking(struct ibv_device_attr *attr)
{
	attr->device_cap_flags &=
		~(unsigned int)(IBV_DEVICE_MEM_WINDOW |
				IBV_DEVICE_MEM_WINDOW_TYPE_2A |
				IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_XRC);
	attr->max_mw = 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	int error =
		STOCK(ibv_query_device, "1.1")(stock_context(context), attr);

	if (!error && is_ours(context))
		hide_what_is_lacking(attr);
	return error;
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	struct ibv_context *stock = stock_context(context);
	int error =
		verbs_get_ctx(stock)->query_device_ex(stock, input, attr, size);

	if (!error)
		hide_what_is_lacking(&attr->orig_attr);
	return error;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	return STOCK(ibv_query_port, "1.1")(stock_context(context), port_num,
					    port_attr);
}

static int query_port(struct ibv_context *context, uint8_t port_num,
		      struct ibv_port_attr *attr, size_t size)
{
	struct ibv_context *stock = stock_context(context);

	return verbs_get_ctx(stock)->query_port(stock, port_num, attr, size);
}

void dca__add_queries(struct verbs_context *verbs)
{
	verbs->query_device_ex = query_device_ex;
	verbs->query_port = query_port;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
		  union ibv_gid *gid)
{
	return STOCK(ibv_query_gid, "1.1")(stock_context(context), port_num,
					   index, gid);
}

/* Private to rdma-core, but its ibv_devinfo calls it. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num,
		       unsigned int index, int *type);

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num,
		       unsigned int index, int *type)
{
	__typeof__(ibv_query_gid_type) *stock = dlsym(RTLD_NEXT, __func__);

	return stock(stock_context(context), port_num, index, type);
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num,
		      uint32_t gid_index, struct ibv_gid_entry *entry,
		      uint32_t flags, size_t entry_size)
{
	return STOCK(_ibv_query_gid_ex, "1.11")(stock_context(context),
						port_num, gid_index, entry,
						flags, entry_size);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context,
			     struct ibv_gid_entry *entries, size_t max_entries,
			     uint32_t flags, size_t entry_size)
{
	return STOCK(_ibv_query_gid_table, "1.11")(stock_context(context),
						   entries, max_entries, flags,
						   entry_size);
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index,
		   __be16 *pkey)
{
	return STOCK(ibv_query_pkey, "1.1")(stock_context(context), port_num,
					    index, pkey);
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num,
		       __be16 pkey)
{
	return STOCK(ibv_get_pkey_index, "1.5")(stock_context(context),
						port_num, pkey);
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num,
			struct ibv_wc *wc, struct ibv_grh *grh,
			struct ibv_ah_attr *ah_attr)
{
	return STOCK(ibv_init_ah_from_wc, "1.1")(stock_context(context),
						 port_num, wc, grh, ah_attr);
}

int ibv_resolve_eth_l2_from_gid(struct ibv_context *context,
				struct ibv_ah_attr *attr,
				uint8_t eth_mac[ETHERNET_LL_SIZE],
				uint16_t *vid)
{
	return STOCK(ibv_resolve_eth_l2_from_gid, "1.1")(stock_context(context),
							 attr, eth_mac, vid);
}
