/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A kernel for the driver to be linked with. The model has its QPs and the DCA
 * methods. The tests play the device: they read WQEs and write CQEs.
 */
#ifndef DRIVER_UNIT_KERNEL_H
#define DRIVER_UNIT_KERNEL_H

#include "model.h"
#include "require.h"
#include "run/hns/driver.h"
#include "run/hns/kernel.h"

#define MAX_OBJECTS 16

/* A CQ or an SRQ, by its handle. Its number is QUEUE_NUMBERS more. */
struct kernel_queue {
	uint8_t *entries;
	uint8_t *record;
	uint8_t *index_queue;
	uint32_t depth;
	uint32_t produced;
};

#define QUEUE_NUMBERS 0x123400U

struct kernel {
	/* A test may set these before it opens the context. */
	uint32_t cqe_size;
	bool grants_no_records; /* But the send queue's. */
	bool lacks_exsge;
	/* Sees each command that succeeded, and may change its reply. */
	void (*tamper)(const struct rc_command *command);
	/* Unless 0, counts down, and the command or mapping at 0 fails. */
	unsigned int calls_until_failure;

	struct hns_model *model;
	uint8_t doorbell_page[4096] __attribute__((aligned(8)));
	uint32_t reset_page[2];
	bool is_gone;
	struct kernel_queue queues[MAX_OBJECTS];
	const uint8_t *sq_record, *rq_record; /* Of the newest QP. */
	unsigned int flushes; /* Modifies to ERR. */
	int resources; /* Files, mappings and objects that are out. */
};

extern struct kernel kernel;

/* Counts one call off calls_until_failure, and says whether it is to fail. */
bool fails_now(void);

/* Words of the hns payloads, by their byte, whatever the driver's structs say. */
uint32_t native_word(struct rc_bytes bytes, size_t at);
void set_native_word(struct rc_bytes bytes, size_t at, uint32_t value);

#endif
