/*
 * The tables, a struct for each. Format: docs/format.md, "The database".
 *
 * A `get` gives -ENOENT for a missing row. A `list` fills at most `capacity`
 * rows and returns how many. A row that breaks the format gives -EIO, so what
 * is returned can be used as an index or a name. A `put` or a `delete` needs
 * an open transaction, and keeps the counters and the packs' accounts right.
 */
#ifndef META_ROWS_H
#define META_ROWS_H

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "base/format.h"

struct meta_db;

enum counter {
	COUNTER_COMMIT,
	COUNTER_COPIED, /* the commit in the copy when this one began, or 0 */
	COUNTER_IN_USE, /* 1 from a writer's start to its clean end */
	COUNTER_NEXT_INO,
	COUNTER_NEXT_COOKIE,
	COUNTER_NEXT_RUN,
	COUNTER_NEXT_PACK,
	COUNTER_OPEN_PACK, /* packs before this one are sealed */
	/* The store's default policy, which meta/policy.h reads and writes. */
	COUNTER_POLICY_CODEC,
	COUNTER_POLICY_CODEC_LEVEL,
	COUNTER_POLICY_LEVEL,
	COUNTER_POLICY_AGE,
	COUNTER_POLICY_SOLID,
	COUNTER_POLICY_CHANGES,	 /* commits that changed it, or any file's */
	COUNTER_OPTIMIZER_RUN,	 /* no run before this one waits for it */
	COUNTER_OPTIMIZER_KEY,	 /* of the policies under which that holds */
	COUNTER_OPTIMIZER_SAVED, /* bytes, in the life of the store */
	COUNTER_CAP_BYTES,	 /* on the store's size, or 0 */
	/* From here on, sums that can be derived from the tables. */
	COUNTER_INODES, /* with at least one link, as are the next three */
	COUNTER_FILES,	/* regular */
	COUNTER_LOGICAL_BYTES,
	COUNTER_PACK_BYTES,
	COUNTER_SHARED_BYTES,
	COUNTER_PAGES, /* + enum codec_id: live pages, or holes */
	COUNTER_BYTES = COUNTER_PAGES + CODEC_COUNT, /* + enum codec_id */
	COUNTER_COUNT = COUNTER_BYTES + CODEC_COUNT
};

struct meta_counters {
	uint64_t of[COUNTER_COUNT];
};

/* Returns the counter's name in the table. */
const char *meta_counter_name(enum counter counter);

int meta_counters_get(struct meta_db *db, struct meta_counters *out);

/* The bytes of all live encoded pages. */
uint64_t meta_stored_bytes(const struct meta_counters *counters);

struct blob {
	uint8_t *bytes; /* from malloc(), or NULL if empty */
	size_t size;
};

int blob_copy(struct blob *to, const void *bytes, size_t size);

struct meta_inode {
	uint64_t ino;
	uint32_t mode, nlink, uid, gid;
	uint64_t size;	/* of a directory: how many entries */
	uint64_t pages; /* that extents map, lost ones too */
	union {
		uint64_t parent;	    /* of a directory */
		uint64_t overwritten_pages; /* of a file, since it was empty */
	};
	uint64_t rdev;
	struct timespec atime, mtime, ctime;
	bool trimming; /* extents past `size` are still to be removed */
	struct blob target, xattrs;
};

/* Release what `get` and `copy` return. */
int meta_inode_get(struct meta_db *db, uint64_t ino, struct meta_inode *out);
/* Reads the inodes in [ino, end_ino), up to any damage. Returns how many. */
int meta_inode_get_range(struct meta_db *db, uint64_t ino, uint64_t end_ino,
			 struct meta_inode *out);
int meta_inode_copy(struct meta_inode *to, const struct meta_inode *from);
void meta_inode_release(struct meta_inode *inode);
int meta_inode_put(struct meta_db *db, const struct meta_inode *inode);
int meta_inode_delete(struct meta_db *db, uint64_t ino);

/* Adds `sign`, 1 or -1, times the inode's part in the counters. */
void meta_inode_count(const struct meta_inode *inode, int sign,
		      struct meta_counters *counters);

/* The first inode after `ino` that has no links or is being trimmed. */
int meta_orphan_next(struct meta_db *db, uint64_t ino, uint64_t *out);

/* Cookies 1 and 2 are "." and "..", which have no rows. */
enum { FIRST_COOKIE = 3 };

struct meta_dirent {
	uint64_t parent, cookie, ino;
	uint8_t type; /* DT_REG and so on */
	char name[NAME_BYTES_MAX + 1];
};

/* 0, or why these bytes cannot name an entry. */
int meta_name_check(const char *name, size_t size);

int meta_dirent_get(struct meta_db *db, uint64_t parent, const char *name,
		    struct meta_dirent *out);
/* In the order of their cookies, after `cookie`. */
int meta_dirent_list(struct meta_db *db, uint64_t parent, uint64_t cookie,
		     struct meta_dirent *out, int capacity);
/* Replaces any entry of the same name. */
int meta_dirent_put(struct meta_db *db, const struct meta_dirent *dirent);
int meta_dirent_delete(struct meta_db *db, uint64_t parent, const char *name);

/* The run of an extent whose pages are gone. Its index is 0. */
enum { RUN_LOST = 0 };

/* No id reaches this, so one fits in a word beside an index. */
#define META_ID_LIMIT (1ULL << 56)

struct meta_extent {
	uint64_t ino, page, run;
	uint32_t count, index;
};

/* Those that start in [page, end_page), in order. They never overlap. */
int meta_extent_list(struct meta_db *db, uint64_t ino, uint64_t page,
		     uint64_t end_page, struct meta_extent *out, int capacity);
/* Follow these two with meta_run_settle() for each run touched. */
int meta_extent_put(struct meta_db *db, const struct meta_extent *extent);
int meta_extent_delete(struct meta_db *db, uint64_t ino, uint64_t page);

/* Which pages of `run` extents map at all, and which more than once. */
int meta_extent_usage(struct meta_db *db, uint64_t run, uint32_t *live_out,
		      uint32_t *shared_out);

struct meta_run {
	uint64_t id, pack;
	uint32_t offset;
	uint32_t live, shared; /* a bit for each page */
	uint8_t kind;
	uint8_t effort; /* the highest zstd level tried on its pages */
	uint8_t count;
	/*
	 * A page that a move dropped is all zero. In a solid run the encoded
	 * sizes are shares of the frame. Either way they sum to the run's size.
	 */
	struct page_info pages[RUN_PAGES];
};

/* A bit for each of `count` pages from `index`. */
static inline uint32_t run_mask(unsigned index, unsigned count)
{
	return (uint32_t)(((1ULL << count) - 1) << index);
}

#define RUN_ALL UINT32_MAX

/* The encoded bytes of the pages in `mask`. */
uint32_t meta_run_bytes(const struct meta_run *run, uint32_t mask);

int meta_run_get(struct meta_db *db, uint64_t id, struct meta_run *out);
/* The first run after `id`: in the store, or in one pack. */
int meta_run_next(struct meta_db *db, uint64_t id, struct meta_run *out);
int meta_run_next_in_pack(struct meta_db *db, uint64_t pack, uint64_t id,
			  struct meta_run *out);

/*
 * Stores `run` in place of `old`, which is NULL for a new one, with the masks
 * that its extents now give it. A run that nothing maps is deleted.
 */
int meta_run_put(struct meta_db *db, const struct meta_run *old,
		 const struct meta_run *run);

/* Brings the masks of a stored run up to date. A missing run is no error. */
int meta_run_settle(struct meta_db *db, uint64_t id);

/* Adds `sign`, 1 or -1, times the run's part in the counters. */
void meta_run_count(const struct meta_run *run, int sign,
		    struct meta_counters *counters);

/* Decodes a stored page table for a run whose kind is set. Takes any bytes. */
int meta_run_parse_table(struct meta_run *run, const void *table, size_t size);

struct meta_pack {
	uint64_t id;
	uint32_t bytes; /* up to the end of its last committed run */
	uint32_t live_bytes;
};

int meta_pack_get(struct meta_db *db, uint64_t id, struct meta_pack *out);
int meta_pack_list(struct meta_db *db, uint64_t after_id, struct meta_pack *out,
		   int capacity);
/* Those with no live bytes. */
int meta_pack_list_dead(struct meta_db *db, uint64_t after_id,
			struct meta_pack *out, int capacity);
/* Makes sure that the pack has a row, of at least `bytes`. */
int meta_pack_grow(struct meta_db *db, uint64_t id, uint32_t bytes);
int meta_pack_add_live(struct meta_db *db, uint64_t id, int64_t bytes);
int meta_pack_delete(struct meta_db *db, uint64_t id);

#endif
