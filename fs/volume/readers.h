/*
 * Asks the database without holding the lock, through a pool of read
 * connections. So cache misses overlap, and a hit waits for none of them.
 *
 * While the lock is dropped, a commit may change the rows that are being read,
 * and then drop its objects from the cache. V1 would not cover the old answer.
 * So a query says which keys it reads, and a commit marks it stale if it has
 * changed any of them. Commits of other keys never make it start again.
 */
#ifndef FS_VOLUME_READERS_H
#define FS_VOLUME_READERS_H

#include "base/ranges.h"
#include "fs/volume/state.h"

/* These need no lock. Opening makes one connection, and closing takes NULL. */
int readers_open(struct meta *meta, struct readers **out);
void readers_close(struct readers *readers);

/*
 * The first drops the lock and lends a connection. The second takes it back,
 * and takes the lock again. The answers may by then be out of date, which
 * reclaim allows for. Anything that goes into the cache needs a query.
 */
struct meta_db *reader_begin(struct volume *volume);
void reader_end(struct volume *volume, struct meta_db *db);

struct query {
	/*
	 * The caller says which objects the answer depends on, as in cache.h.
	 */
	enum cached_kind kind;
	struct range majors, minors;
	const char *name; /* if not NULL, only the entry with this name */

	struct meta_db *db;
	bool is_stale;
	LIST_ENTRY(query) link;
};

/* Drops the lock, and returns the connection to ask. */
struct meta_db *query_begin(struct volume *volume, struct query *query);

/*
 * Takes the lock again. If it returns true, the answer still holds for every
 * object that is not cached. If not, the caller must discard it.
 */
bool query_end(struct volume *volume, struct query *query);

/* A commit calls this for each object that it has changed in the database. */
void queries_note_change(struct volume *volume, enum cached_kind kind,
			 const struct tree_node *key, const char *name);

#endif
