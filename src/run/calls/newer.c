// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls of rdma-core 59 to 65. The header that this is built with may lack
 * them, and so may the libibverbs that it runs with.
 */
#include <dlfcn.h>

#include "shim.h"

/* The first version of libibverbs' symbols that the version script lacks. */
#define UNKNOWN_VERSION "IBVERBS_1.19"

struct ibv_buf;
struct ibv_comp_cntr;
struct ibv_comp_cntr_caps;
struct ibv_comp_cntr_init_attr;
struct ibv_dmah;
struct ibv_dmah_init_attr;
struct ibv_mr_init_attr;
struct ibv_qp_attach_comp_cntr_attr;

static const char buffers[] = "buffers of the provider's own";
static const char counters[] = "completion counters";

/* The linker gives each version a symbol of its own, whose value is NULL. */
bool dca__stock_is_newer(void)
{
	dlerror();
	dlvsym(RTLD_NEXT, UNKNOWN_VERSION, UNKNOWN_VERSION);
	return !dlerror();
}

/* Gives false, with errno set, if @stock is not to be called. */
static bool can_pass_on(struct ibv_context *context, const void *stock,
			const char *what)
{
	if (is_ours(context))
		return !dca__refuse(context, what);
	return stock || !as_error(-EOPNOTSUPP);
}

struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
	__auto_type stock = STOCK(ibv_reg_mr_ex, "1.15");

	if (!can_pass_on(pd->context, stock, "ibv_reg_mr_ex; use ibv_reg_mr"))
		return NULL;
	return stock(pd, attr);
}

struct ibv_dmah *ibv_alloc_dmah(struct ibv_context *context,
				struct ibv_dmah_init_attr *attr)
{
	__auto_type stock = STOCK(ibv_alloc_dmah, "1.15");

	if (!can_pass_on(context, stock, "DMA handles"))
		return NULL;
	return stock(context, attr);
}

int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num,
			 uint64_t *speed)
{
	__auto_type stock = STOCK(ibv_query_port_speed, "1.16");

	if (!stock)
		return as_error(-EOPNOTSUPP);
	return stock(stock_context(context), port_num, speed);
}

void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf)
{
	__auto_type stock = STOCK(ibv_alloc_buf, "1.17");

	if (!can_pass_on(pd->context, stock, buffers))
		return NULL;
	return stock(pd, size, buf);
}

struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf,
			      void *addr, size_t length, int access)
{
	__auto_type stock = STOCK(ibv_reg_buf_mr, "1.17");

	if (!can_pass_on(pd->context, stock, buffers))
		return NULL;
	return stock(pd, buf, addr, length, access);
}

int _ibv_query_comp_cntr_caps(struct ibv_context *context,
			      struct ibv_comp_cntr_caps *caps, size_t size)
{
	__auto_type stock = STOCK(_ibv_query_comp_cntr_caps, "1.18");

	if (!can_pass_on(context, stock, counters))
		return EOPNOTSUPP;
	return stock(context, caps, size);
}

struct ibv_comp_cntr *ibv_create_comp_cntr(struct ibv_context *context,
					   struct ibv_comp_cntr_init_attr *attr)
{
	__auto_type stock = STOCK(ibv_create_comp_cntr, "1.18");

	if (!can_pass_on(context, stock, counters))
		return NULL;
	return stock(context, attr);
}

int ibv_qp_attach_comp_cntr(struct ibv_qp *qp, struct ibv_comp_cntr *counter,
			    struct ibv_qp_attach_comp_cntr_attr *attr)
{
	__auto_type stock = STOCK(ibv_qp_attach_comp_cntr, "1.18");

	if (!can_pass_on(qp->context, stock, counters))
		return EOPNOTSUPP;
	return stock(qp, counter, attr);
}
