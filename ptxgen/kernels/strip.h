/*
 * Holds a page in registers. Lane l has bytes 128 l to 128 l + 127, which are
 * called its strip. A lane can then work through its strip alone, and the warp
 * needs one prefix sum for the page instead of one for each row.
 *
 * Strips are loaded and stored through a tile, which is a region of shared
 * memory with 16 spare bytes after each strip. The padding avoids bank
 * conflicts, whether the lanes read along their strips or across them.
 */
#ifndef PTXGEN_KERNELS_STRIP_H
#define PTXGEN_KERNELS_STRIP_H

#include "ptxgen/kernels/page.h"

enum {
	STRIP_BYTES = PAGE_BYTES / IR_LANES,
	STRIP_WORDS = STRIP_BYTES / 4,
	TILE_ROW_BYTES = STRIP_BYTES + VECTOR_BYTES,
	TILE_BYTES = IR_LANES * TILE_ROW_BYTES,
};

/* Both of these begin and end with a barrier. */
void strip_from_tile(struct ir *k, ir_val *strip, ir_val tile);
void strip_to_tile(struct ir *k, const ir_val *strip, ir_val tile);

/* Loads the plain page. `tile` is scratch. */
void strip_load_plain(const struct page_job *job, ir_val *strip, ir_val tile);

/* Leaves the page at the start of `tile` with no gaps, for page_deliver(). */
void strip_to_page(struct ir *k, const ir_val *strip, ir_val tile);

#endif
