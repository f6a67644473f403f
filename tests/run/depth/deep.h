/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ordinary verbs program with deep send queues. Every scenario holds on the
 * plain mock, and must hold under dca-run --depth. A send that finds no receive is
 * what makes the requests behind it wait.
 */
#ifndef RUN_DEPTH_DEEP_H
#define RUN_DEPTH_DEEP_H

#include "loop.h"

#define DEPTH 200U
#define INLINE_SIZE 32U

/* Its send CQ reports to its channel too. */
extern struct loop loop;

void deep_open(void);
/* Posts a send with @wr_id as its bytes, from a buffer that is then spoiled. */
int send_number(struct ibv_qp *qp, uint64_t wr_id, unsigned int flags);
/* Posts a receive, and requires that @number arrives in it. */
void receive_number(struct pair pair, uint64_t number);
void require_empty(struct ibv_cq *cq);
/* Connects @from to a new ordinary QP. */
struct pair pair_with(struct ibv_qp *from);
struct ibv_qp_init_attr_ex usual_qp(void);

void run_order(void);
void run_bad_requests(void);
void run_flush(void);
void run_reuse(void);
void run_resets(void);
void run_built_resets(void);
void run_close(void);
void run_crowd(void);
void run_posters(void);
void run_rest(void);

void run_wakes(void);
void run_channels(void);
/* For the mock alone, and last. */
void run_removal_from_sleeper(void);

void run_builders(void);
void run_binds(void);
void run_domains(void);
void run_unserved(void);
void run_child(void);
void run_purge(void);
void run_largest_cq(void);
/* It ends the process. */
void run_last_thread(void);

void run_usual(void);
void run_single_threaded_cq(void);
/* These need a provider that has thread domains and timestamps. */
void run_thread_domain(void);
void run_cq_in_domain(void);
void run_timestamps(void);

#endif
