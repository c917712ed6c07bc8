/*
 * The records of the metadata copy. meta/copy.c writes them, and
 * meta/copy_replay.c reads them back. Private to meta/.
 */
#ifndef META_COPY_RECORDS_H
#define META_COPY_RECORDS_H

#include <zstd.h>

#include "base/label.h"
#include "base/util.h"
#include "meta/copy.h"
#include "meta/db_page.h"

#define PAGES_TAG "PAGE"
#define SEAL_TAG "SEAL"

struct numbered_page {
	uint32_t number;
	uint8_t bytes[DB_PAGE_BYTES];
};

enum {
	TAG_BYTES = 4,
	GROUP_PAGES = 32,
	GROUP_BYTES = GROUP_PAGES * sizeof(struct numbered_page),
	PAYLOAD_BYTES_MAX = ZSTD_COMPRESSBOUND(GROUP_BYTES),
	ZSTD_LEVEL = 1,
	BLOCK_BYTES = 4096, /* what a host writes at once */
	SKIPPABLE_HEADER_BYTES = 8,
	LOOSE_SLACK_BYTES = 32 * KIB,
	QUICK_CLOSE_BYTES = 16 * MIB,
};

struct seal {
	uint64_t commit;
	uint64_t database_pages;
	/* These describe the first seal, and so the size of a new copy. */
	uint64_t first_offset, first_pages;
};

struct record {
	char tag[TAG_BYTES];
	uint32_t payload_bytes;
	uint32_t crc;
	uint8_t payload[PAYLOAD_BYTES_MAX];
};

enum { HEADER_BYTES = offsetof(struct record, payload) };

struct copy {
	struct meta_options options;
	int fd;
	uint64_t end;
	struct seal seal;
	unsigned waiting; /* pages in `group` that are not yet written */
	struct numbered_page group[GROUP_PAGES];
	struct record record;
};

/* Returns -EUCLEAN if the file is missing. */
int copy_open_file(const struct meta_options *options, const char *name,
		   int flags, struct copy **out);

/* Returns -EUCLEAN unless the file starts with this store's label. */
int copy_check_label(int fd, const struct meta_options *options);

/*
 * Converts between the host's byte order and the file's, in either direction.
 */
struct seal copy_swap_seal(struct seal seal);

bool copy_may_grow(const struct meta_options *options);

/* Appends `copy->record`, whose payload has `size` bytes. */
int copy_append_record(struct copy *copy, const char *tag, size_t size);

/*
 * Reads a record into `copy->record`. Returns the size of its payload, or
 * -EUCLEAN if no sound record is at `offset`.
 */
int copy_read_record(struct copy *copy, uint64_t offset);

/* If the record just read at `offset` is a seal, makes it the last one. */
bool copy_take_seal(struct copy *copy, uint64_t offset, int size);

/* Searches back from the end, so it reads only what a crash left unsealed. */
int copy_find_last_seal(struct copy *copy);

/*
 * Moves `copy->end` past the filler that follows the last seal. Returns
 * -EUCLEAN if that filler is missing or damaged.
 */
int copy_pass_filler(struct copy *copy);

#endif
