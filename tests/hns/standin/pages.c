// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The page allocator. ../vectors/README.md describes what it must do. */
#include "standin.h"

static bool in_service(const struct standin_mem *mem)
{
	return mem->pages && !mem->retired;
}

struct standin_mem *standin_reg(struct standin *standin, uint64_t key,
				struct standin_page *pages, uint32_t count)
{
	struct standin_mem *mem = standin->mems;

	while (mem && mem->pages)
		mem = mem->next;
	if (!mem) {
		mem = standin_host_alloc(1, sizeof(*mem));
		if (!mem)
			return NULL;
		mem->next = standin->mems;
		standin->mems = mem;
	}
	mem->pages = pages;
	mem->key = key;
	mem->page_count = count;
	mem->free_count = count;
	mem->retired = false;
	for (uint32_t i = 0; i < count; i++)
		pages[i].mem = mem;
	return mem;
}

void standin_dereg(struct standin *standin, struct standin_mem *mem)
{
	/* Real hardware would go on reading pages that are no longer pinned. */
	for (uint32_t i = 0; i < mem->page_count; i++) {
		struct standin_qp *user = mem->pages[i].user;

		if (user && user != &standin->nobody) {
			standin_host_fault(standin, "DEREG of a mem in use");
			standin_drop_buffer(standin, user);
		}
	}
	standin_host_free(mem->pages);
	*mem = (struct standin_mem){ .next = mem->next };
}

uint64_t standin_free_pages(const struct standin *standin)
{
	uint64_t pages = 0;

	for (struct standin_mem *mem = standin->mems; mem; mem = mem->next)
		pages += mem->free_count;
	return pages;
}

uint32_t standin_shrink(struct standin *standin, uint64_t reserved_size,
			uint64_t *key)
{
	uint32_t found = 0;

	*key = 0;
	if (standin_free_pages(standin) * STANDIN_PAGE_SIZE <= reserved_size)
		return 0;
	for (struct standin_mem *mem = standin->mems; mem; mem = mem->next) {
		if (!in_service(mem) || mem->free_count != mem->page_count)
			continue;
		if (++found == 2)
			break;
		mem->retired = true;
		*key = mem->key;
	}
	return found;
}

/* Add the mem's free pages to the @found in @buffer, and return the new sum. */
static uint32_t gather(const struct standin_qp *qp, struct standin_mem *mem,
		       struct standin_page **buffer, uint32_t found)
{
	if (qp->shape.direct)
		found = 0;
	for (uint32_t i = 0; i < mem->page_count && found < qp->page_count;
	     i++) {
		struct standin_page *page = &mem->pages[i];

		if (page->user)
			continue;
		if (qp->shape.direct && found &&
		    (buffer[found - 1] + 1 != page ||
		     buffer[found - 1]->frame + 1 != page->frame))
			found = 0;
		buffer[found++] = page;
	}
	return found;
}

int standin_take_pages(struct standin *standin, struct standin_qp *qp)
{
	struct standin_page **buffer;
	uint32_t found = 0;

	buffer = standin_host_alloc(qp->page_count,
				    sizeof(struct standin_page *));
	if (!buffer)
		return -ENOMEM;
	for (struct standin_mem *mem = standin->mems;
	     mem && found < qp->page_count; mem = mem->next) {
		if (in_service(mem) && mem->free_count)
			found = gather(qp, mem, buffer, found);
	}
	if (found < qp->page_count) {
		standin_host_free(buffer);
		return 0;
	}
	for (uint32_t i = 0; i < found; i++) {
		buffer[i]->user = qp;
		buffer[i]->mem->free_count--;
	}
	qp->buffer = buffer;
	return 0;
}

void standin_return_pages(struct standin_qp *qp)
{
	if (!qp->buffer)
		return;
	for (uint32_t i = 0; i < qp->page_count; i++) {
		qp->buffer[i]->user = NULL;
		qp->buffer[i]->mem->free_count++;
	}
	standin_host_free(qp->buffer);
	qp->buffer = NULL;
}

void standin_lose_pages(struct standin *standin, struct standin_qp *qp)
{
	for (uint32_t i = 0; qp->buffer && i < qp->page_count; i++)
		qp->buffer[i]->user = &standin->nobody;
	standin_host_free(qp->buffer);
	qp->buffer = NULL;
}

int standin_query(const struct standin_qp *qp, uint32_t index, uint64_t *key,
		  uint32_t *offset, uint32_t *count)
{
	const struct standin_page *first;
	uint32_t run = 1;

	if (!qp->buffer || index >= qp->page_count)
		return -ENOMEM;
	first = qp->buffer[index];
	while (index + run < qp->page_count &&
	       qp->buffer[index + run]->mem == first->mem &&
	       qp->buffer[index + run] == first + run)
		run++;
	*key = first->mem->key;
	*offset = (uint32_t)(first - first->mem->pages) * STANDIN_PAGE_SIZE;
	*count = run;
	return 0;
}
