/*
 * The files of a volume, by inode number, under POSIX's rules. The caller
 * checks permissions, and that a directory is not moved into itself.
 *
 * A change is in memory when its call returns, and durable after the next
 * commit. A call that fails changes nothing, except where its comment says
 * otherwise. An inode that no longer exists gives -ESTALE.
 */
#ifndef FS_FILES_FILES_H
#define FS_FILES_FILES_H

#include <sys/stat.h>
#include <sys/types.h>

#include "fs/volume/policies.h"
#include "fs/volume/volume.h"

/* Names */

/* `name` may be "." for any inode, and ".." for a directory. */
int files_lookup(struct volume *volume, uint64_t parent, const char *name,
		 struct stat *out);

struct new_file {
	mode_t mode;  /* with its type */
	mode_t umask; /* ignored under a default ACL */
	uid_t uid;
	gid_t gid;
	dev_t rdev;
	const char *target; /* of a symlink */
};

/* If `name` is NULL, the file has no link, and the caller holds it once. */
int files_make(struct volume *volume, uint64_t parent, const char *name,
	       const struct new_file *file, struct stat *out);
int files_link(struct volume *volume, uint64_t ino, uint64_t parent,
	       const char *name, struct stat *out);
int files_unlink(struct volume *volume, uint64_t parent, const char *name);
int files_rmdir(struct volume *volume, uint64_t parent, const char *name);

struct rename {
	uint64_t from_parent, to_parent;
	const char *from_name, *to_name;
	unsigned flags; /* RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_WHITEOUT */
	uid_t uid;	/* of a whiteout */
	gid_t gid;
};

int files_rename(struct volume *volume, const struct rename *rename);

/*
 * Lists up to `capacity` entries that follow `cookie`, which is 0 at the start.
 * Returns how many, or 0 at the end. "." and ".." are not listed. An entry that
 * exists throughout a listing appears exactly once.
 */
int files_list(struct volume *volume, uint64_t directory, uint64_t cookie,
	       struct meta_dirent *out, int capacity);

/* An inode outlives its last link for as long as it is held. */
int files_hold(struct volume *volume, uint64_t ino);
void files_release(struct volume *volume, uint64_t ino, uint64_t holds);
bool files_is_held(struct volume *volume, uint64_t ino);

/* If the file is unlinked, a change that lacks space will wait for it to go. */
void files_note_close(struct volume *volume, uint64_t ino);

/* Attributes */

int files_stat(struct volume *volume, uint64_t ino, struct stat *out);

/* `target` holds TARGET_BYTES_MAX and a NUL. */
int files_readlink(struct volume *volume, uint64_t ino, char *target);

enum {
	SET_MODE = 1 << 0,
	SET_UID = 1 << 1,
	SET_GID = 1 << 2,
	SET_SIZE = 1 << 3,
	SET_ATIME = 1 << 4,
	SET_MTIME = 1 << 5,
	SET_CTIME = 1 << 6,
	/*
	 * Clears setuid, and setgid if the group may execute, before any other
	 * change.
	 */
	SET_UNPRIVILEGED = 1 << 7,
	/* Makes SET_UNPRIVILEGED clear setgid whatever the group may do. */
	SET_BY_OUTSIDER = 1 << 8,
};

/* The bits that those two flags clear. */
static inline mode_t mode_privileges(mode_t mode, unsigned which)
{
	bool loses_setgid = mode & S_IXGRP || which & SET_BY_OUTSIDER;

	if (S_ISDIR(mode) || !(which & SET_UNPRIVILEGED))
		return 0;
	return mode & (S_ISUID | (loses_setgid ? S_ISGID : 0));
}

/* Sets the fields of `values` that `which` names. A time may be UTIME_NOW. */
int files_set(struct volume *volume, uint64_t ino, const struct stat *values,
	      unsigned which, struct stat *out);

static inline int compare_times(struct timespec a, struct timespec b)
{
	if (a.tv_sec != b.tv_sec)
		return a.tv_sec < b.tv_sec ? -1 : 1;
	return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

enum atime_rule {
	ATIME_NEVER,
	ATIME_RELATIVE, /* after a change, or after a day */
	ATIME_ALWAYS,
};

/* Whether a read would now move the access time. If so, it fills `out`. */
bool files_atime_is_due(struct volume *volume, uint64_t ino,
			enum atime_rule rule, struct stat *out);

/*
 * Moves the access time if it is due, and returns whether it did. It leaves the
 * time as it is rather than wait for a commit or for space.
 */
bool files_note_access(struct volume *volume, uint64_t ino,
		       enum atime_rule rule);

/* Whether a write must clear anything: setuid, setgid or capabilities. */
bool files_has_privileges(struct volume *volume, uint64_t ino);

/*
 * If `capacity` is 0, these two return the size that is needed. If it is too
 * small, they return -ERANGE.
 */
ssize_t files_xattr_get(struct volume *volume, uint64_t ino, const char *name,
			void *value, size_t capacity);
/* Names in the "trusted." namespace are listed only if `trusted`. */
ssize_t files_xattr_list(struct volume *volume, uint64_t ino, bool trusted,
			 char *names, size_t capacity);

/* A flag like XATTR_CREATE: setting an access ACL also clears setgid. */
enum { XATTR_CLEARS_SETGID = 1 << 16 };

int files_xattr_set(struct volume *volume, uint64_t ino, const char *name,
		    const void *value, size_t size, int flags);
int files_xattr_remove(struct volume *volume, uint64_t ino, const char *name);

/* Policies */

/* Gives the file's own policy, without the layers below it. */
int files_policy_get(struct volume *volume, uint64_t ino, struct policy *out);

struct policy_change {
	struct policy values;
	unsigned settings; /* those to change, as in policy_assign() */
	uid_t uid;	   /* who asks; only the file's owner and root may */
};

/*
 * Leaves the file's ctime alone. The kernel does not hear of this change, and
 * would go on showing the old time.
 */
int files_policy_change(struct volume *volume, uint64_t ino,
			const struct policy_change *change);

/* Contents */

struct page_read {
	uint64_t ino, first_page;
	size_t count;
	enum codec_urgency urgency;
	uint8_t *plain; /* receives `count` pages, less those past the end */
	/*
	 * If not NULL, this receives each page's error, and a page that cannot
	 * be read does not fail the call.
	 */
	int *errs;
};

/* Returns how many bytes of the file the pages hold. */
ssize_t files_read(struct volume *volume, const struct page_read *read);

/* Asks the host to read ahead in the packs that hold these pages. */
void files_prefetch(struct volume *volume, uint64_t ino, uint64_t first_page,
		    size_t count);

/*
 * Returns how many bytes were written. A write of up to WRITE_ATOMIC_BYTES is
 * never cut short, and goes into a single commit.
 */
ssize_t files_write(struct volume *volume, uint64_t ino, uint64_t offset,
		    const void *bytes, size_t size);

/* The same for pages of a shared mapping, which may soon be written again. */
ssize_t files_write_back(struct volume *volume, uint64_t ino, uint64_t offset,
			 const void *bytes, size_t size);

/*
 * Writes within one page. On a full disk it may use the spare room of the
 * reserve.
 */
int files_write_from_reserve(struct volume *volume, uint64_t ino,
			     uint64_t offset, const void *bytes, size_t size);

/*
 * Implements fallocate(2), with KEEP_SIZE, PUNCH_HOLE and ZERO_RANGE. Unless it
 * punches a hole, it reserves space for the range, which is called credit. A
 * write that touches only pages with credit cannot fail for lack of space. A
 * failure may leave part of the range zeroed.
 */
int files_allocate(struct volume *volume, uint64_t ino, int mode,
		   uint64_t offset, uint64_t size);

/*
 * Narrows a range of bytes to its first stretch that has credit. Returns false
 * if there is none.
 */
bool files_find_credit(struct volume *volume, uint64_t ino, uint64_t *offset,
		       uint64_t *end);

/* SEEK_DATA or SEEK_HOLE. Returns the offset, or -ENXIO. */
int64_t files_seek(struct volume *volume, uint64_t ino, uint64_t offset,
		   int whence);

/*
 * Makes a range of `to` share the pages of a range of `from`, and returns how
 * many bytes it shared. Returns -EOPNOTSUPP unless both ranges start with a
 * whole page.
 */
ssize_t files_clone(struct volume *volume, uint64_t from, uint64_t from_offset,
		    uint64_t to, uint64_t to_offset, size_t size);

#endif
