/* Copies that share stored pages. */
#include "fs/files/files.h"
#include "fs/volume/backing.h"
#include "fs/volume/encode.h"
#include "fs/volume/inodes.h"
#include "fs/volume/segments.h"
#include "fs/volume/trim.h"

/* The part of a copy that remains to be done. */
struct clone {
	uint64_t from, to;
	uint64_t from_page, to_page;
	uint64_t bytes;
	bool at_end; /* the source has no more bytes */
};

/*
 * Returns how many bytes the next step can share. A step stays within one
 * segment of each file.
 */
static uint64_t step_bytes(struct clone *clone, const struct inode *from,
			   const struct inode *to)
{
	uint64_t start = clone->from_page * PAGE_BYTES;
	uint64_t left = from->row.size - MIN(from->row.size, start);
	uint64_t pages = MIN(segment_end(clone->from_page) - clone->from_page,
			     segment_end(clone->to_page) - clone->to_page);
	uint64_t bytes = MIN(MIN(clone->bytes, left), pages * PAGE_BYTES);

	clone->at_end = !left;
	/* Part of a page can be shared only as the tail of both files. */
	if (bytes < left || clone->to_page * PAGE_BYTES + bytes < to->row.size)
		bytes -= bytes % PAGE_BYTES;
	return bytes;
}

/* Returns -EAGAIN, with nothing changed, if a page is not stored yet. */
static int share(struct volume *volume, const struct clone *clone,
		 const struct inode *from, struct inode *to, size_t count)
{
	struct segment *source, *target;
	int err = segment_get(volume, from, clone->from_page, &source);

	if (!err)
		err = segment_get(volume, to, clone->to_page, &target);
	for (size_t i = 0; !err && i < count; i++) {
		uint64_t slot = segment_slot(source, clone->from_page + i);

		if (slot_dirty(slot))
			err = -EAGAIN;
		else if (slot == SLOT_LOST)
			err = -EIO;
	}
	for (size_t i = 0; !err && i < count; i++)
		segment_set(volume, to, target, clone->to_page + i,
			    segment_slot(source, clone->from_page + i));
	return err;
}

static bool is_never_solid(struct volume *volume, const struct inode *inode)
{
	return policy_of_inode(&inode->row, &volume->policies.base).solid ==
	       POLICY_SOLID_NEVER;
}

/* Returns 1 if there may be more to do. */
static int step(struct volume *volume, struct clone *clone)
{
	struct inode *from, *to;
	int err = trim_get_file(volume, clone->to, NEED_TO_GROW, &to);

	if (!err)
		err = inode_get_file(volume, clone->from, &from);
	if (err)
		return err;
	/* The source may be in solid runs, so the caller copies the bytes. */
	if (is_never_solid(volume, to) && !is_never_solid(volume, from))
		return -EOPNOTSUPP;

	uint64_t bytes = step_bytes(clone, from, to);
	size_t count = howmany(bytes, PAGE_BYTES);
	if (!count)
		return 0;
	err = share(volume, clone, from, to, count);
	if (err == -EAGAIN) {
		err = encode_help(volume);
		return err ? err : 1;
	}
	if (err)
		return err;

	to->row.size = MAX(to->row.size, clone->to_page * PAGE_BYTES + bytes);
	inode_change(volume, to, STAMP_BOTH);
	backing_spend(volume, clone->to, clone->to_page * PAGE_BYTES, bytes);
	clone->from_page += count;
	clone->to_page += count;
	clone->bytes -= bytes;
	return clone->bytes && bytes % PAGE_BYTES == 0;
}

ssize_t files_clone(struct volume *volume, uint64_t from, uint64_t from_offset,
		    uint64_t to, uint64_t to_offset, size_t size)
{
	if (to_offset >= FILE_BYTES_MAX)
		return -EFBIG;
	if (from_offset % PAGE_BYTES || to_offset % PAGE_BYTES)
		return -EOPNOTSUPP;
	size = MIN(size, FILE_BYTES_MAX - to_offset);

	struct clone clone = { .from = from,
			       .to = to,
			       .from_page = from_offset / PAGE_BYTES,
			       .to_page = to_offset / PAGE_BYTES,
			       .bytes = size };
	int more;

	volume_enter(volume);
	while ((more = RETRY_ON_MISS(step(volume, &clone))) > 0)
		volume_pause(volume);
	/*
	 * If the target has space from fallocate(2), this makes the kernel fall
	 * back to copying the bytes, which that space is reserved for.
	 */
	if (io_is_full(more) &&
	    credit_of_file(backing_credits(volume), to).pages)
		more = -EOPNOTSUPP;
	volume_leave(volume, more);
	if (clone.bytes < size)
		return (ssize_t)(size - clone.bytes);
	if (more)
		return more;
	/* If only part of a page was asked for, the kernel must copy it. */
	return clone.at_end || !size ? 0 : -EOPNOTSUPP;
}
