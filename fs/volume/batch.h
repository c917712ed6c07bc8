/*
 * A batch of dirty pages on its way into runs. One thread owns it, and the
 * functions here are called without the lock.
 */
#ifndef FS_VOLUME_BATCH_H
#define FS_VOLUME_BATCH_H

#include "fs/store/solid_write.h"
#include "fs/volume/dirty.h"

struct run;

/* Every run has at least this many pages, but the last of each codec set. */
enum { BATCH_RUNS_MAX = CODEC_BATCH_PAGES_MAX / SOLID_WRITE_PAGES_MIN + 2 };

/* Where a page of the batch has been stored. */
struct batch_place {
	bool is_stored;
	uint8_t index;
	uint16_t run; /* in `runs` */
};

struct batch {
	struct epoch *epoch;
	enum codec_urgency urgency;
	int64_t deadline_ns; /* for a device, and for high levels of zstd */
	size_t count, run_count;
	struct dirty_page *pages[CODEC_BATCH_PAGES_MAX];
	struct batch_place places[CODEC_BATCH_PAGES_MAX];
	struct run *runs[BATCH_RUNS_MAX];
};

/*
 * Sorts the pages by file, encodes each as its `encoding` says, and appends the
 * runs to a pack. The caller has cleared `run_count` and `places`. After a
 * failure, they still say which pages were stored.
 */
int batch_store(struct volume *volume, struct batch *batch);

/* Returns how many extents were split because pages went separate ways. */
size_t batch_count_splits(const struct batch *batch);

#endif
