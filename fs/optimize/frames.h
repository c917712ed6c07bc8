/*
 * The steps that turn up to a run's worth of stored pages into one new run. The
 * optimize command and the background optimizer both take them: gather the
 * pages, read them, frame_drop_unread(), frames_encode() and frame_install().
 */
#ifndef FS_OPTIMIZE_FRAMES_H
#define FS_OPTIMIZE_FRAMES_H

#include "fs/optimize/optimize.h"
#include "fs/optimize/sharers.h"
#include "fs/store/solid_run.h"

enum { FRAMES_AT_ONCE_MAX = 32 };

struct frame {
	unsigned count;
	struct mapped_page pages[RUN_PAGES];
	struct page_result results[RUN_PAGES]; /* of reading them */
	uint8_t plain[RUN_BYTES];	       /* as read, PAGE_BYTES apart */

	/* The files of the pages that were dropped as damaged. */
	unsigned damaged_count;
	uint64_t damaged_inos[RUN_PAGES];

	/* Encoding sets these. -ENOSPC means that it would not save enough. */
	int err;
	struct meta_run run;
	uint8_t encoded[RUN_BYTES];
};

/*
 * Drops the pages that are damaged or gone, and returns how many are damaged.
 */
unsigned frame_drop_unread(struct frame *frame);

/* Puts those in the health record. This takes a lock, so it is a step apart. */
void frame_note_damage(struct volume *volume, const struct frame *frame);

/*
 * Returns how many frames to encode at once: more than one only for a device.
 */
size_t frames_at_once(struct volume *volume, int level);
struct solid_options frames_options(struct volume *volume, int level);

/*
 * Encodes each frame as a solid run. With a NULL `codec` it works on the
 * calling thread, and takes no lock.
 */
void frames_encode(struct codec *codec, const struct solid_options *options,
		   struct frame *frames, size_t count);

/* Encodes a frame as ordinary pages instead. */
void frame_encode_paged(struct volume *volume, struct frame *frame);

struct frame_totals {
	uint64_t pages; /* rewritten */
	int64_t saved_bytes;
};

/*
 * Stores an encoded frame, and points every file that maps its old pages at it.
 * It adds what it did to `totals`, even if it then fails.
 */
int frame_install(struct frame *frame, struct sharers *sharers,
		  struct frame_totals *totals);

/*
 * The pages that did not shrink, by the level that was tried. Recording that
 * in their runs keeps them from being tried again. It starts zeroed.
 */
struct kept_pages {
	struct bitset at_level[LEVEL_MAX + 1];
	bool any;
};

int kept_pages_add(struct kept_pages *kept, const struct frame *frame,
		   int level);

/* Needs an open transaction. */
int kept_pages_record(struct kept_pages *kept, struct meta_db *db);
void kept_pages_clear(struct kept_pages *kept);

#endif
