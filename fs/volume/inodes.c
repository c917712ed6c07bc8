#include "fs/volume/inodes.h"

#include <stdlib.h>

#include "fs/volume/backing.h"
#include "fs/volume/clock.h"
#include "fs/volume/deletions.h"
#include "fs/volume/readers.h"
#include "fs/volume/trim.h"

enum { READ_AHEAD_INODES = 32 };

/* A hold is separate from its inode, so that held inodes can be evicted. */
struct hold {
	struct tree_node node;
	uint64_t count : 63;
	bool unlinked : 1;
};

static uint32_t memory_bytes(const struct inode *inode)
{
	return sizeof(*inode) + inode->row.target.size + inode->row.xattrs.size;
}

static void add_to_cache(struct volume *volume, struct inode *inode)
{
	inode->cached.kind = CACHED_INODE;
	inode->cached.bytes = memory_bytes(inode);
	cache_add(&volume->cache, &inode->cached, inode->row.ino, 0);
}

/* Takes over `row`. By V1, an inode that is cached may be newer than it. */
static int add_loaded(struct volume *volume, struct meta_inode *row)
{
	if (cache_find(&volume->cache, CACHED_INODE, row->ino, 0)) {
		meta_inode_release(row);
		return 0;
	}

	struct inode *inode = calloc(1, sizeof(*inode));
	if (!inode) {
		meta_inode_release(row);
		return -ENOMEM;
	}
	inode->row = *row;
	meta_inode_count(row, 1, &volume->cache.committed);
	add_to_cache(volume, inode);
	return 0;
}

/* Returns how many rows it read, of which the first is the one asked for. */
static int read_rows(struct meta_db *db, struct range inos,
		     struct meta_inode *rows)
{
	int count =
		inos.end - inos.first > 1
			? meta_inode_get_range(db, inos.first, inos.end, rows)
			: 0;

	if (count && rows[0].ino == inos.first)
		return count;
	while (count)
		meta_inode_release(&rows[--count]);

	/* Only this call tells a missing row from a damaged one. */
	int err = meta_inode_get(db, inos.first, rows);
	return err ? err : 1;
}

/*
 * A directory's inodes were mostly created in order. So after two misses in a
 * row, one query loads the next few inodes as well.
 */
static int load(struct volume *volume, uint64_t ino)
{
	bool is_in_order = ino == volume->cache.next_missed_ino;
	struct query query = {
		.kind = CACHED_INODE,
		.majors = { ino, ino + (is_in_order ? READ_AHEAD_INODES : 1) },
		.minors = RANGE_ALL,
	};
	struct meta_inode rows[READ_AHEAD_INODES];

	volume->cache.next_missed_ino = query.majors.end;

	int count = read_rows(query_begin(volume, &query), query.majors, rows);
	bool is_current = query_end(volume, &query);
	int err = MIN(count, 0);

	for (int i = 0; i < count; i++) {
		if (is_current && !err)
			err = add_loaded(volume, &rows[i]);
		else
			meta_inode_release(&rows[i]);
	}
	if (!is_current || cache_find(&volume->cache, CACHED_INODE, ino, 0))
		return MISSED;
	if (err == -ENOENT)
		return -ESTALE;
	/* A damaged B-tree may answer with the row of another inode. */
	return err ? err : -EIO;
}

int inode_get(struct volume *volume, uint64_t ino, struct inode **out)
{
	assert(volume_is_locked(volume));

	struct inode *inode = cache_find(&volume->cache, CACHED_INODE, ino, 0);

	if (!inode)
		return load(volume, ino);
	if (inode->removed)
		return -ESTALE;
	*out = inode;
	return 0;
}

int inode_get_file(struct volume *volume, uint64_t ino, struct inode **out)
{
	int err = inode_get(volume, ino, out);

	if (err || S_ISREG((*out)->row.mode))
		return err;
	return S_ISDIR((*out)->row.mode) ? -EISDIR : -EINVAL;
}

void inode_add(struct volume *volume, struct inode *inode)
{
	inode->row.ino = volume->epochs.next.ino++;
	add_to_cache(volume, inode);
	inode_change(volume, inode, STAMP_BOTH);
	inode->row.atime = inode->row.mtime;
}

/*
 * Healing and moving take a file with the same ctime for unchanged. So while
 * the clock stands still, each change adds a nanosecond.
 */
static struct timespec next_ctime(const struct meta_inode *row,
				  struct timespec now)
{
	long ahead_ns = row->ctime.tv_nsec - now.tv_nsec;

	if (S_ISREG(row->mode) && row->ctime.tv_sec == now.tv_sec &&
	    ahead_ns >= 0 && ahead_ns < MS_NS &&
	    row->ctime.tv_nsec + 1 < SECOND_NS)
		now.tv_nsec = row->ctime.tv_nsec + 1;
	return now;
}

struct timespec inode_change(struct volume *volume, struct inode *inode,
			     unsigned stamps)
{
	struct timespec now = { 0 };

	if (stamps)
		now = clock_now(volume->clock_fd);
	if (stamps & STAMP_CTIME)
		inode->row.ctime = next_ctime(&inode->row, now);
	if (stamps & STAMP_MTIME)
		inode->row.mtime = now;
	cache_change(volume, &inode->cached);
	return now;
}

void inode_set_xattrs(struct volume *volume, struct inode *inode,
		      struct blob xattrs)
{
	free(inode->row.xattrs.bytes);
	inode->row.xattrs = xattrs;
	cache_resize(&volume->cache, &inode->cached, memory_bytes(inode));
}

/*
 * cp 9.1 uses copy_file_range(2), which shares pages, only if st_blocks covers
 * the whole size. Otherwise it takes the file for sparse, and reads and writes
 * it. Most large files have a few pages of zeros, which are stored as holes. So
 * a large file that is nearly whole is shown as whole.
 */
static uint64_t count_shown_pages(const struct meta_inode *row)
{
	uint64_t all = howmany(row->size, PAGE_BYTES);
	bool is_nearly_whole =
		row->size >= 64 * MIB && row->pages > all / 8 * 7;

	return is_nearly_whole ? all : MIN(row->pages, all);
}

/* As on ext4, what fallocate(2) has set aside counts, even past the end. */
static uint64_t count_held_pages(struct volume *volume,
				 const struct meta_inode *row)
{
	struct credit_summary credit =
		credit_of_file(backing_credits(volume), row->ino);

	return MIN(count_shown_pages(row) + credit.pages,
		   howmany(MAX(row->size, credit.end_bytes), PAGE_BYTES));
}

void inode_stat(struct volume *volume, const struct inode *inode,
		struct stat *out)
{
	const struct meta_inode *row = &inode->row;
	bool is_directory = S_ISDIR(row->mode);
	uint64_t pages = is_directory ? 1 : count_held_pages(volume, row);

	*out = (struct stat){
		.st_ino = row->ino,
		.st_mode = row->mode,
		.st_nlink = row->nlink,
		.st_uid = row->uid,
		.st_gid = row->gid,
		.st_rdev = row->rdev,
		.st_size = is_directory ? PAGE_BYTES : (off_t)row->size,
		.st_blksize = PAGE_BYTES,
		.st_blocks = (blkcnt_t)pages * (PAGE_BYTES / S_BLKSIZE),
		.st_atim = row->atime,
		.st_mtim = row->mtime,
		.st_ctim = row->ctime,
	};
}

static struct hold *find_hold(struct volume *volume, uint64_t ino)
{
	return (struct hold *)tree_find(&volume->cache.holds, ino, 0);
}

bool inode_is_held(struct volume *volume, uint64_t ino)
{
	return find_hold(volume, ino);
}

int inode_hold(struct volume *volume, uint64_t ino)
{
	struct hold *hold = find_hold(volume, ino);

	if (!hold) {
		hold = calloc(1, sizeof(*hold));
		if (!hold)
			return -ENOMEM;
		tree_add(&volume->cache.holds, &hold->node, ino, 0);
	}
	hold->count++;
	return 0;
}

void inode_orphan(struct volume *volume, struct inode *inode)
{
	struct hold *hold = find_hold(volume, inode->row.ino);

	if (hold) {
		hold->unlinked = true;
		deletion_expect(volume, inode->row.ino);
	} else {
		trim_begin(volume, inode);
	}
}

void inode_note_close(struct volume *volume, uint64_t ino)
{
	struct hold *hold = find_hold(volume, ino);

	if (hold && hold->unlinked)
		deletion_expect(volume, ino);
}

void inodes_drop_holds(struct volume *volume)
{
	struct hold *hold;

	while ((hold = (struct hold *)tree_any(&volume->cache.holds))) {
		if (hold->unlinked)
			trim_want_sweep(volume);
		deletion_end(volume, hold->node.major);
		tree_remove(&volume->cache.holds, &hold->node);
		free(hold);
	}
}

void inode_release(struct volume *volume, uint64_t ino, uint64_t holds)
{
	struct hold *hold = find_hold(volume, ino);

	if (hold && hold->count > holds) {
		hold->count -= holds;
	} else if (hold) {
		bool unlinked = hold->unlinked;

		tree_remove(&volume->cache.holds, &hold->node);
		free(hold);
		if (!unlinked)
			return;
		/* Trimming drops the lock, so a write may come in between. */
		deletion_expect(volume, ino);
		trim_orphan(volume, ino);
		deletion_end(volume, ino);
	}
}
