// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "pagemap.h"

#define WORD_PAGES 64U

static uint32_t ones_at_start(uint64_t word)
{
	return ~word ? (uint32_t)__builtin_ctzll(~word) : WORD_PAGES;
}

static uint32_t ones_at_end(uint64_t word)
{
	return ~word ? (uint32_t)__builtin_clzll(~word) : WORD_PAGES;
}

static struct runs runs_in_word(uint64_t word)
{
	struct runs runs = { ones_at_start(word), ones_at_end(word), 0 };

	while (word) {
		word >>= __builtin_ctzll(word);
		runs.longest = max_u32(runs.longest, ones_at_start(word));
		word &= word + 1;
	}
	return runs;
}

/* Each of the two stretches is @half pages long. */
static struct runs join(struct runs low, struct runs high, uint32_t half)
{
	return (struct runs){
		.at_start = low.at_start +
			    (low.at_start == half ? high.at_start : 0),
		.at_end = high.at_end + (high.at_end == half ? low.at_end : 0),
		.longest = max_u32(max_u32(low.longest, high.longest),
				   low.at_end + high.at_start),
	};
}

int dca__pagemap_init(struct pagemap *map, uint32_t pages)
{
	uint32_t leaves = 1U << log2_round_up(div_round_up(pages, WORD_PAGES));
	uint64_t *words =
		calloc(leaves, sizeof(*words) + 2 * sizeof(*map->tree));

	if (!words)
		return -ENOMEM;
	*map = (struct pagemap){
		.words = words,
		.tree = (struct runs *)(words + leaves),
		.leaves = leaves,
		.pages = pages,
	};
	dca__pagemap_mark(map, 0, pages, true);
	return 0;
}

void dca__pagemap_free(struct pagemap *map)
{
	free(map->words);
}

void dca__pagemap_mark(struct pagemap *map, uint32_t first, uint32_t count,
		       bool free)
{
	uint32_t end = first + count;
	size_t low = map->leaves + first / WORD_PAGES;
	size_t high = map->leaves + (end - 1) / WORD_PAGES;

	for (uint32_t page = first; page < end;) {
		uint32_t index = page / WORD_PAGES, shift = page % WORD_PAGES;
		uint32_t bits = min_u32(end - page, WORD_PAGES - shift);
		uint64_t mask = low_bits(bits) << shift;

		CHECK((map->words[index] & mask) == (free ? 0 : mask));
		map->words[index] ^= mask;
		map->tree[map->leaves + index] =
			runs_in_word(map->words[index]);
		page += bits;
	}
	for (uint32_t half = WORD_PAGES; low > 1; half *= 2) {
		low /= 2;
		high /= 2;
		for (size_t node = low; node <= high; node++)
			map->tree[node] = join(map->tree[2 * node],
					       map->tree[2 * node + 1], half);
	}
	map->free_pages += free ? count : -count;
}

static uint32_t find_in_word(uint64_t word, uint32_t count)
{
	/* Leave a bit set only where @count set bits start. */
	for (uint32_t have = 1; have < count;) {
		uint32_t step = min_u32(have, count - have);

		word &= word >> step;
		have += step;
	}
	return (uint32_t)__builtin_ctzll(word);
}

uint32_t dca__pagemap_find(const struct pagemap *map, uint32_t count)
{
	uint32_t start = 0, half = map->leaves * WORD_PAGES / 2;
	size_t node = 1;

	CHECK(pagemap_longest(map) >= count);
	for (; node < map->leaves; half /= 2) {
		const struct runs *halves = &map->tree[2 * node];
		bool upper = halves[0].longest < count;

		if (upper && halves[0].at_end + halves[1].at_start >= count)
			return start + half - halves[0].at_end;
		node = 2 * node + upper;
		start += upper ? half : 0;
	}
	return start + find_in_word(map->words[node - map->leaves], count);
}

uint32_t dca__pagemap_run(const struct pagemap *map, uint32_t first,
			  uint32_t most)
{
	uint32_t end = first + min_u32(most, map->pages - first);
	uint32_t page = first;

	while (page < end) {
		uint32_t shift = page % WORD_PAGES;
		uint32_t run =
			ones_at_start(map->words[page / WORD_PAGES] >> shift);

		page += run;
		if (shift + run < WORD_PAGES)
			break;
	}
	return min_u32(page, end) - first;
}
