/* The operations of a file tree in a volume. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/store/packs.h"
#include "fs/trees/batch_read.h"
#include "fs/trees/trees.h"

enum { LIST_ENTRIES = 64 };

struct volume_tree {
	struct file_tree tree; /* first, since file_tree_close() frees it */
	struct volume *volume;
	struct batch_reader reader;
	uint64_t cached_pack; /* the first pack that the host may cache */
	bool is_uncached;     /* the packs were uncached since the last sync */
};

static struct volume_tree *outer(struct file_tree *tree)
{
	return CONTAINER_OF(tree, struct volume_tree, tree);
}

static struct volume *volume_of(const struct node *node)
{
	return outer(node->tree)->volume;
}

static struct node node_for(const struct node *dir, const struct stat *status)
{
	return (struct node){ .ops = dir->ops,
			      .tree = dir->tree,
			      .id = status->st_ino,
			      .stat = *status };
}

/* An entry whose inode is missing is damage. */
static int stored_stat(const struct node *dir, const char *name,
		       struct stat *out)
{
	int err = files_lookup(volume_of(dir), dir->id, name, out);

	return err == -ESTALE ? -EIO : err;
}

/*
 * Checks that `dir` is the directory's real parent. In a damaged store, a
 * directory with a second name could make the tree endless.
 */
static int check_parent(const struct node *dir, uint64_t ino)
{
	struct stat parent;
	int err = files_lookup(volume_of(dir), ino, "..", &parent);

	if (err || ino == ROOT_INO || parent.st_ino != dir->stat.st_ino)
		return -EUCLEAN;
	return 0;
}

static int stored_open(const struct node *dir, const char *name, mode_t type,
		       struct node *out)
{
	struct stat status;
	int err = stored_stat(dir, name, &status);

	if (!err && (status.st_mode & S_IFMT) != type)
		err = -ESTALE;
	if (!err && S_ISDIR(type) && strcmp(name, ".") != 0)
		err = check_parent(dir, status.st_ino);
	if (!err)
		*out = node_for(dir, &status);
	return err;
}

static int stored_refresh(struct node *node)
{
	return files_stat(volume_of(node), node->id, &node->stat);
}

static void stored_close(struct node *node)
{
	if (node == &node->tree->top)
		volume_view_close(volume_of(node),
				  &outer(node->tree)->reader.view);
}

static int stored_list(const struct node *dir, file_tree_name_visit *visit,
		       void *arg)
{
	struct meta_dirent entries[LIST_ENTRIES];
	int capacity = LIST_ENTRIES;

	for (uint64_t cookie = 0;;) {
		int count = files_list(volume_of(dir), dir->id, cookie, entries,
				       capacity);

		/*
		 * After a failure, list one entry at a time, so that the
		 * entries before the damage are still found.
		 */
		if (count < 0 && capacity > 1)
			capacity = 1;
		else if (count <= 0)
			return count;
		for (int i = 0; i < count; i++) {
			int err = visit(arg, entries[i].name);

			if (err)
				return err;
			cookie = entries[i].cookie;
		}
	}
}

static int64_t stored_seek(const struct node *node, uint64_t offset, int whence)
{
	return files_seek(volume_of(node), node->id, offset, whence);
}

static void stored_read(struct file_tree *tree, struct span *spans,
			size_t count)
{
	batch_read(outer(tree)->volume, &outer(tree)->reader, spans, count);
}

static int stored_read_link(const struct node *node, char *target)
{
	return files_readlink(volume_of(node), node->id, target);
}

static ssize_t stored_list_xattrs(const struct node *node, char *names,
				  size_t capacity)
{
	return files_xattr_list(volume_of(node), node->id, true, names,
				capacity);
}

static ssize_t stored_get_xattr(const struct node *node, const char *name,
				void *value, size_t capacity)
{
	return files_xattr_get(volume_of(node), node->id, name, value,
			       capacity);
}

static int stored_set_xattr(const struct node *node, const char *name,
			    const void *value, size_t size)
{
	struct volume *volume = volume_of(node);

	return value ? files_xattr_set(volume, node->id, name, value, size, 0)
		     : files_xattr_remove(volume, node->id, name);
}

static int stored_set(struct node *node, const struct stat *values,
		      unsigned which)
{
	struct stat now;
	int err = files_set(volume_of(node), node->id, values, which, &now);

	if (!err)
		node->stat = now;
	return err;
}

static int stored_write(const struct node *node, uint64_t offset,
			const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put =
			files_write(volume_of(node), node->id, offset + done,
				    (const char *)bytes + done, size - done);

		if (put < 0)
			return put;
		done += put;
	}
	return 0;
}

static int stored_make_directory(const struct node *dir, const char *name)
{
	const struct new_file file = { .mode = S_IFDIR | S_IRWXU,
				       .uid = geteuid(),
				       .gid = getegid() };
	struct stat made;

	return files_make(volume_of(dir), dir->id, name, &file, &made);
}

static int stored_begin_draft(const struct node *dir, const struct stat *like,
			      const char *target, struct node *out)
{
	/* With no name, nobody can reach it whatever its mode. */
	const struct new_file file = { .mode = like->st_mode,
				       .uid = like->st_uid,
				       .gid = like->st_gid,
				       .rdev = like->st_rdev,
				       .target = target };
	struct stat made;
	int err = files_make(volume_of(dir), dir->id, NULL, &file, &made);

	if (!err)
		*out = node_for(dir, &made);
	return err;
}

static int stored_link(const struct node *node, const struct node *dir,
		       const char *name)
{
	struct stat linked;

	return files_link(volume_of(node), node->id, dir->id, name, &linked);
}

static int stored_end_draft(const struct node *draft, const struct node *dir,
			    const char *name)
{
	int err = name ? stored_link(draft, dir, name) : 0;

	files_release(volume_of(draft), draft->id, 1);
	return err;
}

static int stored_remove(const struct node *dir, const char *name, mode_t type)
{
	return S_ISDIR(type) ? files_rmdir(volume_of(dir), dir->id, name)
			     : files_unlink(volume_of(dir), dir->id, name);
}

static int stored_sync(struct file_tree *tree)
{
	outer(tree)->is_uncached = false;
	return volume_sync(outer(tree)->volume);
}

/* A sync of a volume covers every file, so there is nothing to do. */
static int stored_flush(const struct node *node)
{
	(void)node;
	return 0;
}

/* Drops the packs written since the last time from the host's cache. */
static void stored_uncache(const struct node *node)
{
	struct volume_tree *tree = outer(node->tree);
	int packs_fd = volume_store(tree->volume)->packs_fd;
	struct volume_status status;

	if (tree->is_uncached)
		return;
	volume_get_status(tree->volume, &status);
	for (uint64_t id = tree->cached_pack;
	     id < status.counters.of[COUNTER_NEXT_PACK]; id++) {
		int fd = io_open(packs_fd, pack_name(id).text, O_RDONLY);

		if (fd < 0)
			continue;
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
		close(fd);
	}
	tree->cached_pack = status.counters.of[COUNTER_OPEN_PACK];
	tree->is_uncached = true;
}

/* The store is locked, so no other program can be writing to its files. */
static int stored_check_writers(const struct node *node)
{
	(void)node;
	return 0;
}

static uint64_t free_bytes(struct volume *volume)
{
	struct statvfs host;

	return volume_statfs(volume, &host) ? 0 : host.f_bavail * host.f_frsize;
}

static uint64_t stored_make_room(struct file_tree *tree, uint64_t wanted_bytes)
{
	struct volume *volume = outer(tree)->volume;

	while (free_bytes(volume) < wanted_bytes && volume_reclaim(volume) > 0)
		continue;
	return free_bytes(volume);
}

static size_t stored_chunk_pages(struct file_tree *tree)
{
	return volume_batch_pages(outer(tree)->volume);
}

static const struct file_tree_ops stored_ops = {
	.stat = stored_stat,
	.open = stored_open,
	.refresh = stored_refresh,
	.close = stored_close,
	.list = stored_list,
	.seek = stored_seek,
	.read = stored_read,
	.read_link = stored_read_link,
	.list_xattrs = stored_list_xattrs,
	.get_xattr = stored_get_xattr,
	.set_xattr = stored_set_xattr,
	.set = stored_set,
	.write = stored_write,
	.make_directory = stored_make_directory,
	.begin_draft = stored_begin_draft,
	.end_draft = stored_end_draft,
	.link = stored_link,
	.remove = stored_remove,
	.sync = stored_sync,
	.flush = stored_flush,
	.uncache = stored_uncache,
	.check_writers = stored_check_writers,
	.make_room = stored_make_room,
	.chunk_pages = stored_chunk_pages,
};

int file_tree_open_volume(struct volume *volume, struct file_tree **out)
{
	struct volume_tree *tree = calloc(1, sizeof(*tree));

	if (!tree)
		return -ENOMEM;
	tree->volume = volume;
	tree->tree.top = (struct node){ .ops = &stored_ops,
					.tree = &tree->tree,
					.id = ROOT_INO };

	int err = stored_refresh(&tree->tree.top);
	if (!err)
		err = volume_view_open(volume, false, &tree->reader.view);
	if (err)
		free(tree);
	else
		*out = &tree->tree;
	return err;
}
