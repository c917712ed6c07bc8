/*
 * A store's metadata: the database, its WAL and its copy. meta/rows.h reads
 * and writes the tables through the connections that this file hands out.
 *
 * Invariants:
 *   M1  One connection writes and checkpoints. Any number read.
 *   M2  meta_commit() returns 0 only once the transaction is durable, and
 *       meta_open(), for writing, only once all earlier ones are.
 *   M3  The WAL is recycled only after the copy holds all that was in it,
 *       unless there is no current copy.
 *
 * Threads: a connection is used by one thread at a time, and the calls that
 * take a `struct meta` count as using the writer unless they say otherwise.
 * Errors: -ENOSPC and -EDQUOT leave everything as it was. Damage is -EIO.
 */
#ifndef META_META_H
#define META_META_H

#include <stdbool.h>

#include "base/io.h"
#include "base/quota.h"
#include "meta/rows.h"

struct meta;

struct meta_options {
	int dir_fd; /* the store, already locked; borrowed */
	struct store_identity identity;
	bool read_only; /* changes and creates nothing, even after a crash */
	bool quiet;	/* the caller reports damage, so none is logged */
	struct quota *quota; /* borrowed; may be NULL */
	struct io_room room; /* for the database and its WAL, never the copy */
	/* Asked with `room.arg` before the copy grows. NULL says yes. */
	bool (*copy_may_grow)(void *arg);
	/* The same before so much is taken for work that could wait. */
	bool (*can_spare)(void *arg, uint64_t bytes);
};

/* Makes the database and its copy, holding `root` alone. */
int meta_create(const struct meta_options *options,
		const struct meta_inode *root);

/*
 * -EUCLEAN if the database is missing, damaged or another store's, or if its
 * WAL has lost commits. A read that the host fails is -EIO, and is no damage.
 */
int meta_open(const struct meta_options *options, struct meta **out);

/*
 * For repair: opens read-only whatever is left of a database, with no regard
 * to the copy. Its counters are all 0 if they cannot be read.
 */
int meta_open_remains(const struct meta_options *options, struct meta **out);

/*
 * For a database from meta_open_remains(). If a damaged WAL frame keeps durable
 * commits from being recovered, returns the highest of them. Otherwise returns
 * 0.
 */
uint64_t meta_lost_commit(struct meta *meta);

/* Whether lost commits are the reason why meta_open() returned -EUCLEAN. */
bool meta_has_lost_commits(const struct meta_options *options);

/*
 * Counts the calls that the host has failed, for all connections to this
 * database. An -EIO during which the count did not change means damage.
 */
uint64_t meta_read_failures(struct meta_db *db);

/* Does not checkpoint. Readers must be closed first. Accepts NULL. */
void meta_close(struct meta *meta);

/* The writing connection, which only reads if the store is read-only. */
struct meta_db *meta_writer(struct meta *meta);

/* Another connection, which sees what is committed. Any thread may ask. */
int meta_reader_open(struct meta *meta, struct meta_db **out);
void meta_reader_close(struct meta_db *reader);

/* A connection keeps up to 16 MiB of the database in memory, unless told so. */
int meta_reader_limit_cache(struct meta_db *reader, uint32_t bytes);

/* Holds `reader` to the present commit until closed. Blocks checkpoints. */
int meta_reader_freeze(struct meta_db *reader);

int meta_begin(struct meta *meta);

/* The counters, with the open transaction's changes. Saved by the commit. */
struct meta_counters *meta_counters(struct meta *meta);

/* Commits if `err` is 0. Otherwise, or on failure, rolls back. */
int meta_commit(struct meta *meta, int err);

/* The committed bytes in the WAL. */
uint64_t meta_wal_bytes(struct meta *meta);
uint64_t meta_database_bytes(struct meta *meta);

enum meta_checkpoint {
	CHECKPOINT_BUSY, /* keep the WAL's blocks, to be written again */
	CHECKPOINT_IDLE, /* also shrink the WAL, and the copy if it is loose */
	CHECKPOINT_TIDY, /* the same, however long the copy takes */
};

/*
 * Moves the WAL into the database and the copy. Afterwards no current copy
 * points at a pack that the database does not. If a new copy is due, it makes
 * a bounded part of that. -EBUSY if a reader is in the way.
 */
int meta_checkpoint(struct meta *meta, enum meta_checkpoint how);

/* A copy that is not current is rebuilt by checkpoints, once there is room. */
enum copy_state {
	COPY_CURRENT,
	COPY_DISCARDED, /* for lack of room */
	COPY_STALE,	/* found missing, damaged or out of date */
};

/* Any thread may ask these three. */
enum copy_state meta_copy_state(struct meta *meta);
bool meta_copy_is_current(struct meta *meta);
bool meta_copy_is_being_remade(struct meta *meta);

/* Makes the next checkpoints write the copy anew. */
void meta_copy_distrust(struct meta *meta);

/* Discards the copy now, if that returns space. It needs none itself. */
int meta_copy_give_up(struct meta *meta);

/* How much of the database is free pages. */
int meta_free_bytes(struct meta *meta, uint64_t *out);

/*
 * Inside a transaction: drops up to `bytes` of free pages off the file,
 * and fewer where each takes long to find.
 */
int meta_shrink(struct meta *meta, uint64_t bytes);

#endif
