/*
 * One side of a copy: a tree on the host or in a volume, behind one table.
 *
 * A path is "" for the top of the tree, and otherwise like "/a/b". It is
 * followed one name at a time, so it may be of any length.
 *
 * Invariants:
 *   S1  No symlink is followed, so nothing outside the tree is reached.
 *   S2  A directory gets its times back before another one is entered, so a
 *       crash leaves at most one with the time of our own changes.
 *
 * Threads: one at a time for each side.
 */
#ifndef FS_TREES_TREES_H
#define FS_TREES_TREES_H

#include "base/host.h"
#include "fs/files/files.h"

/* An open file of any type. It is closed when zeroed. */
struct node {
	const struct side_ops *ops;
	struct side *side;
	int64_t id;	  /* a descriptor or an inode number */
	bool unreadable;  /* the descriptor only names the file */
	struct stat stat; /* as of opening or the last refresh */
};

/* Part of a regular file, from a page's start, to be read. */
struct span {
	const struct node *node;
	uint64_t offset;
	size_t size;
	uint8_t *bytes; /* receives whole pages, zero past `size` */
	bool *damaged;	/* all false; set for each page given as zeros */
	int err;	/* -ESTALE if the file has shrunk */
};

typedef int side_name_visit(void *arg, const char *name);

struct side_ops {
	int (*stat)(const struct node *dir, const char *name, struct stat *out);
	/*
	 * -ESTALE if it is not of this type. A directory may give -EXDEV for a
	 * mountpoint, -EDEADLK for the store, and -EALREADY for another in use.
	 */
	int (*open)(const struct node *dir, const char *name, mode_t type,
		    struct node *out);
	int (*refresh)(struct node *node);
	void (*close)(struct node *node);
	int (*list)(const struct node *dir, side_name_visit *visit, void *arg);

	/* As files_seek(). */
	int64_t (*seek)(const struct node *node, uint64_t offset, int whence);
	/* At most CODEC_BATCH_PAGES_MAX pages in all, which must be synced. */
	void (*read)(struct side *side, struct span *spans, size_t count);
	int (*read_link)(const struct node *node, char *target);
	ssize_t (*list_xattrs)(const struct node *node, char *names,
			       size_t capacity);
	ssize_t (*get_xattr)(const struct node *node, const char *name,
			     void *value, size_t capacity);

	/* A NULL `value` removes it. */
	int (*set_xattr)(const struct node *node, const char *name,
			 const void *value, size_t size);
	/* As files_set(), and refreshes the node. Both times go together. */
	int (*set)(struct node *node, const struct stat *values,
		   unsigned which);
	int (*write)(const struct node *node, uint64_t offset,
		     const void *bytes, size_t size);

	/* What these two make is private. A side has one draft at a time. */
	int (*make_directory)(const struct node *dir, const char *name);
	int (*begin_draft)(const struct node *dir, const struct stat *like,
			   const char *target, struct node *out);
	/* Gives it a name that is free. Failure or NULL deletes it. */
	int (*end_draft)(const struct node *draft, const struct node *dir,
			 const char *name);
	int (*link)(const struct node *node, const struct node *dir,
		    const char *name);
	int (*remove)(const struct node *dir, const char *name, mode_t type);

	int (*sync)(struct side *side);
	/*
	 * After a sync, or on a side that needs them: makes sure of one node.
	 */
	int (*flush)(const struct node *node);
	/* Has what is durable of it read from the disk next time. */
	void (*uncache)(const struct node *node);
	/*
	 * -ETXTBSY if a program can write to it; -ENOLCK if there is no
	 * telling.
	 */
	int (*check_writers)(const struct node *node);
	/* Tries to have `wanted_bytes` free, and returns how many are. */
	uint64_t (*make_room)(struct side *side, uint64_t wanted_bytes);
	/* How much to read of one file at a time. */
	size_t (*chunk_pages)(struct side *side);
};

/*
 * On the way to a deep directory, every so many are kept open. A walk that
 * comes back up goes down again from the nearest, and not from the top.
 */
enum { LANDING_LEVELS = 64, LANDINGS_MAX = 32 };

struct landing {
	struct node dir;
	size_t path_bytes;
};

struct side {
	struct node top;
	struct landing landings[LANDINGS_MAX];
	size_t landing_count;
	struct node dir;   /* where the last path led, unless to one of those */
	size_t dir_levels; /* below the last landing, or else the top */
	char *dir_path;
	bool dir_changed;
	struct stat dir_before;
	const struct host_kind *host; /* NULL for a volume */
	/* A sync covers only what was flushed. Directories are, on leaving. */
	bool needs_flushes;
	int flush_err;
};

/*
 * `store`, unless NULL, is borrowed, and is never entered.
 * The top of the tree may be reached through a symlink.
 */
int side_open_host(const char *path, const struct store *store,
		   struct side **out);

/* These three are for a side from side_open_host(). */

/* Where it has no store: one more directory that is never entered. */
void side_host_avoid(struct side *side, const struct stat *dir);

/* Fails as opening the top would, if it were a directory further down. */
int side_host_check_top(struct side *side);

/* Before any draft. The same `source` and store give the same name. */
void side_host_name_drafts(struct side *side, const char *source);

/* `volume` is borrowed. */
int side_open_volume(struct volume *volume, struct side **out);

/*
 * Before any other use: has the directory at `path` be the top. If `make`, it
 * and its parents may be missing.
 */
int side_narrow(struct side *side, const char *path, bool make);

/* Does not sync. Accepts NULL. */
void side_close(struct side *side);

/* Where a path is. Valid until the next call that takes a path. */
struct spot {
	const struct node *dir;
	const char *name;
};

/* For making or removing the entry. */
int side_reach(struct side *side, const char *path, struct spot *out);

int side_stat(struct side *side, const char *path, struct stat *out);
int side_open(struct side *side, const char *path, mode_t type,
	      struct node *out);
int side_remove(struct side *side, const char *path, mode_t type);

/* Makes every change so far durable. */
int side_sync(struct side *side);

/* strerror(), but with the meanings above. */
const char *side_strerror(int err);

/* Accepts a closed node. */
void node_close(struct node *node);

/* The first page from `offset` on that may hold data; else the file's size. */
uint64_t node_next_data(const struct node *node, uint64_t offset);

bool node_is_sparse(const struct node *node);

static inline bool stat_same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

enum { WALK_SKIP = 1, WALK_DEPTH_MAX = 2048 };

/* A negative errno from any of these ends the walk and is returned from it. */
struct walker {
	/* The top comes first. WALK_SKIP passes over a directory's contents. */
	int (*visit)(void *arg, const char *path, const struct stat *status);
	/* For what cannot be looked at, or listed to its end. */
	int (*fail)(void *arg, const char *path, int err);
	void *arg;
};

/* Visits all that a tree holds, depth first, in the order of the names. */
int walk(struct side *side, const struct walker *walker);

#endif
