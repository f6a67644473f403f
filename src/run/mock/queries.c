// SPDX-License-Identifier: BSD-2-Clause
/* What the device says of itself and of its port. */
#include <endian.h>
#include <string.h>
#include <unistd.h>

#include "address.h"
#include "verbs.h"

#define DEFAULT_PKEY 0xffff
#define WIDTH_4X 2
#define SPEED_EDR 32
#define PHYS_DISABLED 3
#define PHYS_LINK_UP 5
/* Of enum ibv_gid_type_sysfs, which is private to rdma-core. */
#define SYSFS_ROCE_V2 1

VERB __be64 ibv_get_device_guid(struct ibv_device *device)
{
	(void)device;
	return htobe64(UINT64_C(0x020000fffe000dca));
}

static unsigned int capabilities(void)
{
	unsigned int flags = IBV_DEVICE_CURR_QP_STATE_MOD |
			     IBV_DEVICE_PORT_ACTIVE_EVENT |
			     IBV_DEVICE_SYS_IMAGE_GUID;

	if (!nic_has(DCA_NIC_IWARP))
		flags |= IBV_DEVICE_RC_RNR_NAK_GEN;
	if (!nic_has(DCA_NIC_NO_SRQ))
		flags |= IBV_DEVICE_SRQ_RESIZE;
	if (!nic_has(DCA_NIC_NO_WINDOWS))
		flags |= IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS;
	if (!nic_has(DCA_NIC_NO_WINDOWS | DCA_NIC_HIDES_TYPE_2))
		flags |= IBV_DEVICE_MEM_WINDOW_TYPE_2B;
	return flags;
}

static struct ibv_device_attr describe_device(void)
{
	int srqs = !nic_has(DCA_NIC_NO_SRQ);

	return (struct ibv_device_attr){
		.fw_ver = DCA_VERSION_STRING,
		.node_guid = ibv_get_device_guid(NULL),
		.sys_image_guid = ibv_get_device_guid(NULL),
		.max_mr_size = SIZE_MAX,
		.page_size_cap = ~((uint64_t)sysconf(_SC_PAGESIZE) - 1),
		.vendor_id = dca__nic.attr.vendor_id,
		.max_qp = NIC_MAX_QPS,
		.max_qp_wr = (int)nic_max_wr(),
		.device_cap_flags = capabilities(),
		.max_sge = NIC_MAX_SGE,
		.max_sge_rd = NIC_MAX_SGE,
		.max_cq = 2 * NIC_MAX_QPS,
		.max_cqe = (int)nic_max_cqe(),
		.max_mr = (int)nic_max_mr(),
		.max_pd = NIC_MAX_QPS,
		.max_qp_rd_atom = NIC_MAX_RD_ATOMIC,
		.max_res_rd_atom = NIC_MAX_RD_ATOMIC * NIC_MAX_QPS,
		.max_qp_init_rd_atom = NIC_MAX_RD_ATOMIC,
		.atomic_cap = nic_has(DCA_NIC_IWARP | DCA_NIC_SRD) ?
				      IBV_ATOMIC_NONE :
				      IBV_ATOMIC_HCA,
		.max_mw = nic_has(DCA_NIC_NO_WINDOWS) ? 0 : (int)nic_max_mw(),
		.max_ah = nic_has(DCA_NIC_IWARP) ? 0 : NIC_MAX_QPS,
		.max_srq = srqs * (int)NIC_MAX_QPS,
		.max_srq_wr = srqs * (int)nic_max_wr(),
		.max_srq_sge = srqs * (int)NIC_MAX_SGE,
		.max_pkeys = 1,
		.phys_port_cnt = 1,
	};
}

VERB int ibv_query_device(struct ibv_context *context,
			  struct ibv_device_attr *device_attr)
{
	int ret = nic_enter(DCA_NIC_QUERY_DEVICE, context);

	if (!ret)
		*device_attr = describe_device();
	return dca__nic_leave(ret);
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	int ret = nic_enter(DCA_NIC_QUERY_DEVICE, context);
	struct ibv_device_attr_ex all = { .orig_attr = describe_device(),
					  .phys_port_cnt_ex = 1 };

	(void)input;
	if (ret)
		return dca__nic_leave(ret);
	all.device_cap_flags_ex = all.orig_attr.device_cap_flags;
	memset(attr, 0, size);
	memcpy(attr, &all, (size_t)min_u64(size, sizeof(all)));
	return dca__nic_leave(0);
}

/* Takes the lock, whatever the result. */
static int enter_port(struct ibv_context *context, uint32_t port_num,
		      uint32_t index, uint32_t entries)
{
	int ret = nic_enter(DCA_NIC_QUERY_PORT, context);

	return !ret && (port_num != NIC_PORT || index >= entries) ? -EINVAL :
								    ret;
}

static int query_port(struct ibv_context *context, uint8_t port_num,
		      struct ibv_port_attr *attr, size_t size)
{
	int ret = enter_port(context, port_num, 0, 1);
	bool is_down = nic_has(DCA_NIC_PORT_DOWN);
	const struct ibv_port_attr port = {
		.state = is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = NIC_GIDS,
		.max_msg_sz = NIC_MAX_MESSAGE,
		.pkey_tbl_len = 1,
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.phys_state = is_down ? PHYS_DISABLED : PHYS_LINK_UP,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
		.flags = IBV_QPF_GRH_REQUIRED,
	};

	if (ret)
		return dca__nic_leave(ret);
	memset(attr, 0, size);
	memcpy(attr, &port, (size_t)min_u64(size, sizeof(port)));
	return dca__nic_leave(0);
}

/* For programs that were built when the struct ended before port_cap_flags2. */
VERB int ibv_query_port(struct ibv_context *context, uint8_t port_num,
			struct _compat_ibv_port_attr *port_attr)
{
	return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
			  offsetof(struct ibv_port_attr, port_cap_flags2));
}

VERB int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
		       union ibv_gid *gid)
{
	int ret = enter_port(context, port_num, (uint32_t)index, NIC_GIDS);

	if (!ret)
		*gid = dca__nic_gids[index];
	return dca__nic_leave_minus_one(ret);
}

/* Private to rdma-core, whose ibv_devinfo calls it. */
VERB int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num,
			    unsigned int index, int *type)
{
	int ret = enter_port(context, port_num, index, NIC_GIDS);

	if (!ret)
		*type = SYSFS_ROCE_V2;
	return dca__nic_leave_minus_one(ret);
}

VERB int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num,
			   uint32_t gid_index, struct ibv_gid_entry *entry,
			   uint32_t flags, size_t entry_size)
{
	int ret = enter_port(context, port_num, gid_index, NIC_GIDS);

	if (ret || flags || entry_size < sizeof(*entry))
		return dca__nic_leave(ret ? ret : -EINVAL);
	*entry = (struct ibv_gid_entry){ .gid = dca__nic_gids[gid_index],
					 .gid_index = gid_index,
					 .port_num = NIC_PORT,
					 .gid_type = IBV_GID_TYPE_ROCE_V2 };
	return dca__nic_leave(0);
}

VERB ssize_t _ibv_query_gid_table(struct ibv_context *context,
				  struct ibv_gid_entry *entries,
				  size_t max_entries, uint32_t flags,
				  size_t entry_size)
{
	if (max_entries < NIC_GIDS)
		return -EINVAL;
	for (uint32_t i = 0; i < NIC_GIDS; i++) {
		void *entry = (char *)entries + i * entry_size;
		int ret = _ibv_query_gid_ex(context, NIC_PORT, i, entry, flags,
					    entry_size);

		if (ret)
			return errno ? -errno : ret;
	}
	return NIC_GIDS;
}

VERB int ibv_query_pkey(struct ibv_context *context, uint8_t port_num,
			int index, __be16 *pkey)
{
	int ret = enter_port(context, port_num, (uint32_t)index, 1);

	if (!ret)
		*pkey = DEFAULT_PKEY;
	return dca__nic_leave_minus_one(ret);
}

VERB int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num,
			    __be16 pkey)
{
	return dca__nic_leave_minus_one(
		enter_port(context, port_num, pkey != DEFAULT_PKEY, 1));
}

/* The bytes of one message are copied in no promised order. */
VERB int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op,
				    uint32_t flags)
{
	(void)qp, (void)op, (void)flags;
	return 0;
}

void dca__nic_add_queries(struct verbs_context *verbs)
{
	verbs->query_port = query_port;
	verbs->query_device_ex = query_device_ex;
}
