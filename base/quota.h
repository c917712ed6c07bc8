/*
 * Makes a store's directory behave as a disk of a given size. Every call that
 * makes one of its files longer goes through here, and fails with -ENOSPC if
 * `du` might then exceed the limit.
 *
 * The few files beside the packs are measured again whenever space seems to
 * have run out, so they may shrink or go unannounced. Packs are too many for
 * that. They are measured once, and every change to their size is made here.
 *
 * Threads: any. Under a limit the calls take turns, and hold a lock across I/O.
 * From quota_room() on, they accept a NULL quota, which has no limit.
 */
#ifndef BASE_QUOTA_H
#define BASE_QUOTA_H

#include <stddef.h>
#include <stdint.h>

#include "base/util.h"

#define QUOTA_NONE UINT64_MAX

/* For what grows without asking: directories, and small files of fixed size. */
#define QUOTA_SLACK_BYTES (512 * KIB)

struct quota;

/* Starts with QUOTA_NONE. `dir_fd` is borrowed. NULL without memory. */
struct quota *quota_new(int dir_fd);
void quota_free(struct quota *quota);

/* A limit below what is used stops all growth, and removes nothing. */
void quota_set_limit(struct quota *quota, uint64_t bytes);

/* Also counts this file, which has no name. `fd` is borrowed. */
void quota_count_unnamed(struct quota *quota, int fd);

/* What the store takes: a little more than `du` says. Needs a limit. */
int quota_measure(struct quota *quota, uint64_t *bytes_out);

/* By how much the store may grow. INT64_MAX if there is no limit. */
uint64_t quota_room(struct quota *quota);

/* As in base/io.h, for any file but a pack. */
int quota_write(struct quota *quota, int fd, const void *bytes, size_t size,
		uint64_t offset);
int quota_allocate(struct quota *quota, int fd, uint64_t from_bytes,
		   uint64_t to_bytes);

/* The same for a pack, which is written only where it has been allocated. */
int quota_allocate_pack(struct quota *quota, int fd, uint64_t from_bytes,
			uint64_t to_bytes);
int quota_truncate_pack(struct quota *quota, int fd, uint64_t size);
int quota_remove_pack(struct quota *quota, int packs_fd, const char *name);

#endif
