/*
 * Reads the frames of a WAL that SQLite's recovery would pass over, to tell a
 * torn tail from damage. Private to meta/.
 *
 * A transaction is written only once the one before it is durable. It ends in
 * a commit frame and then a repeat of that, which keeps the next transaction's
 * writes out of the commit frame's block. A power cut may tear the repeat and
 * any part of the transaction after it, but nothing earlier.
 *
 * Format: SQLite's "Database File Format", and docs/format.md, "The WAL".
 */
#ifndef META_WAL_FRAMES_H
#define META_WAL_FRAMES_H

#include "meta/db_page.h"

enum {
	WAL_HEADER_BYTES = 32,
	FRAME_HEADER_BYTES = 24,
	FRAME_BYTES = FRAME_HEADER_BYTES + DB_PAGE_BYTES,
};

/*
 * `frame` was read at `offset`. If it is a damaged repeat, and the frame after
 * it proves that, it is put right in memory. Fails only if a read does.
 */
int wal_mend_repeat(int fd, uint64_t offset, uint8_t *frame);

/*
 * Recovery has taken `frames`, and arrived at `commit`. Gives the highest later
 * commit that the remaining frames show to have been durable, or 0.
 */
int wal_find_lost_commit(int dir_fd, uint32_t frames, uint64_t commit,
			 uint64_t *out);

#endif
