// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A context in each generation: its request and reply, mappings and ageing. */
#include "module.h"

#define CONFIG_EXSGE (1U << 0)
#define CONFIG_DCA (1U << 3)
#define COMP_STATUS_AREA (1U << 0)
#define CAP_DCA_2021 (1U << 15)

/* Where each mapping is, in pages. Only the first two are fixed by the ABI. */
#define DOORBELL_PAGE 0
#define STATUS_PAGE_2021 256
#define RESET_PAGE 3
#define STATUS_PAGE 5

/* The words of the reset page. */
#define RESETTING_5_10 0
#define HEALTHY_6_6 1

struct request_2021 {
	u32 comp;
	u32 dca_max_qps;
};

/* Linux 6.1 reads only the first field. */
struct request_later {
	u32 config;
	u32 comp;
	u32 dca_max_qps;
	u32 reserved;
};

struct reply {
	u32 qp_tab_size;
	u32 cqe_size;
	u32 srq_tab_size;
	u32 reserved;
	union {
		struct {
			u64 cap_flags;
			u32 dca_qps;
			u32 dca_mmap_size;
		} of_2021;
		struct {
			u32 config;
			u32 max_inline;
			/* Linux 6.1 ends here. */
			u8 port_facts[8];
			u32 dca_qps;
			u32 dca_mmap_size;
			u64 dca_key;
			u64 reset_key;
		} later;
	};
};

static LIST_HEAD(contexts);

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

void standin_host_fault(struct standin *standin, const char *what)
{
	const struct context *context =
		container_of(standin, struct context, standin);

	/* A reset wipes the status area under both of its users. */
	if (!context->closing && !controls.resetting)
		count_fault(what);
}

static void run_ageing_pass(struct work_struct *work)
{
	struct standin *standin =
		&container_of(work, struct context, ageing.work)->standin;

	mutex_lock(&device_mutex);
	standin_age_begin(standin);
	while (!controls.resetting && standin_age_check(standin)) {
		mutex_unlock(&device_mutex);
		cond_resched();
		mutex_lock(&device_mutex);
		if (standin->condemned && standin->condemned->buffer)
			controls.aged_buffers++;
		standin_age_free(standin);
	}
	mutex_unlock(&device_mutex);
}

static void show_reset(struct context *context)
{
	if (controls.generation == OPENEULER_5_10)
		WRITE_ONCE(context->reset_page[RESETTING_5_10], 1);
	if (controls.generation != OPENEULER_6_6)
		return;
	WRITE_ONCE(context->reset_page[HEALTHY_6_6], 0);
	if (context->status)
		memset(context->status, 0, context->status_size);
}

void contexts_begin_reset(void)
{
	struct context *context;

	mutex_lock(&device_mutex);
	controls.resetting = true;
	list_for_each_entry(context, &contexts, link) show_reset(context);
	mutex_unlock(&device_mutex);
}

/* Decide what the context is granted. */
static int negotiate(struct context *context, struct ib_udata *udata)
{
	struct request_later request;
	int ret = read_request(udata, &request, sizeof(request));

	if (controls.generation == SERIES_2021) {
		struct request_2021 early;

		memcpy(&early, &request, sizeof(early));
		request = (struct request_later){ CONFIG_DCA, early.comp,
						  early.dca_max_qps };
	}
	context->has_exsge = request.config & CONFIG_EXSGE;
	context->has_dca = request.config & CONFIG_DCA &&
			   controls.generation != LINUX_6_1 &&
			   controls.firmware_dca;
	if (context->has_dca && request.comp & COMP_STATUS_AREA)
		context->status_size = standin_status_size(
			min(request.dca_max_qps ?: MAX_QUEUES, MAX_QUEUES),
			PAGE_SIZE);
	return ret;
}

static int send_reply(const struct context *context, struct ib_udata *udata)
{
	struct reply reply;

	memset(&reply, 0, sizeof(reply));
	reply.qp_tab_size = MAX_QUEUES;
	reply.srq_tab_size = MAX_QUEUES;
	reply.cqe_size = controls.cqe_size;
	if (controls.generation == SERIES_2021) {
		reply.of_2021.cap_flags = context->has_dca ? CAP_DCA_2021 : 0;
		reply.of_2021.dca_qps = context->standin.status_qps;
		reply.of_2021.dca_mmap_size = context->status_size;
		return write_reply(udata, &reply,
				   offsetofend(struct reply, of_2021));
	}

	if (context->has_exsge) {
		reply.later.config = CONFIG_EXSGE;
		reply.later.max_inline = STANDIN_MAX_INLINE;
	}
	if (controls.generation == LINUX_6_1)
		return write_reply(udata, &reply,
				   offsetofend(struct reply, later.max_inline));
	reply.later.config |= context->has_dca ? CONFIG_DCA : 0;
	reply.later.dca_qps = context->standin.status_qps;
	reply.later.dca_mmap_size = context->status_size;
	reply.later.dca_key = context->status ? STATUS_PAGE * PAGE_SIZE : 0;
	reply.later.reset_key = RESET_PAGE * PAGE_SIZE;
	return write_reply(udata, &reply, sizeof(reply));
}

static void dealloc_ucontext(struct ib_ucontext *ibucontext)
{
	struct context *context = to_context(ibucontext);

	mutex_lock(&device_mutex);
	list_del(&context->link);
	mutex_unlock(&device_mutex);
	cancel_delayed_work_sync(&context->ageing);
	standin_fini(&context->standin);
	if (context->status)
		free_pages_exact(context->status, context->status_size);
	free_page((unsigned long)context->reset_page);
}

static int allocate_shared_pages(struct context *context)
{
	context->reset_page = (u32 *)get_zeroed_page(GFP_KERNEL);
	if (!context->reset_page)
		return -ENOMEM;
	context->reset_page[HEALTHY_6_6] = controls.generation == OPENEULER_6_6;
	if (context->status_size) {
		context->status = alloc_pages_exact(context->status_size,
						    GFP_KERNEL | __GFP_ZERO);
		if (!context->status)
			return -ENOMEM;
	}
	return standin_init(&context->standin, context->status,
			    context->status_size);
}

static int enlist(struct context *context)
{
	int ret = 0;

	mutex_lock(&device_mutex);
	if (controls.resetting)
		ret = -EAGAIN;
	else
		list_add(&context->link, &contexts);
	mutex_unlock(&device_mutex);
	return ret;
}

static int alloc_ucontext(struct ib_ucontext *ibucontext,
			  struct ib_udata *udata)
{
	struct context *context = to_context(ibucontext);
	int ret;

	INIT_LIST_HEAD(&context->link);
	INIT_LIST_HEAD(&context->record_pages);
	INIT_DELAYED_WORK(&context->ageing, run_ageing_pass);
	mutex_init(&context->records_mutex);
	ret = negotiate(context, udata);
	if (!ret)
		ret = allocate_shared_pages(context);
	if (!ret)
		ret = enlist(context);
	if (!ret)
		ret = send_reply(context, udata);
	if (ret)
		dealloc_ucontext(ibucontext);
	return ret;
}

/* Mapped this way, it turns into a dummy when the device goes. */
static int map_pages(struct context *context, struct vm_area_struct *vma,
		     void *pages, size_t size)
{
	return rdma_user_mmap_io(&context->ibucontext, vma,
				 PHYS_PFN(virt_to_phys(pages)), size,
				 vma->vm_page_prot, NULL);
}

static int map(struct ib_ucontext *ibucontext, struct vm_area_struct *vma)
{
	const enum generation generation = controls.generation;
	struct context *context = to_context(ibucontext);
	const bool writable = vma->vm_flags & VM_WRITE;

	if (vma->vm_pgoff == DOORBELL_PAGE)
		return doorbell_map(vma);
	if (vma->vm_pgoff == RESET_PAGE && generation >= OPENEULER_5_10)
		return writable ? -EPERM :
				  map_pages(context, vma, context->reset_page,
					    PAGE_SIZE);
	if (!context->status ||
	    vma->vm_pgoff != (generation == SERIES_2021 ? STATUS_PAGE_2021 :
							  STATUS_PAGE))
		return -EINVAL;
	if (!writable && generation == OPENEULER_6_6)
		return -EPERM;
	return map_pages(context, vma, context->status, context->status_size);
}

/* Having this op at all is what lets the device go while it is open. */
static void disassociate_ucontext(struct ib_ucontext *ibucontext)
{
}

const struct ib_device_ops context_ops = {
	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = dealloc_ucontext,
	.disassociate_ucontext = disassociate_ucontext,
	.mmap = map,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, context, ibucontext),
};
