/* What statfs(2) shows: the host's space, within the volume's bounds. */
#include "fs/volume/backing.h"
#include "fs/volume/commit.h"
#include "fs/volume/kept.h"

enum {
	/* Inodes are limited only by space, at about this much for each. */
	INODE_BYTES = 256,
	INODES_MAX = INT32_MAX,
};

/* Space that is held for nothing is free, and what must be held is not. */
struct holdings {
	uint64_t surplus_bytes, lacking_bytes;
};

static uint64_t net_bytes(uint64_t bytes, struct holdings holdings)
{
	bytes += holdings.surplus_bytes;
	return bytes - MIN(bytes, holdings.lacking_bytes);
}

static int find_space(struct volume *volume, struct holdings holdings,
		      struct host_space *out)
{
	uint64_t cap = volume_get_cap(volume).bytes, used = 0;
	int err = kept_host_space(volume, out);

	if (!err && cap)
		err = quota_measure(volume->quota, &used);
	if (err)
		return err;
	if (!cap && !out->bytes) {
		*out = (struct host_space){ 0 };
		return 0;
	}

	out->free_bytes = net_bytes(out->free_bytes, holdings);
	out->available_bytes = net_bytes(out->available_bytes, holdings);
	if (!cap)
		return 0;

	/* `df` takes what is not free for used, so that is the store's size. */
	holdings.lacking_bytes += used;
	out->bytes = cap;
	out->free_bytes = net_bytes(cap, holdings);
	out->available_bytes = MIN(out->available_bytes, out->free_bytes);
	return 0;
}

int volume_statfs(struct volume *volume, struct statvfs *out)
{
	uint64_t held = volume->store->read_only ? RESERVE_BYTES
						 : space_reserve(volume)->bytes;
	struct host_space space;

	volume_enter(volume);
	uint64_t inodes = commit_last(volume)->counters.of[COUNTER_INODES];
	struct holdings holdings = {
		.surplus_bytes = backing_surplus(volume),
		.lacking_bytes = RESERVE_BYTES - MIN(held, RESERVE_BYTES) +
				 backing_lack(volume),
	};
	volume_leave(volume, 0);

	int err = find_space(volume, holdings, &space);
	if (err)
		return err;

	/*
	 * A 32-bit program gets EOVERFLOW if any field needs more bits. So
	 * there are only so many inodes, and a large disk has larger blocks.
	 */
	uint64_t block_bytes = PAGE_BYTES;
	while (space.bytes / block_bytes >= UINT32_MAX && block_bytes < GIB)
		block_bytes *= 2;

	uint64_t blocks = MIN(space.bytes / block_bytes, UINT32_MAX - 1ULL);
	inodes = MIN(inodes, (uint64_t)INODES_MAX);

	uint64_t free_inodes =
		MIN(space.available_bytes / INODE_BYTES, INODES_MAX - inodes);
	*out = (struct statvfs){
		.f_bsize = block_bytes,
		.f_frsize = block_bytes,
		.f_blocks = blocks,
		.f_bfree = MIN(space.free_bytes / block_bytes, blocks),
		.f_bavail = MIN(space.available_bytes / block_bytes, blocks),
		.f_files = inodes + free_inodes,
		.f_ffree = free_inodes,
		.f_favail = free_inodes,
		.f_namemax = NAME_BYTES_MAX,
	};
	return 0;
}
