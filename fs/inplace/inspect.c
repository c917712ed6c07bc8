/*
 * Looks at every file before a move, for one that would not come back as it is.
 */
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/inplace/work.h"
#include "fs/trees/link_tally.h"

/* Every Linux filesystem can hold this much. Beyond it, the host is asked. */
#define COMMON_FILE_BYTES (1024 * GIB)
enum { COMMON_XATTR_BYTES = 1024, XATTR_OVERHEAD_BYTES = 24 };

enum { XFS_TARGET_BYTES_MAX = 1023 };

/* Files with these cannot be moved, or would lose their protection. */
#define BINDING_FLAGS                                                          \
	(FS_IMMUTABLE_FL | FS_APPEND_FL | FS_VERITY_FL | FS_ENCRYPT_FL |       \
	 FS_CASEFOLD_FL)
#define ADVISORY_FLAGS                                                         \
	(FS_NODUMP_FL | FS_NOATIME_FL | FS_SYNC_FL | FS_DIRSYNC_FL |           \
	 FS_NOCOW_FL | FS_COMPR_FL | FS_JOURNAL_DATA_FL | FS_DAX_FL)

struct inspection {
	struct work *work;
	struct file_tree *tree;
	enum inspect_kind kind;
	struct inspect_sums *sums;
	struct link_tally links;
	int inherited_flags; /* which new files get again */
	struct why loss;     /* the first that --force accepts */
	char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
};

static int refuse(const struct inspection *inspection, const char *path,
		  const char *reason)
{
	return why_set(inspection->work->why, -EPERM, "%s%s %s",
		       inspection->work->folder->dir, path, reason);
}

static void note_loss(struct inspection *inspection, const char *path,
		      const char *what)
{
	if (!inspection->loss.text[0])
		why_set(&inspection->loss, 0,
			"%s%s %s; add --force to accept that",
			inspection->work->folder->dir, path, what);
}

static int fail(void *arg, const char *path, int err)
{
	const struct inspection *inspection = arg;

	/*
	 * An inspection of the volume follows that of the mount, and sees all.
	 */
	if (err != -ENOMEM && (inspection->kind == INSPECT_MOUNT ||
			       inspection->kind == INSPECT_SIZES))
		return 0;
	return why_set(inspection->work->why, err, "cannot %s %s%s: %s",
		       err == -EACCES ? "read" : "move",
		       inspection->work->folder->dir, path,
		       file_tree_strerror(err));
}

static bool is_device(mode_t mode)
{
	return S_ISCHR(mode) || S_ISBLK(mode);
}

static int check_status(const struct inspection *inspection, const char *path,
			const struct stat *status)
{
	if (!geteuid())
		return 0;
	if (status->st_uid != geteuid())
		return refuse(
			inspection, path,
			"belongs to another user, and only root could give"
			" it back; move it out of the folder, or have its"
			" owner changed");
	if (status->st_gid != getegid() && !group_member(status->st_gid))
		return refuse(
			inspection, path,
			"belongs to a group that you are not in, and only"
			" root could give it back; change that with chgrp");
	if (is_device(status->st_mode))
		return refuse(inspection, path,
			      "is a device, and only root could give it back;"
			      " move it out of the folder");
	if (S_ISREG(status->st_mode) && !(status->st_mode & S_IRUSR))
		return refuse(inspection, path,
			      "is not readable, so no copy of it could be"
			      " checked; change that with chmod u+r");
	return 0;
}

static bool starts(const char *name, const char *prefix)
{
	return !strncmp(name, prefix, strlen(prefix));
}

static int check_xattr_name(const struct inspection *inspection,
			    const char *path, const char *name)
{
	if (starts(name, "user.") || starts(name, "system.posix_acl_") ||
	    !strcmp(name, "security.selinux"))
		return 0;

	bool is_roots = starts(name, "security.") || starts(name, "trusted.");
	if (is_roots && !geteuid())
		return 0;
	return why_set(inspection->work->why, -EPERM,
		       "%s%s has the xattr %s, which %s; move it out of the"
		       " folder, or remove that with setfattr -x",
		       inspection->work->folder->dir, path, name,
		       is_roots ? "only root could give back"
				: "a store cannot keep");
}

/* XFS takes a quarter of what the others do. */
static bool host_can_hold_link(const struct inspection *inspection,
			       const struct stat *status)
{
	struct statfs host;

	return !S_ISLNK(status->st_mode) ||
	       status->st_size <= XFS_TARGET_BYTES_MAX ||
	       fstatfs(inspection->work->parent_fd, &host) ||
	       host.f_type != XFS_SUPER_MAGIC;
}

/* Tries the size, the time and the xattrs on a file that has no name. */
static bool host_can_hold(struct inspection *inspection,
			  const struct node *node, ssize_t names_bytes)
{
	int fd = openat(inspection->work->parent_fd, ".",
			O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	const struct timespec times[] = { node->stat.st_atim,
					  node->stat.st_mtim };
	struct stat took;

	if (fd < 0)
		return true;

	bool can = !ftruncate(fd, node->stat.st_size) && !futimens(fd, times) &&
		   !fstat(fd, &took) && took.st_mtime == node->stat.st_mtime;
	for (const char *name = inspection->names;
	     can && name - inspection->names < names_bytes;
	     name += strlen(name) + 1) {
		ssize_t size =
			node->ops->get_xattr(node, name, inspection->value,
					     sizeof(inspection->value));

		/* A file takes no default ACL, and says so with EACCES. */
		can = size < 0 ||
		      !fsetxattr(fd, name, inspection->value, size, 0) ||
		      errno == EACCES;
	}
	close(fd);
	return can;
}

static bool has_bad_policy(struct inspection *inspection,
			   const struct node *node)
{
	ssize_t size =
		node->ops->get_xattr(node, POLICY_XATTR, inspection->value,
				     sizeof(inspection->value));

	return size > 0 &&
	       policy_parse(inspection->value, size, &(struct policy){ 0 });
}

static int check_xattrs(struct inspection *inspection, const char *path,
			const struct node *node, bool *is_privileged_out)
{
	ssize_t names_bytes = node->ops->list_xattrs(node, inspection->names,
						     sizeof(inspection->names));
	int64_t bytes = 0;

	if (names_bytes < 0)
		return fail(inspection, path, names_bytes);
	for (const char *name = inspection->names;
	     name - inspection->names < names_bytes; name += strlen(name) + 1) {
		int err = check_xattr_name(inspection, path, name);

		if (err)
			return err;
		if (inspection->kind == INSPECT_DIRECTORY &&
		    !strcmp(name, POLICY_XATTR) &&
		    has_bad_policy(inspection, node))
			return refuse(inspection, path,
				      "has an xattr " POLICY_XATTR " that is no"
				      " policy; remove that with setfattr -x");
		*is_privileged_out |= !strcmp(name, "security.capability");
		bytes += node->ops->get_xattr(node, name, NULL, 0) +
			 (int64_t)strlen(name) + XATTR_OVERHEAD_BYTES;
	}

	bool is_common = bytes <= COMMON_XATTR_BYTES &&
			 node->stat.st_size <= COMMON_FILE_BYTES &&
			 node->stat.st_mtime == (int32_t)node->stat.st_mtime;
	if (inspection->kind == INSPECT_DIRECTORY || is_common ||
	    host_can_hold(inspection, node, names_bytes))
		return 0;
	return refuse(inspection, path,
		      "has a size, a time or xattrs that the disk's own"
		      " filesystem cannot hold; change or delete it");
}

static int flags_of(int fd)
{
	int flags = 0;

	return ioctl(fd, FS_IOC_GETFLAGS, &flags) ? 0 : flags;
}

static int check_flags(struct inspection *inspection, const char *path,
		       const struct node *node)
{
	int flags = flags_of((int)node->id);

	/* The top stays the same inode, and so keeps its flags. */
	if (!*path)
		inspection->inherited_flags |= flags & ADVISORY_FLAGS;
	flags &= ~inspection->inherited_flags;
	if (flags & BINDING_FLAGS)
		return refuse(inspection, path,
			      "is immutable, append-only, encrypted, casefolded"
			      " or under fs-verity, which a store cannot keep;"
			      " see lsattr");
	if (flags & ADVISORY_FLAGS)
		note_loss(inspection, path,
			  "would lose the flags that lsattr shows");
	return 0;
}

static int check_on_host(struct inspection *inspection, const char *path,
			 const struct node *node)
{
	mode_t mode = node->stat.st_mode;

	if (node->stat.st_dev != inspection->tree->top.stat.st_dev)
		return refuse(inspection, path,
			      "is a subvolume or another filesystem; move it"
			      " out of the folder");
	if ((uint64_t)node->stat.st_size > FILE_BYTES_MAX)
		return refuse(inspection, path,
			      "is larger than a file in a store can be; move it"
			      " out of the folder");
	if (!S_ISREG(mode) && !S_ISDIR(mode))
		return 0;

	int err = node->unreadable ? -EACCES : node->ops->check_writers(node);
	if (err == -ETXTBSY)
		return refuse(inspection, path,
			      "is in use: a program has it open for writing");
	return err ? fail(inspection, path, err)
		   : check_flags(inspection, path, node);
}

static int check_opened(struct inspection *inspection, const char *path,
			mode_t mode)
{
	bool is_privileged = is_device(mode) ||
			     (S_ISREG(mode) && mode & (S_ISUID | S_ISGID) &&
			      mode & (S_IXGRP | S_IXOTH));
	struct node node;
	int err = file_tree_open(inspection->tree, path, mode, &node);

	if (err)
		return fail(inspection, path, err);
	if (inspection->kind == INSPECT_DIRECTORY)
		err = check_on_host(inspection, path, &node);
	if (!err)
		err = check_xattrs(inspection, path, &node, &is_privileged);
	inspection->sums->privileged_files += is_privileged;
	node_close(&node);
	return err;
}

static int visit(void *arg, const char *path, const struct stat *status)
{
	struct inspection *inspection = arg;
	struct job_progress *progress = inspection->work->request->progress;
	uint64_t bytes = status->st_blocks * S_BLKSIZE;
	int err = link_tally_add(&inspection->links, path, status);

	if (progress->stop && inspection->kind != INSPECT_SIZES)
		return why_set(inspection->work->why, -EINTR, "interrupted");
	if (err)
		return err < 0 ? fail(inspection, path, err) : 0;
	inspection->sums->freed_bytes += bytes;
	inspection->sums->largest_bytes =
		MAX(inspection->sums->largest_bytes, bytes);
	progress->done_bytes += bytes;
	if (inspection->kind == INSPECT_SIZES)
		return 0;
	if (!host_can_hold_link(inspection, status))
		return refuse(inspection, path,
			      "is a longer symlink than the disk's own"
			      " filesystem can hold; change or delete it");
	err = check_status(inspection, path, status);
	if (err || inspection->kind == INSPECT_MOUNT)
		return err;
	return check_opened(inspection, path, status->st_mode);
}

static int run(struct inspection *inspection)
{
	const struct walker walker = { visit, fail, inspection, NULL };
	struct work *work = inspection->work;

	if (inspection->kind != INSPECT_DIRECTORY)
		return walk(inspection->tree, &walker);
	/* The store inherits the parent's encryption. */
	inspection->inherited_flags = flags_of(work->parent_fd) & FS_ENCRYPT_FL;

	int err = walk(inspection->tree, &walker);
	if (err)
		return err;
	inspection->sums->freed_bytes -= inspection->links.disk_bytes;
	if (inspection->links.count)
		note_loss(inspection, link_tally_example(&inspection->links),
			  "has a hard link outside the folder, and would become"
			  " a separate file");
	if (inspection->loss.text[0] && !work->request->force)
		return why_set(work->why, -EPERM, "%s", inspection->loss.text);
	return 0;
}

int inspect_tree(struct work *work, struct file_tree *tree,
		 enum inspect_kind kind, struct inspect_sums *out)
{
	struct inspection *inspection = calloc(1, sizeof(*inspection));

	*out = (struct inspect_sums){ 0 };
	if (!inspection)
		return why_set(work->why, -ENOMEM, "out of memory");
	inspection->work = work;
	inspection->tree = tree;
	inspection->kind = kind;
	inspection->sums = out;
	job_begin_step(work->request->progress, "checking", 0);

	int err = run(inspection);

	link_tally_clear(&inspection->links);
	free(inspection);
	return err;
}
