/*
 * What is left of a database, as a scratch file of pages that repair may
 * change. A page that is not known is one that fails its checksum.
 */
#ifndef META_REMAINS_H
#define META_REMAINS_H

#include <stdbool.h>
#include <stdint.h>

struct remains {
	int fd;
	uint64_t sound_pages, bad_pages;
	bool is_foreign; /* it was stamped for another store, or a snapshot */
};

/*
 * Fills in `remains`, whose `fd` is set. If its pages are those of another
 * store, it stamps the sound ones for the store with this `uuid`.
 */
int remains_adopt(struct remains *remains, const uint8_t *uuid);

/*
 * If the pages that are sound in both are all equal, the two hold the same
 * commit. `to` then gets the pages that only `from` has, and the result is 1.
 * Otherwise it is 0.
 */
int remains_pool(struct remains *to, const struct remains *from,
		 const uint8_t *uuid);

/*
 * Without its first page SQLite reads nothing. That page holds only the
 * schema, so that of the new database `model_fd` can stand in for a bad one.
 */
int remains_mend_schema(const struct remains *remains, int model_fd,
			const uint8_t *uuid);

#endif
