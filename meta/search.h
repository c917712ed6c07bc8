/* Questions that work on a whole volume asks. They answer as meta/rows.h does.
 */
#ifndef META_SEARCH_H
#define META_SEARCH_H

#include "meta/rows.h"

/* The first directory after `ino` that has entries. */
int meta_parent_next(struct meta_db *db, uint64_t ino, uint64_t *out);

#endif
