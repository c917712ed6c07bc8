/*
 * SQLite's WAL index, on the heap. The store's lock keeps other writers out,
 * so no file is needed, and a read-only mount can recover a crashed WAL.
 *
 * It also remembers a checksum for each frame's page, because SQLite checks
 * frames only during recovery. Any thread may call. Results are SQLite's.
 */
#ifndef META_WAL_INDEX_H
#define META_WAL_INDEX_H

#include <pthread.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

struct wal_index {
	pthread_mutex_t lock;
	void **regions;
	int region_count;
	int holders[SQLITE_SHM_NLOCK]; /* readers, or -1 for a writer */
	unsigned awaited; /* the slots that a checkpoint is waiting for */
	uint32_t *crcs;
	size_t crc_capacity;
};

/* The locks that one connection holds, a bit for each. */
struct wal_locks {
	unsigned shared, exclusive;
};

void wal_index_init(struct wal_index *index);
void wal_index_destroy(struct wal_index *index);

int wal_index_map(struct wal_index *index, int region, int size, bool extend,
		  void volatile **out);
int wal_index_lock(struct wal_index *index, struct wal_locks *held, int first,
		   int count, int flags);

/* How many frames are committed. For the writer's thread. */
uint32_t wal_index_frames(struct wal_index *index);

/* Whether a committed frame holds that page. Slow. */
bool wal_index_has_page(struct wal_index *index, uint32_t number);

int wal_index_set_crc(struct wal_index *index, size_t frame, uint32_t crc);
bool wal_index_crc_matches(struct wal_index *index, size_t frame, uint32_t crc);

#endif
