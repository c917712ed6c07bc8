#include "fs/backup/catalog.h"

#include <assert.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>

static_assert(sizeof(struct catalog_counts) == 16 &&
		      sizeof(struct catalog_pack) == 56 &&
		      sizeof(struct catalog_chunk) == 44 &&
		      sizeof(struct data_ref) == 40,
	      "these are stored as they are");

static uint64_t block_bytes(struct catalog_counts counts)
{
	return sizeof(counts) +
	       (uint64_t)counts.packs * sizeof(struct catalog_pack) +
	       (uint64_t)counts.chunks * sizeof(struct catalog_chunk) +
	       (uint64_t)counts.bundles * sizeof(struct data_ref);
}

static struct catalog lay_out(void *block, struct catalog_counts counts)
{
	struct catalog catalog = { .counts = counts, .block = block };

	catalog.packs = (void *)((struct catalog_counts *)block + 1);
	catalog.chunks = (void *)(catalog.packs + counts.packs);
	catalog.bundles = (void *)(catalog.chunks + counts.chunks);
	return catalog;
}

/*
 * These convert between the host's byte order and the stored one, either way.
 */

static struct catalog_counts swap_counts(struct catalog_counts counts)
{
	return (struct catalog_counts){ htole32(counts.database_pages),
					htole32(counts.packs),
					htole32(counts.chunks),
					htole32(counts.bundles) };
}

static void swap_ref(struct data_ref *ref)
{
	ref->size = htole32(ref->size);
	ref->generation = htole32(ref->generation);
}

static void swap_entries(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->counts.packs; i++) {
		struct catalog_pack *pack = &catalog->packs[i];

		pack->id = htole64(pack->id);
		pack->stamp = htole64(pack->stamp);
		swap_ref(&pack->ref);
	}
	for (size_t i = 0; i < catalog->counts.chunks; i++) {
		struct catalog_chunk *chunk = &catalog->chunks[i];

		chunk->bundle = htole32(chunk->bundle);
		chunk->offset = htole32(chunk->offset);
		chunk->size = htole32(chunk->size);
	}
	for (size_t i = 0; i < catalog->counts.bundles; i++)
		swap_ref(&catalog->bundles[i]);
}

int catalog_create(uint64_t database_pages, uint64_t packs, struct catalog *out)
{
	uint32_t chunks = howmany(database_pages, CHUNK_PAGES);
	struct catalog_counts counts = { database_pages, packs, chunks,
					 chunks };

	if (database_pages > UINT32_MAX || packs > UINT32_MAX ||
	    block_bytes(counts) > UINT32_MAX)
		return -EFBIG;

	void *block = calloc(1, block_bytes(counts));
	if (!block)
		return -ENOMEM;
	counts.bundles = 0;
	*out = lay_out(block, counts);
	return 0;
}

void catalog_release(struct catalog *catalog)
{
	free(catalog->block);
	*catalog = (struct catalog){ 0 };
}

static bool has_valid_entries(const struct catalog *catalog)
{
	const struct catalog_counts *counts = &catalog->counts;

	for (size_t i = 0; i < counts->packs; i++)
		if (catalog->packs[i].ref.size > PACK_BYTES ||
		    catalog->packs[i].id >= META_ID_LIMIT ||
		    (i && catalog->packs[i].id <= catalog->packs[i - 1].id))
			return false;
	for (size_t i = 0; i < counts->bundles; i++)
		if (catalog->bundles[i].size > BUNDLE_BYTES_MAX)
			return false;
	for (size_t i = 0; i < counts->chunks; i++) {
		const struct catalog_chunk *chunk = &catalog->chunks[i];

		if (chunk->bundle >= counts->bundles ||
		    (uint64_t)chunk->offset + chunk->size >
			    catalog->bundles[chunk->bundle].size)
			return false;
	}
	return true;
}

static bool decode(const struct data *data, struct catalog *out)
{
	struct catalog_counts counts;

	if (!data->is_sound || data->size < sizeof(counts))
		return false;
	memcpy(&counts, data->bytes, sizeof(counts));
	counts = swap_counts(counts);
	if (block_bytes(counts) != data->size ||
	    counts.chunks !=
		    howmany((uint64_t)counts.database_pages, CHUNK_PAGES))
		return false;
	*out = lay_out(data->bytes, counts);
	swap_entries(out);
	return has_valid_entries(out);
}

int catalog_fetch(const struct dest *dest, const struct data_ref *ref,
		  struct catalog *out)
{
	struct data data;
	int err = data_fetch(dest, ref, &data);

	if (!err && decode(&data, out))
		return 0;
	free(data.bytes);
	*out = (struct catalog){ 0 };
	return err ? err : -EUCLEAN;
}

int catalog_encode(struct catalog *catalog, catalog_writer *write, void *arg)
{
	*(struct catalog_counts *)catalog->block = swap_counts(catalog->counts);
	swap_entries(catalog);

	int err = write(arg, catalog->block, block_bytes(catalog->counts));
	swap_entries(catalog);
	return err;
}

static int compare_id(const void *key, const void *item)
{
	uint64_t a = *(const uint64_t *)key;
	uint64_t b = ((const struct catalog_pack *)item)->id;

	return (a > b) - (a < b);
}

const struct catalog_pack *catalog_find_pack(const struct catalog *catalog,
					     uint64_t id)
{
	if (!catalog->counts.packs)
		return NULL;
	return bsearch(&id, catalog->packs, catalog->counts.packs,
		       sizeof(*catalog->packs), compare_id);
}

size_t catalog_ref_count(const struct catalog *catalog)
{
	return (size_t)catalog->counts.packs + catalog->counts.bundles;
}

const struct data_ref *catalog_ref(const struct catalog *catalog, size_t index)
{
	if (index < catalog->counts.packs)
		return &catalog->packs[index].ref;
	return &catalog->bundles[index - catalog->counts.packs];
}
