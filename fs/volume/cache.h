/*
 * The objects that a volume keeps in memory. A clean object matches the
 * database, and may be evicted. A changed one belongs to an epoch.
 */
#ifndef FS_VOLUME_CACHE_H
#define FS_VOLUME_CACHE_H

#include <sys/queue.h>

#include "base/ranges.h"
#include "base/tree.h"
#include "meta/rows.h"

struct epoch;
struct volume;

enum cached_kind {
	CACHED_INODE,	/* keyed by ino and 0 */
	CACHED_ENTRY,	/* by parent and cookie */
	CACHED_SEGMENT, /* by ino and first page */
	CACHED_RUN,	/* by id and 0 */
	CACHED_KINDS
};

/* The first member of each kind's struct. */
struct cached {
	struct tree_node node;
	TAILQ_ENTRY(cached) link;
	struct epoch *epoch; /* the last to change it; NULL if clean */
	uint32_t bytes;
	uint8_t kind;
	uint16_t turn; /* the cache's, when it was last looked up */
};

TAILQ_HEAD(cached_list, cached);

struct inode {
	struct cached cached;
	struct meta_inode row;
	uint64_t trimmed_page; /* a trim has cleared all before this */
	/* The bytes that the latest writes covered, each following the last. */
	uint64_t streak_start, streak_end;
	struct range
		holes; /* pages that are known to be holes; see segments.c */
	bool removed;
};

/*
 * A name keeps its cookie while it is cached, even if it is given to another
 * inode.
 */
struct entry {
	struct cached cached;
	RB_ENTRY(entry) by_name;
	uint64_t ino; /* 0 if there is no such name */
	uint8_t type;
	char name[NAME_BYTES_MAX + 1]; /* allocated only as far as it goes */
};

struct segment {
	struct cached cached;
	uint64_t slots[SEGMENT_PAGES]; /* see segments.h */
};

struct run {
	struct cached cached;
	struct meta_run row; /* its masks may be out of date */
	uint64_t from_pack;  /* of a move */
};

struct cache {
	struct tree trees[CACHED_KINDS];
	RB_HEAD(entry_names, entry) names;
	struct cached_list clean; /* the least recently used first */
	uint64_t clean_bytes;
	struct tree holds;	  /* kept by inodes.c */
	struct tree deletions;	  /* kept by deletions.c */
	uint64_t next_missed_ino; /* if inodes are being asked for in order */
	/* This grows each time that the lock is taken, for asserting V3. */
	uint16_t turn;
	uint16_t admitted_turn; /* in which a change was last admitted */
	/*
	 * For audit.c: what the committed rows of the cached inodes add to the
	 * counters, and how the closing epoch should change that.
	 */
	struct meta_counters committed, closing;
};

/* These return the kind's own struct, or NULL if it is not cached. */
void *cache_find(struct cache *cache, enum cached_kind kind, uint64_t major,
		 uint64_t minor);
struct entry *cache_find_name(struct cache *cache, uint64_t parent,
			      const char *name);

/* Takes over a clean object from malloc(), with `kind` and `bytes` set. */
void cache_add(struct cache *cache, struct cached *object, uint64_t major,
	       uint64_t minor);

/* Frees a clean object. */
void cache_drop(struct cache *cache, struct cached *object);

/* Makes it part of the open epoch. */
void cache_change(struct volume *volume, struct cached *object);

/* Gives a clean object to `epoch`, at the end of its `list`. */
void cache_hand_over(struct volume *volume, struct cached *object,
		     struct epoch *epoch, struct cached_list *list);

/* Once an epoch has committed, makes its objects clean or frees them. */
void cache_settle(struct volume *volume, struct epoch *epoch);

void cache_resize(struct cache *cache, struct cached *object, uint32_t bytes);

/* The first frees clean objects beyond the limit, and the second frees all. */
void cache_evict(struct cache *cache);
void cache_clear(struct cache *cache);

/* Copies are in no cache. cached_copy() returns NULL without memory. */
struct cached *cached_copy(const struct cached *object);
void cached_list_free(struct cached_list *list);

#endif
