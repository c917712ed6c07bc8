/*
 * A patch holds new bytes for a range of one file. Preparing it does all that
 * can fail, so that it can be applied in one go with whatever else the
 * operation changes (V2).
 */
#ifndef FS_VOLUME_PATCH_H
#define FS_VOLUME_PATCH_H

#include "fs/volume/space.h"

enum {
	PATCH_PAGES = WRITE_ATOMIC_BYTES / PAGE_BYTES + 1,
	PATCH_SEGMENTS = PATCH_PAGES / SEGMENT_PAGES + 1,
};

struct patch {
	/* The caller sets these. */
	uint64_t ino, offset;
	size_t size;	      /* at most WRITE_ATOMIC_BYTES; may be 0 */
	const uint8_t *bytes; /* NULL for zeros */
	enum need need;
	bool is_write_back; /* of a shared mapping; see dirty.h */

	struct inode *inode; /* once prepared: a file that is not trimming */
	uint64_t old_file_size;
	size_t count;
	struct dirty_page *pages[PATCH_PAGES];
	bool is_zero[PATCH_PAGES];
	struct segment *segments[PATCH_SEGMENTS];
	uint64_t fetched[2]; /* the slots that the edge pages came from */
};

void patch_init(struct patch *patch, uint64_t ino, uint64_t offset, size_t size,
		const void *bytes);

/* Changes nothing. May drop the lock. On success, patch_apply() must follow. */
int patch_prepare(struct volume *volume, struct patch *patch);

/* `file_size` is the size that the caller is about to give the file. */
void patch_apply(struct volume *volume, struct patch *patch,
		 uint64_t file_size);

/*
 * For a prepared write: adds the pages whose data it replaces to the inode's
 * count, by which the background optimizer knows a database or a disk image.
 */
void patch_count_overwrites(struct volume *volume, struct patch *patch);

#endif
