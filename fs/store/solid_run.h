/* A solid run: one zstd frame over the plain bytes of all its pages. */
#ifndef FS_STORE_SOLID_RUN_H
#define FS_STORE_SOLID_RUN_H

#include "meta/rows.h"

/* Where page `index` starts in the frame's plain bytes; `count` is the end. */
uint32_t solid_run_plain_at(const struct meta_run *run, unsigned index);

/*
 * Compresses `plain`, the pages' plain bytes end to end, into `frame`, which
 * holds RUN_BYTES. The caller sets the run's count and each page's crc and
 * plain_bytes (0 for a dropped page); this sets the rest, and the kind.
 * -ENOSPC if the frame would be larger than `plain`.
 */
int solid_run_encode(struct meta_run *run, const uint8_t *plain, int level,
		     uint8_t *frame);

/*
 * Divides `frame_bytes` among the pages as their encoded sizes, each by what it
 * adds to the frame. So the pages that die are counted as what they take.
 */
int solid_run_share_out(struct meta_run *run, const uint8_t *plain,
			uint32_t frame_bytes);

/*
 * Whether the shares are simply in proportion to the plain sizes, as earlier
 * releases made them. Those say nothing of what a page takes.
 */
bool solid_run_has_even_shares(const struct meta_run *run);

#endif
