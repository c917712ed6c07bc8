/* Solid runs, whose pages are all one zstd frame, with or without a filter. */
#ifndef FS_STORE_SOLID_RUN_H
#define FS_STORE_SOLID_RUN_H

#include "fs/codec/codec.h"
#include "meta/rows.h"

/* Where page `index` starts in the frame's plain bytes; `count` is the end. */
uint32_t solid_run_plain_at(const struct meta_run *run, unsigned index);

/* A frame costs more to read and to lose, so it must save at least 1%. */
static inline bool solid_saves_enough(size_t frame_bytes, size_t old_bytes)
{
	return frame_bytes * 100 <= old_bytes * 99;
}

struct solid_job {
	/*
	 * The caller sets the count, and each page's crc and plain_bytes, which
	 * is 0 for a dropped page. Encoding sets the rest of each page, the
	 * kind and the effort. A page's param is the level that was reached.
	 */
	struct meta_run *run;
	const uint8_t *plain; /* the pages' plain bytes, end to end */
	uint8_t *frame;	      /* holds RUN_BYTES */
	int err; /* 0, -ENOMEM, or -ENOSPC if it would be larger than `plain` */
};

/*
 * Encodes any number of runs, on this thread or on a device. `codec` is as for
 * codec_encode_runs(), and codec_batch_runs() says how many to gather.
 *
 * Measuring the pages' shares costs as much as compressing at level 1. With
 * `even_shares` that is left until part of the run has died.
 */
void solid_runs_encode(struct codec *codec, const struct solid_options *options,
		       struct solid_job *jobs, size_t count);

/*
 * Divides `frame_bytes` among the pages as their encoded sizes, each by what it
 * adds to the frame. So the pages that die are counted as what they take.
 */
int solid_run_share_out(struct meta_run *run, const uint8_t *plain,
			uint32_t frame_bytes);

/*
 * Whether the shares are simply in proportion to the plain sizes. Such shares
 * say nothing of what a page takes.
 */
bool solid_run_has_even_shares(const struct meta_run *run);

#endif
