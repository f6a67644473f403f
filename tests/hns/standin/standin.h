/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The kernel's side of one DCA context, and the device's reading of send WQEs.
 * The same source runs in the model and in the kernel module. It takes no lock:
 * its host makes one call at a time.
 */
#ifndef STANDIN_H
#define STANDIN_H

#ifdef __KERNEL__
#include <linux/errno.h>
#include <linux/stddef.h>
#else
#include <errno.h>
#endif

#include "abi.h"

#define STANDIN_AGEING_MS 1000U
#define STANDIN_WQE_SIZE 64U
#define STANDIN_SGE_SIZE 16U
#define STANDIN_MAX_WQES 32768U
#define STANDIN_MAX_SGES 32U
#define STANDIN_MAX_INLINE 1024U
#define STANDIN_NO_OFFSET 0xffffffffU

enum standin_region {
	STANDIN_SQ,
	STANDIN_EXT_SGE,
	STANDIN_RQ,
};

enum standin_opcode {
	STANDIN_SEND,
	STANDIN_SEND_INVALIDATE,
	STANDIN_SEND_IMMEDIATE,
	STANDIN_WRITE,
	STANDIN_WRITE_IMMEDIATE,
	STANDIN_READ,
	STANDIN_COMPARE_SWAP,
	STANDIN_FETCH_ADD,
};

struct standin_sge {
	uint64_t address;
	uint32_t length;
	uint32_t key;
};

/* A send WQE, decoded. It has either SGEs or inline bytes. */
struct standin_wqe {
	enum standin_opcode opcode;
	bool signaled;
	bool solicited;
	bool is_inline;
	uint32_t immediate; /* Or the key to invalidate. */
	uint32_t sge_count;
	struct standin_sge remote; /* Its length is the whole message's. */
	uint64_t swap_or_add;
	uint64_t compare;
	struct standin_sge sges[STANDIN_MAX_SGES];
	uint8_t inline_bytes[STANDIN_MAX_INLINE];
};

struct standin_link {
	struct standin_link *prev;
	struct standin_link *next;
};

struct standin_page {
	const uint8_t *bytes; /* The device's own way to the page. */
	uint64_t frame; /* Adjacent frames are physically contiguous. */
	struct standin_mem *mem;
	struct standin_qp *user;
};

/* A slot in the row of mems. It is vacant while it has no pages. */
struct standin_mem {
	struct standin_mem *next;
	struct standin_page *pages;
	uint64_t key;
	uint32_t page_count;
	uint32_t free_count;
	bool retired;
};

struct standin_qp {
	struct standin_link ageing;
	struct standin_qp_request shape;
	struct standin_page **buffer; /* NULL while it has none. */
	const uint8_t *own_buffer; /* Instead, for a QP without DCA. */
	enum standin_state state;
	uint32_t page_count;
	uint32_t qp_num;
	uint32_t dcan;
	uint32_t detach_index;
	uint32_t posted; /* WQEs since RESET, as the doorbell told. */
	uint32_t executed;
	/* ATTACH's offsets, each until the device has first read that ring. */
	uint32_t resume_at[2];
	bool halted; /* By an error completion. Its state has not changed. */
	bool busy; /* Pretend that it never looks idle. */
};

struct standin {
	struct standin_mem *mems;
	struct standin_link waiting; /* Detached QPs, for the next pass. */
	struct standin_link checking; /* What this pass has yet to look at. */
	struct standin_qp *condemned; /* Found idle, and about to be freed. */
	uint64_t *status;
	uint64_t *locks;
	bool *dcan_taken;
	uint32_t status_qps;
	uint32_t lowest_free_dcan;
	struct standin_qp nobody; /* The user of pages that are lost. */
};

/* The host supplies these four. */
void *standin_host_alloc(size_t count, size_t size); /* Zeroed. */
void standin_host_free(void *memory);
void standin_host_restart_timer(struct standin *standin);
/* What a real kernel or device lets pass, but no correct user does. */
void standin_host_fault(struct standin *standin, const char *what);

/* qps.c. The status area is the host's, and starts zeroed. */
uint32_t standin_status_size(uint32_t qps, uint32_t page_size);
int standin_init(struct standin *standin, void *status, uint32_t status_size);
void standin_fini(struct standin *standin);
int standin_create_qp(struct standin_qp *qp, uint32_t qp_num,
		      const struct standin_qp_request *shape);
uint64_t standin_cap_flags(const struct standin_qp *qp);
int standin_modify_qp(struct standin *standin, struct standin_qp *qp,
		      enum standin_state state);
/* The kernel's own move to ERR, which leaks the QP's pages and dcan. */
void standin_fail_qp(struct standin *standin, struct standin_qp *qp);
void standin_destroy_qp(struct standin *standin, struct standin_qp *qp);
int standin_attach(struct standin *standin, struct standin_qp *qp,
		   const uint32_t offsets[3], uint32_t *flags, uint32_t *pages);
void standin_detach(struct standin *standin, struct standin_qp *qp,
		    uint32_t sq_index);
void standin_drop_buffer(struct standin *standin, struct standin_qp *qp);
/*
 * An ageing pass is begin, then check and free in turn until check finds
 * nothing. Other calls may come between the two, as in the real driver.
 */
void standin_age_begin(struct standin *standin);
bool standin_age_check(struct standin *standin);
void standin_age_free(struct standin *standin);

/* pages.c. On success reg takes over pages, from standin_host_alloc(). */
struct standin_mem *standin_reg(struct standin *standin, uint64_t key,
				struct standin_page *pages, uint32_t count);
void standin_dereg(struct standin *standin, struct standin_mem *mem);
uint32_t standin_shrink(struct standin *standin, uint64_t reserved_size,
			uint64_t *key);
int standin_query(const struct standin_qp *qp, uint32_t index, uint64_t *key,
		  uint32_t *offset, uint32_t *count);
uint64_t standin_free_pages(const struct standin *standin);
/* Leaves the QP with no buffer if the pool is short. */
int standin_take_pages(struct standin *standin, struct standin_qp *qp);
void standin_return_pages(struct standin_qp *qp);
void standin_lose_pages(struct standin *standin, struct standin_qp *qp);

/* rings.c. Derive raises @caps to what the kernel's reply would say. */
int standin_derive_shape(struct standin_caps *caps, bool exsge,
			 struct standin_qp_request *shape);
uint32_t standin_sq_depth(const struct standin_qp *qp);
/* NULL if the QP has no buffer. An entry never crosses a page. */
const uint8_t *standin_entry(const struct standin_qp *qp,
			     enum standin_region region, uint32_t offset);
struct standin_sge standin_read_sge(const uint8_t *entry);
void standin_doorbell(struct standin *standin, struct standin_qp *qp,
		      uint32_t head);
/* Decode the next WQE to execute. A bad one is a fault, and gives false. */
bool standin_read_wqe(struct standin *standin, struct standin_qp *qp,
		      struct standin_wqe *wqe);
/* Be done with that WQE, halting if the status is fatal. Returns its index. */
uint32_t standin_retire_wqe(struct standin_qp *qp,
			    enum standin_cqe_status status);

#define standin_container(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline void standin_link_init(struct standin_link *link)
{
	link->prev = link;
	link->next = link;
}

static inline bool standin_linked(const struct standin_link *link)
{
	return link->next != link;
}

static inline void standin_unlink(struct standin_link *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	standin_link_init(link);
}

static inline void standin_move_last(struct standin_link *list,
				     struct standin_link *link)
{
	standin_unlink(link);
	link->prev = list->prev;
	link->next = list;
	list->prev->next = link;
	list->prev = link;
}

#endif
