/*
 * A catalog lists all that one backup is made of: an object for each pack, and
 * for each chunk of the database its place in a bundle. In memory it is one
 * block, laid out as it is stored. Format: docs/format.md, "Catalogs".
 */
#ifndef FS_BACKUP_CATALOG_H
#define FS_BACKUP_CATALOG_H

#include "fs/backup/dest.h"

enum { CHUNK_PAGES = 8, BUNDLE_BYTES_MAX = 4 << 20 };

struct catalog_pack {
	uint64_t id;
	/* Identifies the file that was read, so that it is not read again. */
	uint64_t stamp;
	struct data_ref ref;
};

struct catalog_chunk {
	struct sha256 hash; /* of its pages, with their checksums zeroed */
	uint32_t bundle, offset, size;
};

struct catalog_counts {
	uint32_t database_pages, packs, chunks, bundles;
};

/* Empty when zeroed. */
struct catalog {
	struct catalog_counts counts;
	struct catalog_pack *packs; /* in order of id */
	struct catalog_chunk *chunks;
	struct data_ref *bundles;
	void *block;
};

/*
 * Makes one with zeroed packs and chunks, and room for a bundle for each chunk.
 */
int catalog_create(uint64_t database_pages, uint64_t packs,
		   struct catalog *out);
void catalog_release(struct catalog *catalog);

/* Returns -EUCLEAN, with no `why`, if it is missing or damaged. */
int catalog_fetch(const struct dest *dest, const struct data_ref *ref,
		  struct catalog *out);

typedef int catalog_writer(void *arg, const void *bytes, size_t size);

/* Passes the bytes that are to be stored to `write`, and returns its result. */
int catalog_encode(struct catalog *catalog, catalog_writer *write, void *arg);

/* Returns NULL if the backup has no such pack. */
const struct catalog_pack *catalog_find_pack(const struct catalog *catalog,
					     uint64_t id);

/* These go through all its objects: the packs, and then the bundles. */
size_t catalog_ref_count(const struct catalog *catalog);
const struct data_ref *catalog_ref(const struct catalog *catalog, size_t index);

#endif
