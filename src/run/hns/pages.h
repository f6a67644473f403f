/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory outside the pool that the kernel pins: CQs, SRQs and records. */
#ifndef DCA_RC_PAGES_H
#define DCA_RC_PAGES_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

size_t dca__rc_page_size(void);
/* Whole zeroed pages that a forked child does not get; or NULL. */
void *dca__rc_pages_new(size_t size);
/* A page whose first byte is true here and false in a forked child; or NULL. */
bool *dca__rc_fork_flag_new(void);
/* Takes NULL too. */
void dca__rc_pages_free(void *pages, size_t size);

/*
 * The kernel pins the whole page around a record, so a context's records share
 * pages. Those stay mapped until it closes, but only pages in use are pinned.
 * The mutex guards all, and is taken last.
 */
struct rc_records {
	pthread_mutex_t mutex;
	struct record_page *pages;
	uint32_t **spare; /* A stack, with room for every record. */
	size_t spare_count;
	size_t count;
};

void dca__rc_records_init(struct rc_records *records);
void dca__rc_records_fini(struct rc_records *records);
/* A record that reads 0; or NULL. */
uint32_t *dca__rc_record_new(struct rc_records *records);
/* Takes NULL too. */
void dca__rc_record_free(struct rc_records *records, uint32_t *record);

#endif
