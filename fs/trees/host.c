/* The operations of a file tree on the host. */
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/crc.h"
#include "fs/store/lock.h"
#include "fs/trees/trees.h"

struct host {
	struct file_tree tree; /* first, since file_tree_close() frees it */
	struct host_kind kind;
	struct stat avoided[2];
	size_t avoided_count;
	/*
	 * The store's UUID, set if an overlay or a FUSE view may show the store
	 * under another inode than those in `avoided`.
	 */
	const uint8_t *hidden_uuid;
	uint32_t draft_id;
	char draft_name[32];
};

static const struct host *host_of(const struct node *node)
{
	return CONTAINER_OF(node->tree, struct host, tree);
}

static struct host *host_behind(struct file_tree *tree)
{
	return CONTAINER_OF(tree, struct host, tree);
}

static ssize_t result(ssize_t returned)
{
	return returned < 0 ? -errno : returned;
}

struct proc_path {
	char text[32];
};

/*
 * Most system calls refuse an O_PATH descriptor. They do accept its path under
 * /proc/self/fd, which leads to the file itself even if that is a symlink.
 */
static struct proc_path proc_path(const struct node *node)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d",
		 (int)node->id);
	return path;
}

/* Calls chmod() or fchmod(), and so on, whichever suits the node. */
#define CALL_ON(node, call, ...)                                               \
	result((node)->unreadable ? call(proc_path(node).text, __VA_ARGS__)    \
				  : f##call((node)->id, __VA_ARGS__))

static int host_stat(const struct node *dir, const char *name, struct stat *out)
{
	return result(fstatat(dir->id, name, out, AT_SYMLINK_NOFOLLOW));
}

static int host_refresh(struct node *node)
{
	return result(fstat(node->id, &node->stat));
}

static void host_close(struct node *node)
{
	close(node->id);
}

static bool is_mountpoint(const struct node *node)
{
	struct statx status;

	return !statx(node->id, "", AT_EMPTY_PATH, 0, &status) &&
	       (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/*
 * Linux refuses a read lease while any process has the file open for writing.
 * So taking one and giving it back shows whether there is a writer.
 */
static int check_writers(int fd)
{
	/*
	 * If someone opens the file while we hold the lease, the kernel sends
	 * SIGIO, which would kill us. Ask for SIGURG instead, which is ignored
	 * by default.
	 */
	if (fcntl(fd, F_SETSIG, SIGURG) || fcntl(fd, F_SETLEASE, F_RDLCK))
		return errno == EAGAIN ? -ETXTBSY : -ENOLCK;
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return 0;
}

/*
 * A lock that is taken through an overlay or a FUSE view is not seen below it,
 * nor the other way round. So this also looks for other signs of use.
 */
static bool store_is_in_use(const struct node *dir)
{
	if (lock_is_held(dir->id))
		return true;
	if (host_of(dir)->kind.is_view)
		return lock_looks_held(dir->id);

	int fd = io_open(dir->id, LOCK_FILE, O_RDONLY);
	if (fd < 0)
		return false;

	bool is_open = check_writers(fd) == -ETXTBSY;
	close(fd);
	return is_open;
}

static int check_directory(const struct node *dir)
{
	const struct host *host = host_of(dir);
	struct label label;

	for (size_t i = 0; i < host->avoided_count; i++)
		if (stat_same_inode(&dir->stat, &host->avoided[i]))
			return -EDEADLK;
	if (!store_peek(dir->id, &label))
		return 0;
	if (host->hidden_uuid &&
	    !memcmp(label.identity.uuid, host->hidden_uuid, UUID_BYTES))
		return -EDEADLK;
	/*
	 * A copy of a store in use would be inconsistent, and a move would take
	 * packs from its daemon.
	 */
	return store_is_in_use(dir) ? -EALREADY : 0;
}

static int check_opened(struct node *node, mode_t type)
{
	int err = host_refresh(node);

	if (err)
		return err;
	if ((node->stat.st_mode & S_IFMT) != type)
		return -ESTALE;
	if (!S_ISDIR(type) ||
	    stat_same_inode(&node->stat, &node->tree->top.stat))
		return 0;
	err = check_directory(node);
	if (err)
		return err;
	return is_mountpoint(node) ? -EXDEV : 0;
}

static int open_as(const struct node *dir, const char *name, mode_t type,
		   int flags, struct node *out)
{
	struct node node = {
		.ops = dir->ops,
		.tree = dir->tree,
		.id = openat(dir->id, name, flags | O_NOFOLLOW | O_CLOEXEC,
			     0600),
		.unreadable = flags & O_PATH,
	};

	if (node.id < 0)
		return -errno;

	int err = check_opened(&node, type);
	if (err)
		host_close(&node);
	else
		*out = node;
	return err;
}

static int host_open(const struct node *dir, const char *name, mode_t type,
		     struct node *out)
{
	/* It may have become a FIFO or a terminal since we looked. */
	int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
	int err = -EACCES;

	if (S_ISREG(type) || S_ISDIR(type))
		err = open_as(dir, name, type, flags | O_NOATIME, out);
	if (err == -EPERM)
		err = open_as(dir, name, type, flags, out);
	return err == -EACCES ? open_as(dir, name, type, O_PATH, out) : err;
}

static int host_list(const struct node *dir, file_tree_name_visit *visit,
		     void *arg)
{
	_Alignas(struct dirent64) char entries[32 * KIB];
	ssize_t size;

	if (dir->unreadable)
		return -EACCES;
	while ((size = getdents64(dir->id, entries, sizeof(entries))) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (void *)(entries + at);
			const char *name = entry->d_name;
			bool is_dots =
				!strcmp(name, ".") || !strcmp(name, "..");
			int err = is_dots ? 0 : visit(arg, name);

			if (err)
				return err;
			at += entry->d_reclen;
		}
	}
	return result(size);
}

static int64_t host_seek(const struct node *node, uint64_t offset, int whence)
{
	return result(lseek(node->id, offset, whence));
}

static int read_span(const struct span *span)
{
	if (span->node->unreadable)
		return -EACCES;
	memset(span->bytes + span->size, 0,
	       roundup(span->size, PAGE_BYTES) - span->size);

	int err =
		io_read(span->node->id, span->bytes, span->size, span->offset);
	return err == -ENODATA ? -ESTALE : err;
}

static void host_read(struct file_tree *tree, struct span *spans, size_t count)
{
	(void)tree;
	/*
	 * Start all the reads first, so that the disk has them queued while we
	 * wait for one.
	 */
	for (size_t i = 1; i < count; i++)
		io_start_read(spans[i].node->id, spans[i].offset,
			      spans[i].size);
	for (size_t i = 0; i < count; i++)
		spans[i].err = read_span(&spans[i]);
}

static int host_read_link(const struct node *node, char *target)
{
	ssize_t size = readlinkat(node->id, "", target, TARGET_BYTES_MAX + 1);

	if (size < 0 || size > TARGET_BYTES_MAX)
		return size < 0 ? -errno : -ENAMETOOLONG;
	target[size] = '\0';
	return 0;
}

static ssize_t host_list_xattrs(const struct node *node, char *names,
				size_t capacity)
{
	/*
	 * Ask for the size first. Most files have no xattrs, and the kernel
	 * allocates a buffer as large as the one that we offer.
	 */
	ssize_t size = CALL_ON(node, listxattr, NULL, 0);

	if (size > 0)
		size = CALL_ON(node, listxattr, names, capacity);
	return size == -EOPNOTSUPP ? 0 : size;
}

static ssize_t host_get_xattr(const struct node *node, const char *name,
			      void *value, size_t capacity)
{
	return CALL_ON(node, getxattr, name, value, capacity);
}

static int host_set_xattr(const struct node *node, const char *name,
			  const void *value, size_t size)
{
	return value ? CALL_ON(node, setxattr, name, value, size, 0)
		     : CALL_ON(node, removexattr, name);
}

static int set_times(const struct node *node, const struct stat *values)
{
	const struct timespec times[] = { values->st_atim, values->st_mtim };

	return result(
		node->unreadable
			? utimensat(AT_FDCWD, proc_path(node).text, times, 0)
			: futimens(node->id, times));
}

static int host_set(struct node *node, const struct stat *values,
		    unsigned which)
{
	int err = 0;

	if (which & SET_SIZE)
		err = result(ftruncate(node->id, values->st_size));
	if (!err && (which & (SET_UID | SET_GID)))
		err = result(
			fchownat(node->id, "",
				 which & SET_UID ? values->st_uid : (uid_t)-1,
				 which & SET_GID ? values->st_gid : (gid_t)-1,
				 AT_EMPTY_PATH));
	if (!err && (which & SET_MTIME))
		err = set_times(node, values);
	if (!err && (which & SET_MODE))
		err = CALL_ON(node, chmod, values->st_mode & ALLPERMS);
	return err ? err : host_refresh(node);
}

static int host_write(const struct node *node, uint64_t offset,
		      const void *bytes, size_t size)
{
	return io_write(node->id, bytes, size, offset);
}

static int host_make_directory(const struct node *dir, const char *name)
{
	return result(mkdirat(dir->id, name, 0700));
}

static int make_draft(const struct node *dir, const struct stat *like,
		      const char *target, struct node *out)
{
	const char *name = host_of(dir)->draft_name;
	mode_t type = like->st_mode & S_IFMT;

	if (S_ISREG(type))
		return open_as(dir, name, type, O_WRONLY | O_CREAT | O_EXCL,
			       out);
	if (S_ISLNK(type) ? symlinkat(target, dir->id, name)
			  : mknodat(dir->id, name, type | 0600, like->st_rdev))
		return -errno;
	return open_as(dir, name, type, O_PATH, out);
}

static int host_begin_draft(const struct node *dir, const struct stat *like,
			    const char *target, struct node *out)
{
	int err = make_draft(dir, like, target, out);

	/* An earlier transfer that was killed has left its draft behind. */
	if (err == -EEXIST && !unlinkat(dir->id, host_of(dir)->draft_name, 0))
		err = make_draft(dir, like, target, out);
	return err;
}

static int host_end_draft(const struct node *draft, const struct node *dir,
			  const char *name)
{
	const char *draft_name = host_of(draft)->draft_name;
	struct stat taken;
	int err = 0;

	/* NFS has no RENAME_NOREPLACE. */
	if (name && !host_stat(dir, name, &taken))
		err = -EEXIST;
	else if (name)
		err = result(renameat(dir->id, draft_name, dir->id, name));
	if (err || !name)
		unlinkat(dir->id, draft_name, 0);
	return err;
}

static int host_link(const struct node *node, const struct node *dir,
		     const char *name)
{
	if (!strcmp(name, host_of(dir)->draft_name))
		return -EEXIST;
	return result(linkat(AT_FDCWD, proc_path(node).text, dir->id, name,
			     AT_SYMLINK_FOLLOW));
}

static int host_remove(const struct node *dir, const char *name, mode_t type)
{
	return S_ISDIR(type) ? result(unlinkat(dir->id, name, AT_REMOVEDIR))
			     : io_remove(dir->id, name);
}

static int host_flush(const struct node *node)
{
	if (node->unreadable)
		return 0;
	/* Some filesystems have no fsync for directories. */
	if (fsync(node->id) && (errno != EINVAL || S_ISREG(node->stat.st_mode)))
		return -errno;
	return 0;
}

static void host_uncache(const struct node *node)
{
	posix_fadvise(node->id, 0, 0, POSIX_FADV_DONTNEED);
}

static int host_sync(struct file_tree *tree)
{
	/*
	 * The kernel does not pass syncfs() on to a FUSE daemon, so an fsync of
	 * the top directory follows it.
	 */
	int err = syncfs(tree->top.id) ? -errno : host_flush(&tree->top);

	return err ?: host_sync_backing(tree->host);
}

static int host_check_writers(const struct node *node)
{
	return S_ISREG(node->stat.st_mode) ? check_writers(node->id) : 0;
}

static uint64_t host_make_room(struct file_tree *tree, uint64_t wanted_bytes)
{
	struct statvfs host;

	(void)wanted_bytes;
	return fstatvfs(tree->top.id, &host) ? 0
					     : host.f_bavail * host.f_frsize;
}

static size_t host_chunk_pages(struct file_tree *tree)
{
	(void)tree;
	return WRITE_ATOMIC_BYTES / PAGE_BYTES;
}

static const struct file_tree_ops host_ops = {
	.stat = host_stat,
	.open = host_open,
	.refresh = host_refresh,
	.close = host_close,
	.list = host_list,
	.seek = host_seek,
	.read = host_read,
	.read_link = host_read_link,
	.list_xattrs = host_list_xattrs,
	.get_xattr = host_get_xattr,
	.set_xattr = host_set_xattr,
	.set = host_set,
	.write = host_write,
	.make_directory = host_make_directory,
	.begin_draft = host_begin_draft,
	.end_draft = host_end_draft,
	.link = host_link,
	.remove = host_remove,
	.sync = host_sync,
	.flush = host_flush,
	.uncache = host_uncache,
	.check_writers = host_check_writers,
	.make_room = host_make_room,
	.chunk_pages = host_chunk_pages,
};

void file_tree_host_avoid(struct file_tree *tree, const struct stat *dir)
{
	struct host *host = host_behind(tree);

	assert(host->avoided_count < ARRAY_COUNT(host->avoided));
	host->avoided[host->avoided_count++] = *dir;
}

int file_tree_host_check_top(struct file_tree *tree)
{
	return check_directory(&tree->top);
}

void file_tree_host_name_drafts(struct file_tree *tree, const char *source)
{
	struct host *host = host_behind(tree);

	snprintf(host->draft_name, sizeof(host->draft_name),
		 ".pleatfs-draft-%08x",
		 crc32c(host->draft_id, source, strlen(source)));
}

const char *file_tree_host_draft_name(struct file_tree *tree)
{
	return host_behind(tree)->draft_name;
}

static int avoid_store(struct host *host, const struct store *store)
{
	struct host_kind kind;
	struct stat status;

	if (fstat(store->dir_fd, &status))
		return -errno;
	file_tree_host_avoid(&host->tree, &status);
	if (store->packs_fd >= 0 && !fstat(store->packs_fd, &status))
		file_tree_host_avoid(&host->tree, &status);
	host_identify(store->dir_fd, &kind);
	if (kind.is_view || host->kind.is_view)
		host->hidden_uuid = store->label.identity.uuid;
	host->draft_id = crc32c(0, store->label.identity.uuid, UUID_BYTES);
	return 0;
}

int file_tree_open_host(const char *path, const struct store *store,
			struct file_tree **out)
{
	struct host *host = calloc(1, sizeof(*host));

	if (!host)
		return -ENOMEM;

	struct node *top = &host->tree.top;
	*top = (struct node){
		.ops = &host_ops,
		.tree = &host->tree,
		.id = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
	};
	int err = top->id < 0 ? -errno : host_refresh(top);

	if (!err)
		host_identify(top->id, &host->kind);
	host->tree.host = &host->kind;
	/*
	 * Other FUSE filesystems need an fsync for each file. On a pleatfs
	 * mount, one fsync commits everything.
	 */
	host->tree.needs_flushes = host->kind.is_fuse && !host->kind.is_pleatfs;
	if (!err && store)
		err = avoid_store(host, store);
	if (err)
		file_tree_close(&host->tree);
	else
		*out = &host->tree;
	return err;
}
