// SPDX-License-Identifier: BSD-2-Clause
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "symbols.h"

/* The start of a DT_GNU_HASH section. Buckets and chains follow the filter. */
struct gnu_hash {
	uint32_t buckets;
	uint32_t first_hashed;
	uint32_t filter_words;
	uint32_t filter_shift;
	ElfW(Addr) filter[];
};

struct tables {
	const struct gnu_hash *hash;
	const ElfW(Sym) * symbols;
	const char *names;
	size_t names_size;
};

struct search {
	const char *name;
	const struct link_map *owner;
};

bool dca__symbol_is(const char *a, const char *b)
{
	for (; *a == *b; a++, b++) {
		if (!*a)
			return true;
	}
	return false;
}

static bool find_tables(ElfW(Addr) base, const ElfW(Dyn) * entry,
			struct tables *tables)
{
	*tables = (struct tables){ 0 };
	for (; entry && entry->d_tag != DT_NULL; entry++) {
		/* The loader adds the base only where this section is writable. */
		const ElfW(Addr) at = entry->d_un.d_ptr;
		const void *table = (const void *)(at < base ? at + base : at);

		if (entry->d_tag == DT_GNU_HASH)
			tables->hash = table;
		else if (entry->d_tag == DT_SYMTAB)
			tables->symbols = table;
		else if (entry->d_tag == DT_STRTAB)
			tables->names = table;
		else if (entry->d_tag == DT_STRSZ)
			tables->names_size = entry->d_un.d_val;
	}
	return tables->symbols && tables->names;
}

const struct link_map *dca__own_object(void)
{
	const struct link_map *object = _r_debug.r_map;

	while (object && object->l_ld != _DYNAMIC)
		object = object->l_next;
	return object;
}

void *dca__symbol_defined(const struct link_map *object, const char *name)
{
	const uint32_t *buckets, *chains;
	struct tables tables;
	uint32_t hash = 5381;

	if (!find_tables(object->l_addr, object->l_ld, &tables) || !tables.hash)
		return NULL;
	buckets = (const void *)&tables.hash->filter[tables.hash->filter_words];
	chains = buckets + tables.hash->buckets;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	for (uint32_t i = buckets[hash % tables.hash->buckets]; i; i++) {
		const ElfW(Sym) *symbol = &tables.symbols[i];

		if (symbol->st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
		    dca__symbol_is(tables.names + symbol->st_name, name))
			return (void *)(object->l_addr + symbol->st_value);
		/* The lowest bit marks the end of a chain. */
		if (chains[i - tables.hash->first_hashed] & 1)
			break;
	}
	return NULL;
}

/* By its strings: a hash table that is empty does not count the imports. */
static int imports(struct dl_phdr_info *object, size_t size, void *arg)
{
	const struct search *search = arg;
	const ElfW(Dyn) *dynamic = NULL;
	struct tables tables;

	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
			dynamic = (const void *)(object->dlpi_addr +
						 object->dlpi_phdr[i].p_vaddr);
	}
	return dynamic != search->owner->l_ld &&
	       find_tables(object->dlpi_addr, dynamic, &tables) &&
	       memmem(tables.names, tables.names_size, search->name,
		      strlen(search->name) + 1);
}

bool dca__symbol_is_imported(const struct link_map *owner, const char *name)
{
	return dl_iterate_phdr(imports, &(struct search){ name, owner });
}

const struct link_map *dca__object_at(const void *address)
{
	void *object;
	Dl_info unused;

	return dladdr1(address, &unused, &object, RTLD_DL_LINKMAP) ? object :
								     NULL;
}
