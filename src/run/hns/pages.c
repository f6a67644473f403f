// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pages.h"

struct record_page {
	struct record_page *next;
	uint32_t *words;
};

size_t dca__rc_page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static void *map_pages(size_t size, int advice)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return NULL;
	if (madvise(pages, size, advice)) {
		munmap(pages, size);
		return NULL;
	}
	return pages;
}

void *dca__rc_pages_new(size_t size)
{
	return map_pages(size, MADV_DONTFORK);
}

bool *dca__rc_fork_flag_new(void)
{
	bool *flag = map_pages(dca__rc_page_size(), MADV_WIPEONFORK);

	if (flag)
		*flag = true;
	return flag;
}

void dca__rc_pages_free(void *pages, size_t size)
{
	if (pages)
		munmap(pages, size);
}

void dca__rc_records_init(struct rc_records *records)
{
	*records = (struct rc_records){ .mutex = PTHREAD_MUTEX_INITIALIZER };
}

void dca__rc_records_fini(struct rc_records *records)
{
	while (records->pages) {
		struct record_page *page = records->pages;

		records->pages = page->next;
		dca__rc_pages_free(page->words, dca__rc_page_size());
		free(page);
	}
	free(records->spare);
	pthread_mutex_destroy(&records->mutex);
}

static void add_page(struct rc_records *records)
{
	const size_t words = dca__rc_page_size() / sizeof(uint32_t);
	uint32_t **spare = realloc(records->spare,
				   (records->count + words) * sizeof(*spare));
	struct record_page *page;

	if (!spare)
		return;
	records->spare = spare;
	page = malloc(sizeof(*page));
	if (!page)
		return;
	page->words = dca__rc_pages_new(dca__rc_page_size());
	if (!page->words) {
		free(page);
		return;
	}
	page->next = records->pages;
	records->pages = page;
	records->count += words;
	for (size_t i = words; i--;)
		spare[records->spare_count++] = &page->words[i];
}

uint32_t *dca__rc_record_new(struct rc_records *records)
{
	uint32_t *record = NULL;

	pthread_mutex_lock(&records->mutex);
	if (!records->spare_count)
		add_page(records);
	if (records->spare_count) {
		record = records->spare[--records->spare_count];
		*record = 0;
	}
	pthread_mutex_unlock(&records->mutex);
	return record;
}

void dca__rc_record_free(struct rc_records *records, uint32_t *record)
{
	if (!record)
		return;
	pthread_mutex_lock(&records->mutex);
	records->spare[records->spare_count++] = record;
	pthread_mutex_unlock(&records->mutex);
}
