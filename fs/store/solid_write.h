/*
 * Decides which newly written pages go straight into solid runs under
 * codec=zstd, and compresses those. The rest are left for the page codecs.
 * The write path and `estimate` both call this, so that they agree.
 *
 * Threads: any number may call at once.
 */
#ifndef FS_STORE_SOLID_WRITE_H
#define FS_STORE_SOLID_WRITE_H

#include "fs/codec/codec.h"
#include "fs/store/solid_run.h"

/* Fewer pages than this gain too little from sharing a frame. */
enum { SOLID_WRITE_PAGES_MIN = 4 };

/* What became of a window: RUN_PAGES consecutive pages of the input. */
struct solid_window {
	uint32_t taken; /* a bit for each page that is in `run`; may be 0 */
	struct meta_run run;
	uint8_t frame[RUN_BYTES];

	/* The rest is scratch. */
	uint32_t numeric; /* the pages that `numeric` suits */
	size_t numeric_bytes;
	uint8_t plain[RUN_BYTES];
};

enum { SOLID_WRITE_WINDOWS_MAX = 32 };

/*
 * Fills one window for each RUN_PAGES of `pages`, of which none may be all
 * zeros. `codec` is as for solid_runs_encode(). Of `options`, only the level,
 * the urgency and the deadline count, since the runs are always those of format
 * 1. It cannot fail: without memory, it takes no pages.
 */
void solid_write_encode(struct codec *codec,
			const struct solid_options *options,
			const struct encode_page *pages, size_t count,
			struct solid_window *windows);

#endif
