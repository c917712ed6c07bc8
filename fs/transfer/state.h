/* What the files behind fs/transfer/transfer.h share. */
#ifndef FS_TRANSFER_STATE_H
#define FS_TRANSFER_STATE_H

#include <linux/limits.h>

#include "base/tree.h"
#include "fs/transfer/transfer.h"
#include "fs/trees/trees.h"

enum {
	BATCH_FILES_MAX = 1024,
	BATCH_PAGES = CODEC_BATCH_PAGES_MAX,
	/* Files up to this size are read together, as one batch. */
	SMALL_FILE_BYTES = 1 * MIB,
};

enum direction { FROM, TO };

struct name {
	struct name *next;
	char path[];
};

/* What the destination holds under a file's name, and so what to do. */
enum verdict { VERDICT_LEAVE, VERDICT_CREATE, VERDICT_REPLACE, VERDICT_KEEP };

/* One of the two copies of a file. */
struct endpoint {
	struct node node;
	const struct span *loaded; /* all of it, or NULL */
};

/* Anything but a directory, with all the names that it has in the tree. */
struct item {
	struct name *names;
	struct stat listed;
	struct endpoint ends[2];
	enum verdict verdict;
	bool damaged;
	bool complete; /* nothing of it is missing from the destination */
	struct stat copy;
};

struct pages {
	uint8_t bytes[BATCH_PAGES * PAGE_BYTES];
	bool damaged[BATCH_PAGES];
};

/* The buffers for the source, or for the destination. */
struct buffers {
	struct pages batch, chunk;
	struct span spans[BATCH_FILES_MAX];
	char xattr_names[XATTR_LIST_MAX], xattr_value[XATTR_SIZE_MAX];
};

struct transfer {
	struct buffers buffers[2];
	struct file_tree *trees[2];
	const char *only_name; /* as in the request */
	bool asked_to_move;
	bool move; /* asked to move, and T5 allows it */
	const struct in_place_move *in_place; /* NULL unless T6 holds */
	bool is_beginning; /* its `begin` has yet to be called */
	struct job_progress *progress;

	struct tree linked;
	struct directory *directories; /* each before its parent */
	bool adopts_top;
	struct item items[BATCH_FILES_MAX];
	size_t item_count;

	uint64_t copied_files, copied_bytes, unchanged_files, removed_files;
	json_t *problems, *damaged;
	/*
	 * Counts the entries of those two lists, and the files that found no
	 * room.
	 */
	uint64_t problem_count;
	uint64_t no_room_count; /* files that found no room */
	int full_err;		/* -ENOSPC or -EDQUOT */
	struct why full_why;	/* about the first of them */

	int err; /* ends the transfer */
	struct why *why;
};

/* run.c */

/* Borrows the trees, and syncs them unless it fails. `in_place` may be NULL. */
int transfer_run(const struct transfer_request *request,
		 const struct in_place_move *in_place, struct file_tree *from,
		 struct file_tree *to, json_t **result_out, struct why *why);

/*
 * Makes one tree durable. Returns false if the transfer has ended, now or
 * earlier.
 */
bool transfer_sync(struct transfer *transfer, enum direction which);

/* report.c */

/* Says what could not be done for one path. */
PRINTF_LIKE(3, 4)
void transfer_note(struct transfer *transfer, const char *path,
		   const char *format, ...);

/*
 * Notes that `what`, such as "cannot read it", failed for one path. Some values
 * of `err` end the whole transfer instead.
 */
void transfer_fail(struct transfer *transfer, const char *path,
		   const char *what, int err);
void transfer_note_damage(struct transfer *transfer, const char *path,
			  uint64_t offset, uint64_t size);

/* Ends the transfer, unless it has ended already or `err` is 0. */
void transfer_abort(struct transfer *transfer, const char *what, int err);

/* Returns false once the transfer has ended, or has been asked to stop. */
bool transfer_goes_on(struct transfer *transfer);

/* Call this before each pass, which meets the remaining problems again. */
void transfer_forget_problems(struct transfer *transfer);
json_t *transfer_result(const struct transfer *transfer);

/* links.c */

/*
 * Gathers the names of files that have several. Returns 1 for each name but a
 * file's first.
 */
int links_add(struct transfer *transfer, const char *path,
	      const struct stat *status);

/*
 * Gives all the names of a file to whoever asks first, and NULL to the rest.
 * -ESTALE if it has gained or lost a link since links_add().
 */
int links_take(struct transfer *transfer, const char *path,
	       const struct stat *status, struct name **out);
void links_clear(struct transfer *transfer);
void names_free(struct name *names);

/* directories.c */

/* Makes it if need be, private and with the source's times. */
int directories_make(struct transfer *transfer, const char *path);

/*
 * The same, and remembers the directory. If it cannot be copied, this notes why
 * and returns false.
 */
bool directories_enter(struct transfer *transfer, const char *path);

/* Gives each that was entered its attributes. */
void directories_finish(struct transfer *transfer);

/* After a sync: removes from the source those that are finished and empty. */
void directories_remove(struct transfer *transfer);
void directories_clear(struct transfer *transfer);

/*
 * Lets its owner list and change a directory. A failure shows when it is used.
 */
void directories_open_up(struct file_tree *tree, const char *path);

/* leftovers.c */

/* Comes first in a move in place that is not the first. */
void leftovers_remove(struct transfer *transfer);

/* attributes.c */

/* Copies the owner, xattrs, mode and times, and notes whatever is not kept. */
void attributes_copy(struct transfer *transfer, const char *path,
		     const struct node *from, struct node *to);

/* Comes before a file's contents, so that they are written as it says. */
void attributes_copy_policy(struct transfer *transfer, const struct node *from,
			    struct node *to);

/* contents.c */

/* Reads the small files that are open in one tree, all at once. */
void contents_load(struct transfer *transfer, enum direction which);

/*
 * Copies the data into a draft. If the draft is not worth keeping, this notes
 * why and returns false.
 */
bool contents_copy(struct transfer *transfer, struct item *item,
		   struct node *draft);

enum match {
	MATCH_SAME,
	MATCH_PART,    /* cut short, or with zeros in places */
	MATCH_UNKNOWN, /* as that, but with bytes where the source is damaged */
	MATCH_OTHER,
};

/*
 * Compares a copy of any type with its source. Returns an enum match or a
 * negative errno.
 */
int contents_compare(struct transfer *transfer, const struct endpoint *from,
		     const struct endpoint *to);

/* files.c */

/* Copies the items, and leaves open the sources of those that are complete. */
void transfer_copy_items(struct transfer *transfer);

/*
 * A damaged copy must be older than its source. It gets the time 0, or a second
 * less than the source if that dates from 1970 or before.
 */
struct timespec transfer_time_of_damaged_copy(const struct stat *source);

/* remove_source.c */

/* Syncs, reads back, and removes the sources of the complete items. */
void transfer_remove_items(struct transfer *transfer);

static inline bool transfer_is_inward(const struct transfer *transfer)
{
	return transfer->in_place && transfer->in_place->inward;
}

static inline bool transfer_is_outward(const struct transfer *transfer)
{
	return transfer->in_place && !transfer->in_place->inward;
}

/* Whether two looks at a file show the same contents. */
static inline bool stat_same_version(const struct stat *a, const struct stat *b)
{
	return a->st_size == b->st_size &&
	       !compare_times(a->st_mtim, b->st_mtim);
}

#endif
