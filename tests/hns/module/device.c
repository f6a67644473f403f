// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * For test guests only: an RDMA device that claims to be hns, so that DCA calls
 * go through the real uverbs dispatcher and pin real pages. Unloading the
 * module removes the device, under its users if need be.
 */
#include <linux/module.h>
#include <linux/uaccess.h>

#include "module.h"

#define MAX_STATUS_QPS (1U << 20)

static bool numbering_2021;
module_param(numbering_2021, bool, 0444);
MODULE_PARM_DESC(numbering_2021, "Number REG's attributes as in 2021");

static bool no_dca;
module_param(no_dca, bool, 0444);
MODULE_PARM_DESC(no_dca, "Offer no DCA method");

static uint faults;
module_param(faults, uint, 0444);
MODULE_PARM_DESC(faults, "Wrongs that the real driver would have let pass");

struct device_state {
	struct ib_device ibdev;
};

struct pd {
	struct ib_pd ibpd;
};

struct cq {
	struct ib_cq ibcq;
};

static struct device_state *the_device;
static atomic_t last_qp_num = ATOMIC_INIT(7);

void *standin_host_alloc(size_t count, size_t size)
{
	return kvcalloc(count, size, GFP_KERNEL);
}

void standin_host_free(void *memory)
{
	kvfree(memory);
}

void standin_host_restart_timer(struct standin *standin)
{
	struct context *context =
		container_of(standin, struct context, standin);

	mod_delayed_work(system_wq, &context->ageing,
			 msecs_to_jiffies(STANDIN_AGEING_MS));
}

int standin_host_read(void *to, u64 user_address, size_t size)
{
	return copy_from_user(to, u64_to_user_ptr(user_address), size) ?
		       -EFAULT :
		       0;
}

struct standin *context_lock(struct context *context)
{
	mutex_lock(&context->mutex);
	return &context->standin;
}

void context_unlock(struct context *context)
{
	if (context->standin.faults) {
		kernel_param_lock(THIS_MODULE);
		faults += context->standin.faults;
		kernel_param_unlock(THIS_MODULE);
		context->standin.faults = 0;
	}
	mutex_unlock(&context->mutex);
}

static void run_ageing_pass(struct work_struct *work)
{
	struct context *context =
		container_of(work, struct context, ageing.work);
	struct standin *standin = context_lock(context);

	standin_age_begin(standin);
	while (standin_age_check(standin)) {
		context_unlock(context);
		cond_resched();
		standin_age_free(context_lock(context));
	}
	context_unlock(context);
}

static int read_request(struct ib_udata *udata, void *request, size_t size)
{
	if (!udata || udata->inlen < size)
		return -EINVAL;
	return ib_copy_from_udata(request, udata, size);
}

static int write_reply(struct ib_udata *udata, void *reply, size_t size)
{
	return udata ? ib_copy_to_udata(udata, reply,
					min(size, udata->outlen)) :
		       0;
}

static void dealloc_ucontext(struct ib_ucontext *ibucontext)
{
	struct context *context = to_context(ibucontext);

	cancel_delayed_work_sync(&context->ageing);
	standin_fini(&context->standin);
	if (context->status)
		free_pages_exact(context->status, context->status_size);
}

static int alloc_ucontext(struct ib_ucontext *ibucontext,
			  struct ib_udata *udata)
{
	struct context *context = to_context(ibucontext);
	struct standin_context_request request;
	struct standin_context_reply reply;
	int ret;

	ret = read_request(udata, &request, sizeof(request));
	if (ret)
		return ret;
	mutex_init(&context->mutex);
	INIT_DELAYED_WORK(&context->ageing, run_ageing_pass);
	context->status_size = standin_status_size(
		min(request.status_qps, MAX_STATUS_QPS), PAGE_SIZE);
	if (context->status_size) {
		context->status = alloc_pages_exact(context->status_size,
						    GFP_KERNEL | __GFP_ZERO);
		if (!context->status)
			return -ENOMEM;
	}

	ret = standin_init(&context->standin, context->status,
			   context->status_size);
	reply.status_qps = context->standin.status_qps;
	reply.status_size = context->status_size;
	if (!ret)
		ret = write_reply(udata, &reply, sizeof(reply));
	if (ret)
		dealloc_ucontext(ibucontext);
	return ret;
}

static int map_status(struct ib_ucontext *ibucontext,
		      struct vm_area_struct *vma)
{
	struct context *context = to_context(ibucontext);

	if (!context->status)
		return -EINVAL;
	/* Mapped this way, it turns into a dummy when the device goes. */
	return rdma_user_mmap_io(ibucontext, vma,
				 PHYS_PFN(virt_to_phys(context->status)),
				 context->status_size, vma->vm_page_prot, NULL);
}

/* Having this op at all is what lets the device go while it is open. */
static void disassociate_ucontext(struct ib_ucontext *ibucontext)
{
}

static int create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *attr,
		     struct ib_udata *udata)
{
	struct standin_qp_request request;
	struct standin_qp_reply reply;
	struct qp *qp = to_qp(ibqp);
	int ret;

	ret = read_request(udata, &request, sizeof(request));
	if (ret)
		return ret;
	qp->context =
		rdma_udata_to_drv_context(udata, struct context, ibucontext);
	ibqp->qp_num = atomic_inc_return(&last_qp_num);
	ret = standin_create_qp(&qp->standin, ibqp->qp_num, &request);
	if (ret)
		return ret;
	reply.cap_flags = standin_cap_flags(&qp->standin);
	return write_reply(udata, &reply, sizeof(reply));
}

static int modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		     struct ib_udata *udata)
{
	struct standin_modify_reply reply = { 0 };
	struct qp *qp = to_qp(ibqp);
	int ret;

	if (mask != IB_QP_STATE)
		return -EOPNOTSUPP;
	ret = standin_modify_qp(context_lock(qp->context), &qp->standin,
				(enum standin_state)attr->qp_state);
	reply.dcan = qp->standin.dcan;
	context_unlock(qp->context);
	return ret ? ret : write_reply(udata, &reply, sizeof(reply));
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct qp *qp = to_qp(ibqp);

	standin_destroy_qp(context_lock(qp->context), &qp->standin);
	context_unlock(qp->context);
	return 0;
}

/* uverbs creates no QP without a PD and a CQ. Neither has work to do here. */
static int accept_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
		     struct ib_udata *udata)
{
	return 0;
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	return 0;
}

static int query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	return 0;
}

static int query_port(struct ib_device *ibdev, u32 port,
		      struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	return 0;
}

static int get_port_immutable(struct ib_device *ibdev, u32 port,
			      struct ib_port_immutable *immutable)
{
	return 0;
}

static const struct ib_device_ops ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_HNS,
	.uverbs_abi_ver = 1,
	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = dealloc_ucontext,
	.disassociate_ucontext = disassociate_ucontext,
	.mmap = map_status,
	.alloc_pd = accept_pd,
	.dealloc_pd = accept_pd,
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.destroy_qp = destroy_qp,
	.query_device = query_device,
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, context, ibucontext),
	INIT_RDMA_OBJ_SIZE(ib_pd, pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_cq, cq, ibcq),
	INIT_RDMA_OBJ_SIZE(ib_qp, qp, ibqp),
};

static int __init add_device(void)
{
	struct ib_device *ibdev;
	int ret;

	the_device = ib_alloc_device(device_state, ibdev);
	if (!the_device)
		return -ENOMEM;
	ibdev = &the_device->ibdev;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = 1;
	if (!no_dca)
		ibdev->driver_def = numbering_2021 ? standin_methods_2021 :
						     standin_methods_later;
	ib_set_device_ops(ibdev, &ops);
	ret = ib_register_device(ibdev, "hns_standin", NULL);
	if (ret)
		ib_dealloc_device(ibdev);
	return ret;
}

static void __exit remove_device(void)
{
	ib_unregister_device(&the_device->ibdev);
	ib_dealloc_device(&the_device->ibdev);
}

module_init(add_device);
module_exit(remove_device);
MODULE_DESCRIPTION("A stand-in for an hns device with DCA, for testing libdca");
MODULE_LICENSE("Dual BSD/GPL");
