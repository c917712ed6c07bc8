/* Copying a file's owner, xattrs, mode and times, and checking the result. */
#include <stdlib.h>
#include <string.h>

#include "fs/transfer/state.h"

#define ACL_PREFIX "system.posix_acl_"

/* FAT keeps times to two seconds. */
enum { TIME_SLACK_SECONDS = 2 };

struct pair {
	struct transfer *transfer;
	const char *path;
	const struct node *from;
	struct node *to;
};

/*
 * Some filesystems report success and ignore a change. That counts as a
 * refusal.
 */
static int refused_unless(int err, bool took)
{
	return err || took ? err : -EOPNOTSUPP;
}

static bool same_owner(const struct stat *a, const struct stat *b)
{
	return a->st_uid == b->st_uid && a->st_gid == b->st_gid;
}

static bool copy_owner(const struct pair *pair)
{
	const struct stat *wanted = &pair->from->stat;
	struct node *to = pair->to;

	if (same_owner(wanted, &to->stat))
		return true;

	int err = to->ops->set(to, wanted, SET_UID | SET_GID);
	err = refused_unless(err, same_owner(wanted, &to->stat));
	if (!err)
		return true;
	transfer_fail(pair->transfer, pair->path, "owner not kept", err);
	/*
	 * A user who cannot change the owner may still be able to set the
	 * group.
	 */
	to->ops->set(to, wanted, SET_GID);
	return false;
}

static bool is_acl(const char *name)
{
	return !strncmp(name, ACL_PREFIX, strlen(ACL_PREFIX));
}

/*
 * ext4 refuses a large xattr with ENOSPC. So this does not use transfer_fail(),
 * which would take that for a full disk.
 */
static void note_xattr(const struct pair *pair, const char *name, int err)
{
	/* A policy means nothing outside a store, so it may be left behind. */
	if (err == -EOPNOTSUPP && !strcmp(name, POLICY_XATTR))
		return;
	if (err)
		transfer_note(pair->transfer, pair->path, "%s %s not kept: %s",
			      is_acl(name) ? "ACL" : "xattr", name,
			      file_tree_strerror(err));
}

static int copy_xattr(const struct pair *pair, const char *name)
{
	char *value = pair->transfer->buffers[FROM].xattr_value;
	char *found = pair->transfer->buffers[TO].xattr_value;
	const struct node *from = pair->from, *to = pair->to;
	ssize_t size = from->ops->get_xattr(from, name, value, XATTR_SIZE_MAX);

	if (size < 0)
		return size;
	/*
	 * Do not set a value that is there already, because a copy from an
	 * earlier run may be read-only by now.
	 */
	if (to->ops->get_xattr(to, name, found, XATTR_SIZE_MAX) == size &&
	    !memcmp(value, found, size))
		return 0;
	return to->ops->set_xattr(to, name, value, size);
}

/*
 * Removes ACLs that the copy inherited and the source lacks, since they would
 * grant more access. Other extra xattrs, such as the host's security labels,
 * stay.
 */
static void drop_extra_acls(const struct pair *pair)
{
	char *names = pair->transfer->buffers[TO].xattr_names;
	const struct node *from = pair->from, *to = pair->to;
	ssize_t size = to->ops->list_xattrs(to, names, XATTR_LIST_MAX);

	for (char *name = names; name - names < size; name += strlen(name) + 1)
		if (is_acl(name) &&
		    from->ops->get_xattr(from, name, NULL, 0) < 0)
			note_xattr(pair, name,
				   to->ops->set_xattr(to, name, NULL, 0));
}

static void copy_xattrs(const struct pair *pair)
{
	char *names = pair->transfer->buffers[FROM].xattr_names;
	ssize_t size =
		pair->from->ops->list_xattrs(pair->from, names, XATTR_LIST_MAX);

	if (size < 0)
		transfer_fail(pair->transfer, pair->path, "xattrs not kept",
			      size);
	drop_extra_acls(pair);
	/*
	 * Copy ACLs last. They change the mode, and setting the other xattrs
	 * needs write permission.
	 */
	for (int acls = 0; acls < 2; acls++)
		for (char *name = names; name - names < size;
		     name += strlen(name) + 1)
			if (is_acl(name) == acls)
				note_xattr(pair, name, copy_xattr(pair, name));
}

static void copy_mode_and_times(const struct pair *pair, bool owner_kept)
{
	struct stat wanted = pair->from->stat;
	struct node *to = pair->to;
	unsigned mode = S_ISLNK(wanted.st_mode) ? 0 : SET_MODE;

	/*
	 * If the owner was not kept, setuid and setgid would grant our own
	 * rights instead of the owner's.
	 */
	if (!owner_kept && !S_ISDIR(wanted.st_mode))
		wanted.st_mode &= ~(S_ISUID | S_ISGID);

	int err = to->ops->set(to, &wanted, mode | SET_ATIME | SET_MTIME);
	time_t mtime = to->stat.st_mtime;

	err = refused_unless(err, !mode || to->stat.st_mode == wanted.st_mode);
	if (err)
		transfer_fail(pair->transfer, pair->path, "mode not kept", err);
	else if (mtime > wanted.st_mtime ||
		 (uint64_t)wanted.st_mtime - mtime >= TIME_SLACK_SECONDS)
		transfer_note(pair->transfer, pair->path,
			      "time not kept: the destination cannot hold it");
}

void attributes_copy_policy(struct transfer *transfer, const struct node *from,
			    struct node *to)
{
	const struct pair pair = { transfer, "", from, to };

	/* Any failure comes again in attributes_copy(), which reports it. */
	copy_xattr(&pair, POLICY_XATTR);
}

void attributes_copy(struct transfer *transfer, const char *path,
		     const struct node *from, struct node *to)
{
	const struct pair pair = { transfer, path, from, to };
	/*
	 * Copy the owner first, because changing it clears setuid and file
	 * capabilities.
	 */
	bool owner_kept = copy_owner(&pair);

	copy_xattrs(&pair);
	copy_mode_and_times(&pair, owner_kept);
}
