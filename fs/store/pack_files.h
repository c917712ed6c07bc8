/*
 * Descriptors for reading packs. A pinned pack stays readable after it is
 * deleted, which is all that protects a reader from reclaim. Any thread.
 *
 * Only a share of the process's descriptors is used, so that reading many
 * packs leaves enough for writing.
 */
#ifndef FS_STORE_PACK_FILES_H
#define FS_STORE_PACK_FILES_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

struct pack_file {
	uint64_t id;
	int fd;
	atomic_uint pins;
	struct pack_file *next; /* kept in the same place */
};

enum { PACK_FILES_KEPT = 256 };

struct pack_files {
	pthread_mutex_t lock;
	int dir_fd;	   /* borrowed */
	unsigned pins_max; /* how many packs one reader may pin at a time */
	unsigned count, count_max; /* only pinned files are kept beyond it */
	unsigned hand;		   /* the next place to drop idle files from */
	struct pack_file *kept[PACK_FILES_KEPT];
};

void pack_files_init(struct pack_files *files, int dir_fd);
void pack_files_destroy(struct pack_files *files);

/* NULL, with errno set, if the pack cannot be opened. */
struct pack_file *pack_files_pin(struct pack_files *files, uint64_t id);

/* Accepts NULL. */
void pack_file_unpin(struct pack_file *file);

/* Deletes the pack. The caller syncs the directory. */
int pack_files_delete(struct pack_files *files, uint64_t id);

#endif
