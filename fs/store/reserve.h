/*
 * The reserve: a preallocated file that holds nothing. It is given back to the
 * host, a little at a time, when a commit or a move finds the disk full.
 * Where fallocate(2) reserves nothing, as on ZFS, it is written with noise.
 * Any thread may call.
 */
#ifndef FS_STORE_RESERVE_H
#define FS_STORE_RESERVE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/format.h"
#include "base/quota.h"
#include "base/util.h"

/* At rest. fs/volume/budget.h says what each part is for. */
#define RESERVE_BYTES (PACK_BYTES + 8 * MIB)

struct reserve {
	pthread_mutex_t lock;
	int fd;
	_Atomic uint64_t bytes; /* may be read without the lock */
	atomic_bool is_written; /* since the host reserves nothing */
	struct quota *quota;	/* NULL once opened, and may be set then */
};

int reserve_open(struct reserve *reserve, int dir_fd);

/*
 * For one whose `fd` is -1 at first: gives it a file with no name, unless it
 * has one already.
 */
int reserve_open_unnamed(struct reserve *reserve, int dir_fd,
			 struct quota *quota);
void reserve_close(struct reserve *reserve);

/* Grows it to at least `bytes`, or as far towards that as the disk allows. */
int reserve_fill(struct reserve *reserve, uint64_t bytes);

/* The same up to its size at rest, for a store whose reserve is not open. */
int reserve_make(int dir_fd);

/* Shrinks it to at most `bytes`. */
int reserve_trim(struct reserve *reserve, uint64_t bytes);

/*
 * Empties the store's reserve if a snapshot or a reflink on the host shares its
 * blocks, since giving those up would free nothing.
 */
int reserve_drop_if_shared(struct reserve *reserve, int dir_fd);

/* Gives up one step, unless no more than `floor_bytes` are left. */
bool reserve_release(struct reserve *reserve, uint64_t floor_bytes);

#endif
