/* SPDX-License-Identifier: BSD-2-Clause */
/* A wrapped QP and its plain peer, on a mock NIC that runs only when told to. */
#ifndef TESTS_VERBS_EXPOSING_H
#define TESTS_VERBS_EXPOSING_H

#include "device.h"

#define USER_DATA 77
#define DEFAULTS ((struct dca_pool_attr){ 0 })

extern struct ibv_qp *near, *far;
extern struct dca_verbs_cq *near_cq;
extern struct dca_verbs_qp *qp; /* NULL once a test has destroyed it */

/* A suite of one case. Each test begins with start(), and must leak nothing. */
Suite *exposing_suite(const char *name, TCase **tests);
/* The device acts as @provider. @attr may lack its struct_size. */
void start(const char *provider, struct dca_pool_attr attr);
/* The same in two steps, between which a test may change the device or backend. */
void act_as(const char *provider);
void open_unconnected(struct dca_pool_attr attr);
void destroy_wrapper(void);

struct dca_verbs_exposure expose_bytes(uint32_t length);
/* Runs the device and upkeep. The caller must see no completion. */
void settle(void);
/* Lets upkeep run until @is_done. */
void tend_until(bool (*is_done)(void));
struct dca_verbs_qp_stats health(void);
/* Posts an unsignaled send of @length inline bytes. */
int send_inline(uint32_t length);
/* The peer writes one byte of 1. Gives whether that succeeded. */
bool peer_writes(uint64_t addr, uint32_t rkey);

static inline bool none_exposed(void)
{
	return !health().exposed_bytes;
}

static inline uint8_t *bytes_of(struct dca_verbs_exposure exposure)
{
	return (uint8_t *)(uintptr_t)exposure.addr;
}

static inline bool key_works(uint32_t rkey)
{
	return !dca_nic_find_key(rkey, &(struct dca_nic_grant){ 0 });
}

#endif
