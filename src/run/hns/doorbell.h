/* SPDX-License-Identifier: BSD-2-Clause */
/* Telling the device of new entries, in an order that it can rely on. */
#ifndef DCA_RC_DOORBELL_H
#define DCA_RC_DOORBELL_H

#include <endian.h>

#include "base.h"

/* Of the register, within the page at offset 0 of the uverbs node. */
#define HNS_DOORBELL_OFFSET 0x230
#define HNS_HEAD_MASK 0xffffU
#define HNS_CQ_COUNT_MASK 0xffffffU

enum hns_doorbell {
	HNS_DOORBELL_SQ,
	HNS_DOORBELL_RQ,
	HNS_DOORBELL_SRQ,
	HNS_DOORBELL_CQ_CONSUMED,
	HNS_DOORBELL_CQ_ARM,
};

/*
 * On arm64 C11's fences order accesses only among processors, and the device is
 * outside that domain. The write barrier orders stores before later stores, the
 * read barrier loads before later loads, and the release barrier loads before
 * later stores.
 */
#if defined(__aarch64__)
#define dma_write_barrier() __asm__ volatile("dmb oshst" ::: "memory")
#define dma_read_barrier() __asm__ volatile("dmb oshld" ::: "memory")
#define dma_release_barrier() dma_read_barrier()
#elif defined(__x86_64__)
#define dma_write_barrier() __asm__ volatile("" ::: "memory")
#define dma_read_barrier() __asm__ volatile("lfence" ::: "memory")
#define dma_release_barrier() dma_write_barrier()
#else
#define dma_write_barrier() __sync_synchronize()
#define dma_read_barrier() __sync_synchronize()
#define dma_release_barrier() __sync_synchronize()
#endif

/* The bits of a doorbell that stay the same for a queue. */
static inline uint64_t hns_doorbell_of(enum hns_doorbell command,
				       uint32_t queue, uint32_t upper_half)
{
	return (uint64_t)upper_half << 32 | (uint32_t)command << 24 | queue;
}

static always_inline void hns_ring(uint64_t *doorbell, uint64_t fixed_bits,
				   uint32_t upper_half)
{
	__atomic_store_n((volatile uint64_t *)doorbell,
			 htole64(fixed_bits | (uint64_t)upper_half << 32),
			 __ATOMIC_RELAXED);
}

/* A record is a word of ordinary memory that the device or kernel reads. */
static always_inline void hns_set_record(uint32_t *record, uint32_t value)
{
	__atomic_store_n(record, htole32(value), __ATOMIC_RELAXED);
}

#endif
