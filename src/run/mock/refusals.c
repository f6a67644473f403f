// SPDX-License-Identifier: BSD-2-Clause
/*
 * The verbs that the device lacks. libibverbs' own would crash on its objects.
 * They ignore their arguments, so they need no prototype from a header that may
 * be older than they are. Inline verbs refuse by themselves.
 */
#include <errno.h>
#include <stddef.h>

#define REFUSE(name, type, result)                              \
	__attribute__((visibility("default"))) type name(void); \
	type name(void)                                         \
	{                                                       \
		errno = EOPNOTSUPP;                             \
		return result;                                  \
	}
#define NO_CALL(name) REFUSE(name, int, EOPNOTSUPP)
#define NO_OBJECT(name) REFUSE(name, void *, NULL)

NO_CALL(ibv_attach_mcast)
NO_CALL(ibv_detach_mcast)
NO_CALL(ibv_resolve_eth_l2_from_gid)
NO_CALL(ibv_query_ece)
NO_CALL(ibv_set_ece)
NO_CALL(ibv_query_port_speed)
NO_CALL(_ibv_query_comp_cntr_caps)
NO_CALL(ibv_qp_attach_comp_cntr)
NO_OBJECT(ibv_import_device)
NO_OBJECT(ibv_import_pd)
NO_OBJECT(ibv_import_mr)
NO_OBJECT(ibv_import_dm)
NO_OBJECT(ibv_reg_dmabuf_mr)
NO_OBJECT(ibv_reg_mr_ex)
NO_OBJECT(ibv_alloc_dmah)
NO_OBJECT(ibv_alloc_buf)
NO_OBJECT(ibv_reg_buf_mr)
NO_OBJECT(ibv_create_comp_cntr)
/* These two return nothing. */
NO_CALL(ibv_unimport_pd)
NO_CALL(ibv_unimport_mr)
/* It has no index in the kernel. */
REFUSE(ibv_get_device_index, int, -1)
