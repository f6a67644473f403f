// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The doorbell register. All queues share its one word, so polling memory would
 * lose rings. Instead its page is never present: each store faults, and the
 * handler decodes the x86-64 instruction, acts on it and steps over it.
 */
#include <linux/bitfield.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#include "module.h"

#define DOORBELL_OFFSET 0x230

#define QUEUE_NUMBER GENMASK_ULL(23, 0)
#define COMMAND GENMASK_ULL(27, 24)
#define HEAD GENMASK_ULL(47, 32)
#define SERVICE_LEVEL GENMASK_ULL(50, 48)
#define CQ_COUNT GENMASK_ULL(55, 32)
#define SOLICITED_ONLY BIT_ULL(56)
#define ARM_SEQUENCE GENMASK_ULL(58, 57)

enum command {
	RING_SQ,
	RING_RQ,
	RING_SRQ,
	CQ_CONSUMED,
	CQ_ARM,
};

/* A mapping is live while it holds this number. */
static unsigned long connection;

static bool ring_qp(struct qp *qp, enum command command, u64 value)
{
	if (!qp)
		return false;
	if (command == RING_RQ) {
		qp->rq_head = FIELD_GET(HEAD, value);
		return true;
	}
	/* In ERR only a modify moves the queue on, by way of the record. */
	if (qp->standin.state == STANDIN_ERR)
		return true;
	if (FIELD_GET(SERVICE_LEVEL, value) != qp->service_level)
		count_fault("a doorbell has the wrong service level");
	standin_doorbell(&qp->context->standin, &qp->standin,
			 FIELD_GET(HEAD, value));
	transport_run(qp);
	return true;
}

static bool ring_srq(struct srq *srq, u64 value)
{
	if (srq)
		srq->head = FIELD_GET(HEAD, value);
	return srq;
}

static bool ring_cq(struct cq *cq, enum command command, u64 value)
{
	if (!cq)
		return false;
	if (command == CQ_CONSUMED)
		cq->consumed = FIELD_GET(CQ_COUNT, value);
	else
		cq_arm(cq, FIELD_GET(CQ_COUNT, value), value & SOLICITED_ONLY,
		       FIELD_GET(ARM_SEQUENCE, value));
	return true;
}

/* False if it names no queue. */
static bool ring(u64 value)
{
	const enum command command = FIELD_GET(COMMAND, value);
	const u32 number = FIELD_GET(QUEUE_NUMBER, value);

	switch (command) {
	case RING_SQ:
	case RING_RQ:
		return ring_qp(xa_load(&qps, number), command, value);
	case RING_SRQ:
		return ring_srq(xa_load(&srqs, number), value);
	case CQ_CONSUMED:
	case CQ_ARM:
		return ring_cq(xa_load(&cqs, number), command, value);
	}
	return false;
}

static u64 register_value(const struct pt_regs *regs, unsigned int number)
{
	const unsigned long by_number[] = {
		regs->ax,  regs->cx,  regs->dx,	 regs->bx,
		regs->sp,  regs->bp,  regs->si,	 regs->di,
		regs->r8,  regs->r9,  regs->r10, regs->r11,
		regs->r12, regs->r13, regs->r14, regs->r15,
	};

	return by_number[number];
}

/*
 * Decode "mov r64 to memory": REX.W, 0x89, ModRM, then perhaps SIB and a
 * displacement. Returns its length, or 0 for any other instruction.
 */
static unsigned int decode_store(const struct pt_regs *regs, u64 *value)
{
	const u8 __user *at = (const u8 __user *)regs->ip;
	unsigned int length = 3, mode, base;
	u8 code[3], sib;

	/* It has just been fetched, so reading it needs no mmap lock. */
	if (copy_from_user_nofault(code, at, sizeof(code)) ||
	    (code[0] & 0xf8) != 0x48 || code[1] != 0x89)
		return 0;
	mode = code[2] >> 6;
	base = code[2] & 7;
	if (base == 4) {
		if (copy_from_user_nofault(&sib, at + length++, 1))
			return 0;
		base = sib & 7;
	}
	if (mode == 1)
		length += 1;
	else if (mode == 2 || base == 5)
		length += 4;
	*value = register_value(regs, (code[0] & 4) << 1 | (code[2] >> 3 & 7));
	return length;
}

static vm_fault_t handle_store(struct vm_fault *fault)
{
	struct pt_regs *regs = task_pt_regs(current);
	unsigned int length;
	u64 value;

	if (!(fault->flags & FAULT_FLAG_USER))
		return VM_FAULT_SIGBUS;
	length = decode_store(regs, &value);
	if (offset_in_page(fault->real_address) != DOORBELL_OFFSET)
		length = 0;

	mutex_lock(&device_mutex);
	if (!length)
		count_fault("an access to the doorbell's page is no doorbell");
	else if ((unsigned long)fault->vma->vm_private_data == connection &&
		 !controls.resetting && !ring(value))
		count_fault("a doorbell names no queue");
	mutex_unlock(&device_mutex);
	regs->ip += length;
	return length ? VM_FAULT_NOPAGE : VM_FAULT_SIGBUS;
}

/* A mapping outlives the device, and needs this code for as long as it does. */
static void hold_module(struct vm_area_struct *vma)
{
	__module_get(THIS_MODULE);
}

static void release_module(struct vm_area_struct *vma)
{
	module_put(THIS_MODULE);
}

static const struct vm_operations_struct doorbell_ops = {
	.open = hold_module,
	.close = release_module,
	.fault = handle_store,
};

int doorbell_map(struct vm_area_struct *vma)
{
	if (vma_pages(vma) != 1 || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	if (!try_module_get(THIS_MODULE))
		return -EIO;
	vm_flags_set(vma, VM_IO | VM_PFNMAP | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_private_data = (void *)READ_ONCE(connection);
	vma->vm_ops = &doorbell_ops;
	return 0;
}

void doorbells_disconnect(void)
{
	mutex_lock(&device_mutex);
	connection++;
	mutex_unlock(&device_mutex);
}
