#include "fs/volume/readers.h"

#include <stdlib.h>
#include <string.h>

#include "base/blocking.h"

/*
 * Each connection has a page cache of its own, so these bound the memory. The
 * cache holds the inner pages of the B-trees of a million files, and the host's
 * page cache has the leaves.
 */
enum { CONNECTIONS_MAX = 32, CONNECTION_CACHE_BYTES = MIB };

struct readers {
	struct meta *meta;

	/* The mutex guards the pool, and is never taken under the lock. */
	pthread_mutex_t mutex;
	pthread_cond_t returned;
	unsigned count, idle_count;
	/* This is a stack, so a lone client always gets the same warm cache. */
	struct meta_db *idle[CONNECTIONS_MAX];

	/* The volume's lock guards this. */
	LIST_HEAD(, query) queries;
};

static int open_connection(struct meta *meta, struct meta_db **out)
{
	struct meta_db *db;
	int err = meta_reader_open(meta, &db);

	if (err)
		return err;
	err = meta_reader_limit_cache(db, CONNECTION_CACHE_BYTES);
	if (err)
		meta_reader_close(db);
	else
		*out = db;
	return err;
}

int readers_open(struct meta *meta, struct readers **out)
{
	struct readers *readers = malloc(sizeof(*readers));

	if (!readers)
		return -ENOMEM;
	*readers = (struct readers){ .meta = meta,
				     .mutex = PTHREAD_MUTEX_INITIALIZER,
				     .returned = PTHREAD_COND_INITIALIZER,
				     .count = 1,
				     .idle_count = 1 };

	int err = open_connection(meta, &readers->idle[0]);
	if (err)
		free(readers);
	else
		*out = readers;
	return err;
}

void readers_close(struct readers *readers)
{
	if (!readers)
		return;
	assert(readers->idle_count == readers->count);
	while (readers->idle_count)
		meta_reader_close(readers->idle[--readers->idle_count]);
	free(readers);
}

/* If no connection can be added, one of those that exist will come back. */
static struct meta_db *borrow(struct readers *readers)
{
	struct meta_db *db = NULL;

	brief_lock(&readers->mutex);
	if (!readers->idle_count && readers->count < CONNECTIONS_MAX) {
		readers->count++;
		brief_unlock(&readers->mutex);
		if (!open_connection(readers->meta, &db))
			return db;
		brief_lock(&readers->mutex);
		readers->count--;
	}
	while (!readers->idle_count) {
		blocking_before_wait();
		pthread_cond_wait(&readers->returned, &readers->mutex);
	}
	db = readers->idle[--readers->idle_count];
	brief_unlock(&readers->mutex);
	return db;
}

struct meta_db *reader_begin(struct volume *volume)
{
	volume_leave(volume, 0);
	return borrow(volume->readers);
}

void reader_end(struct volume *volume, struct meta_db *db)
{
	struct readers *readers = volume->readers;

	brief_lock(&readers->mutex);
	readers->idle[readers->idle_count++] = db;
	brief_unlock(&readers->mutex);
	pthread_cond_signal(&readers->returned);
	volume_enter(volume);
}

struct meta_db *query_begin(struct volume *volume, struct query *query)
{
	query->is_stale = false;
	LIST_INSERT_HEAD(&volume->readers->queries, query, link);
	query->db = reader_begin(volume);
	return query->db;
}

bool query_end(struct volume *volume, struct query *query)
{
	reader_end(volume, query->db);
	LIST_REMOVE(query, link);
	return !query->is_stale;
}

void queries_note_change(struct volume *volume, enum cached_kind kind,
			 const struct tree_node *key, const char *name)
{
	for (struct query *query = LIST_FIRST(&volume->readers->queries); query;
	     query = LIST_NEXT(query, link))
		if (query->kind == kind &&
		    range_contains(query->majors, key->major) &&
		    range_contains(query->minors, key->minor) &&
		    (!query->name || !strcmp(query->name, name)))
			query->is_stale = true;
}
