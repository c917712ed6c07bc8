/*
 * Every read of a pack's bytes goes through this file, either to a file in the
 * store's directory or to a struct pack_source.
 *
 * A reader first pins the pack, which keeps its descriptor open. A pinned pack
 * stays readable after it is deleted, and that is all that protects a reader
 * from reclaim. Only a share of the process's descriptors is kept open, so that
 * reading many packs leaves enough for writing.
 *
 * Threads: any number may call at once.
 */
#ifndef FS_STORE_PACK_FILES_H
#define FS_STORE_PACK_FILES_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/quota.h"
#include "fs/store/pack_source.h"
#include "fs/store/store.h"

struct pack_file {
	uint64_t id;
	atomic_int fd; /* -1 until opened, or if there is a `source` */
	struct pack_source *source;
	atomic_uint pins;
	/*
	 * These tell when the pack is read so densely that reading more pays.
	 */
	_Atomic int64_t counted_since_ns;
	atomic_uint small_reads;
	_Atomic uint64_t hinted_windows; /* a bit for each */
	struct pack_file *next;		 /* in the same bucket of `kept` */
};

enum { PACK_FILES_KEPT = 256 };

struct pack_files {
	pthread_mutex_t lock;
	int dir_fd;		    /* borrowed */
	struct pack_source *source; /* borrowed; NULL to read from `dir_fd` */
	unsigned pins_max; /* how many packs one reader may pin at a time */
	atomic_uint count;
	unsigned count_max; /* only pinned files are kept beyond it */
	unsigned hand;	    /* the next bucket to close idle files in */
	struct pack_file *kept[PACK_FILES_KEPT];
};

/* Reads the packs that are in a directory. */
void pack_files_init(struct pack_files *files, int dir_fd);

/* Reads the packs of `store`, wherever they are. */
void pack_files_init_for(struct pack_files *files, const struct store *store);

void pack_files_destroy(struct pack_files *files);

/* Returns NULL, with errno set, if the pack cannot be opened. */
struct pack_file *pack_files_pin(struct pack_files *files, uint64_t id);

/*
 * These are the two halves of that. The first does no I/O, so it may be called
 * under a lock, and returns NULL without memory. The second must come before
 * the pack is read.
 */
struct pack_file *pack_files_pin_unopened(struct pack_files *files,
					  uint64_t id);
int pack_files_open(struct pack_files *files, struct pack_file *file);

/* Whether opening or reading failed for lack of something, and not damage. */
static inline bool pack_error_is_starvation(int err)
{
	return err == -ENOMEM || err == -EMFILE || err == -ENFILE;
}

/* Accepts NULL. */
void pack_file_unpin(struct pack_file *file);

/* Returns -ENODATA if the pack ends before `size` bytes. */
int pack_file_read(struct pack_file *file, void *bytes, size_t size,
		   uint64_t offset);

/* Says that what was read there is damaged. */
void pack_file_reject(const struct pack_file *file, uint64_t offset,
		      uint64_t size);

/* Says that a range will be read soon. It does not wait, and cannot fail. */
void pack_files_prefetch(struct pack_files *files, uint64_t id, uint64_t offset,
			 uint64_t size);

/* Deletes the pack. The caller syncs the directory. */
int pack_files_delete(struct pack_files *files, uint64_t id,
		      struct quota *quota);

#endif
