// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The device and its one RoCE v2 port, as the RDMA core sees them. */
#include <linux/netdevice.h>
#include <net/addrconf.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "module.h"

/* The core fills the GID table from this interface's addresses. */
#define INTERFACE "dummy0"
#define GID_TABLE_SIZE 32
#define HIP09 0x130
#define MAX_READS 128
/* Odd, so it visits every number; large, so that QP numbers use all bits. */
#define NUMBER_STRIDE 0x4f1bb

struct standin_device {
	struct ib_device ibdev;
};

DEFINE_MUTEX(device_mutex);
static struct standin_device *the_device;

int read_request(struct ib_udata *udata, void *request, size_t size)
{
	memset(request, 0, size);
	return ib_copy_from_udata(request, udata, min(size, udata->inlen));
}

int write_reply(struct ib_udata *udata, void *reply, size_t size)
{
	return ib_copy_to_udata(udata, reply, min(size, udata->outlen));
}

int device_publish(struct xarray *table, void *object, u32 *number)
{
	static u32 last;
	int ret = -EBUSY;

	mutex_lock(&device_mutex);
	for (u32 tries = 0; ret == -EBUSY && tries < MAX_QUEUES; tries++) {
		last = (last + NUMBER_STRIDE) % MAX_QUEUES;
		if (last >= FIRST_QP_NUM)
			ret = xa_insert(table, last, object, GFP_KERNEL);
	}
	if (!ret)
		*number = last;
	mutex_unlock(&device_mutex);
	return ret ? -ENOMEM : 0;
}

void device_withdraw(struct xarray *table, u32 number)
{
	mutex_lock(&device_mutex);
	xa_erase(table, number);
	mutex_unlock(&device_mutex);
}

bool device_has_gid(struct ib_device *ibdev, const union ib_gid *gid)
{
	const struct ib_gid_attr *entry = rdma_find_gid_by_port(
		ibdev, gid, IB_GID_TYPE_ROCE_UDP_ENCAP, 1, NULL);

	if (!IS_ERR(entry))
		rdma_put_gid_attr(entry);
	return !IS_ERR(entry);
}

static int query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.sys_image_guid = ibdev->node_guid,
		.vendor_id = 0x19e5,
		.vendor_part_id = 0xa228,
		.hw_ver = HIP09,
		.device_cap_flags = IB_DEVICE_RC_RNR_NAK_GEN,
		.kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
		.atomic_cap = IB_ATOMIC_HCA,
		.page_size_cap = PAGE_SIZE,
		.max_mr_size = U64_MAX,
		.max_mr = MAX_QUEUES,
		.max_pd = MAX_QUEUES,
		.max_ah = MAX_QUEUES,
		.max_qp = MAX_QUEUES,
		.max_qp_wr = STANDIN_MAX_WQES,
		.max_send_sge = STANDIN_MAX_SGES,
		.max_recv_sge = STANDIN_MAX_SGES,
		.max_sge_rd = STANDIN_MAX_SGES,
		.max_qp_rd_atom = MAX_READS,
		.max_qp_init_rd_atom = MAX_READS,
		.max_cq = MAX_QUEUES,
		.max_cqe = MAX_CQES,
		.max_srq = MAX_QUEUES,
		.max_srq_wr = STANDIN_MAX_WQES,
		.max_srq_sge = STANDIN_MAX_SGES,
		.max_pkeys = 1,
	};
	return 0;
}

static int query_port(struct ib_device *ibdev, u32 port,
		      struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = IB_MTU_1024;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->ip_gids = true;
	attr->max_msg_sz = MAX_MESSAGE_SIZE;
	attr->gid_tbl_len = GID_TABLE_SIZE;
	attr->pkey_tbl_len = 1;
	attr->max_vl_num = 1;
	return 0;
}

static int get_port_immutable(struct ib_device *ibdev, u32 port,
			      struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	immutable->gid_tbl_len = GID_TABLE_SIZE;
	immutable->pkey_tbl_len = 1;
	return 0;
}

static int query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return index ? -EINVAL : 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ibdev, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_HNS,
	.uverbs_abi_ver = 1,
	.uverbs_no_driver_id_binding = 1,
	.query_device = query_device,
	.query_port = query_port,
	.query_pkey = query_pkey,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
};

static int bind_to_interface(struct ib_device *ibdev)
{
	struct net_device *netdev = dev_get_by_name(&init_net, INTERFACE);
	int ret;

	if (!netdev)
		return -ENODEV;
	addrconf_addr_eui48((u8 *)&ibdev->node_guid, netdev->dev_addr);
	ret = ib_device_set_netdev(ibdev, netdev, 1);
	dev_put(netdev);
	return ret;
}

int device_plug(struct device *parent)
{
	static const struct ib_device_ops *const all_ops[] = {
		&device_ops, &context_ops, &memory_ops, &cq_ops,
		&srq_ops,    &qp_ops,	   &gsi_ops,
	};
	struct ib_device *ibdev;
	int ret;

	the_device = ib_alloc_device(standin_device, ibdev);
	if (!the_device)
		return -ENOMEM;
	ibdev = &the_device->ibdev;
	ibdev->dev.parent = parent;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = 1;
	if (controls.generation == SERIES_2021)
		ibdev->driver_def = standin_methods_2021;
	else if (controls.generation != LINUX_6_1)
		ibdev->driver_def = standin_methods_later;
	for (size_t i = 0; i < ARRAY_SIZE(all_ops); i++)
		ib_set_device_ops(ibdev, all_ops[i]);

	ret = bind_to_interface(ibdev) ?:
					 ib_register_device(ibdev, "hns_0", NULL);
	if (ret)
		ib_dealloc_device(ibdev);
	return ret;
}

void device_unplug(void)
{
	doorbells_disconnect();
	ib_unregister_device(&the_device->ibdev);
	transport_stop();
	ib_dealloc_device(&the_device->ibdev);
}
