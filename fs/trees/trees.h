/*
 * A tree of files on the host or in a volume, behind one table of operations. A
 * transfer has one as its source and one as its destination.
 *
 * A path is "" for the top of the tree, and otherwise like "/a/b". It is
 * followed one name at a time, so it may be of any length.
 *
 * Invariants:
 *   S1  No symlink is followed, so nothing outside the tree is reached.
 *   S2  A directory gets its times back before another one is entered, so a
 *       crash leaves at most one with the time of our own changes.
 *
 * Threads: one at a time for each tree.
 */
#ifndef FS_TREES_TREES_H
#define FS_TREES_TREES_H

#include "base/host.h"
#include "fs/files/files.h"

/* An open file of any type. It is closed when zeroed. */
struct node {
	const struct file_tree_ops *ops;
	struct file_tree *tree;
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

typedef int file_tree_name_visit(void *arg, const char *name);

struct file_tree_ops {
	int (*stat)(const struct node *dir, const char *name, struct stat *out);
	/*
	 * Returns -ESTALE if the file is not of this type. For a directory it
	 * may return -EXDEV for a mountpoint, -EDEADLK for the store itself,
	 * and -EALREADY for another store that is in use.
	 */
	int (*open)(const struct node *dir, const char *name, mode_t type,
		    struct node *out);
	int (*refresh)(struct node *node);
	void (*close)(struct node *node);
	int (*list)(const struct node *dir, file_tree_name_visit *visit,
		    void *arg);

	/* As files_seek(). */
	int64_t (*seek)(const struct node *node, uint64_t offset, int whence);
	/*
	 * Reads at most CODEC_BATCH_PAGES_MAX pages in all. The files must have
	 * been synced.
	 */
	void (*read)(struct file_tree *tree, struct span *spans, size_t count);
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

	/*
	 * These two make files that only the caller can reach. A draft is a new
	 * file without its final name, and a tree has one draft at a time.
	 */
	int (*make_directory)(const struct node *dir, const char *name);
	int (*begin_draft)(const struct node *dir, const struct stat *like,
			   const char *target, struct node *out);
	/*
	 * Gives the draft a name, which must be free. If that fails, or `name`
	 * is NULL, the draft is deleted.
	 */
	int (*end_draft)(const struct node *draft, const struct node *dir,
			 const char *name);
	int (*link)(const struct node *node, const struct node *dir,
		    const char *name);
	int (*remove)(const struct node *dir, const char *name, mode_t type);

	int (*sync)(struct file_tree *tree);
	/*
	 * Makes one node durable. Use it after a sync, or in a tree that has
	 * `needs_flushes`.
	 */
	int (*flush)(const struct node *node);
	/*
	 * Drops the file from the host's cache, so that the next read comes
	 * from the disk.
	 */
	void (*uncache)(const struct node *node);
	/*
	 * Returns -ETXTBSY if a program has the file open for writing, and
	 * -ENOLCK if that cannot be found out.
	 */
	int (*check_writers)(const struct node *node);
	/* Tries to have `wanted_bytes` free, and returns how many are. */
	uint64_t (*make_room)(struct file_tree *tree, uint64_t wanted_bytes);
	/* How much to read of one file at a time. */
	size_t (*chunk_pages)(struct file_tree *tree);
};

/*
 * On the way to a deep directory, every 64th directory is kept open as a
 * waypoint. A walk that comes back up goes down again from the nearest
 * waypoint, and not from the top.
 */
enum { WAYPOINT_LEVELS = 64, WAYPOINTS_MAX = 32 };

struct waypoint {
	struct node dir;
	size_t path_bytes;
};

struct file_tree {
	struct node top;
	struct waypoint waypoints[WAYPOINTS_MAX];
	size_t waypoint_count;
	/*
	 * The directory of the last path, unless that is a waypoint or the top.
	 */
	struct node dir;
	size_t dir_levels; /* below the last waypoint, or the top */
	char *dir_path;
	bool dir_changed;
	struct stat dir_before;
	const struct host_kind *host; /* NULL for a volume */
	/*
	 * Set if a sync covers only the files that were flushed. A directory is
	 * then flushed when it is left.
	 */
	bool needs_flushes;
	int flush_err;
};

/*
 * `store`, unless NULL, is borrowed, and is never entered.
 * The top of the tree may be reached through a symlink.
 */
int file_tree_open_host(const char *path, const struct store *store,
			struct file_tree **out);

/* These four are only for a tree from file_tree_open_host(). */

/*
 * Adds a directory that is never entered. The tree must have been opened
 * without a store.
 */
void file_tree_host_avoid(struct file_tree *tree, const struct stat *dir);

/* Fails as opening the top would, if it were a directory further down. */
int file_tree_host_check_top(struct file_tree *tree);

/*
 * Chooses the name of drafts. Call it before the first one. The same `source`
 * and store give the same name, so a later run can remove a draft that was
 * left.
 */
void file_tree_host_name_drafts(struct file_tree *tree, const char *source);
const char *file_tree_host_draft_name(struct file_tree *tree);

/* `volume` is borrowed. */
int file_tree_open_volume(struct volume *volume, struct file_tree **out);

/*
 * Makes the directory at `path` the top of the tree. Call it before any other
 * use. If `make` is set, the directory and its parents are made if they are
 * missing.
 */
int file_tree_narrow(struct file_tree *tree, const char *path, bool make);

/* Does not sync. Accepts NULL. */
void file_tree_close(struct file_tree *tree);

/*
 * The directory and the last name of a path. They are valid until the next call
 * that takes a path.
 */
struct location {
	const struct node *dir;
	const char *name;
};

/* Locates a path whose entry the caller is about to make or remove. */
int file_tree_reach(struct file_tree *tree, const char *path,
		    struct location *out);

int file_tree_stat(struct file_tree *tree, const char *path, struct stat *out);
int file_tree_open(struct file_tree *tree, const char *path, mode_t type,
		   struct node *out);
int file_tree_remove(struct file_tree *tree, const char *path, mode_t type);

/* Makes every change so far durable. */
int file_tree_sync(struct file_tree *tree);

/* strerror(), but with the meanings above. */
const char *file_tree_strerror(int err);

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
	const char *only_name; /* if set, the one entry of the top to visit */
};

/* A `fail` for a walk whose failures a later one will meet and report. */
int walk_pass_over(void *arg, const char *path, int err);

/* Visits all that a tree holds, depth first, in the order of the names. */
int walk(struct file_tree *tree, const struct walker *walker);

#endif
