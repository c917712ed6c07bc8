/* The mount options that keep a folder's files as usable as they were. */
#include <bsd/string.h>
#include <ctype.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/fuse/mount_options.h"
#include "fs/inplace/work.h"

#define FUSE_CONF "/etc/fuse.conf"

/* What is left of the record's options, after those that are chosen here. */
enum { TYPED_OPTIONS_BYTES_MAX = 200 };

int inplace_check_options(const char *options, struct why *why)
{
	struct mount_options parsed = MOUNT_OPTIONS_DEFAULT;
	int err = mount_options_parse(options, &parsed, why);

	if (err)
		return err;
	if (parsed.flags & (MOUNT_READ_ONLY | MOUNT_REMOUNT))
		return why_set(why, -EINVAL,
			       "a compressed folder does not take 'ro', 'at' or"
			       " 'remount'; give those to 'pleatfs mount'");
	if (strlen(options) > TYPED_OPTIONS_BYTES_MAX)
		return why_set(why, -EINVAL,
			       "the mount options may take at most %d bytes",
			       TYPED_OPTIONS_BYTES_MAX);
	for (const char *at = options; *at; at++)
		if (!isprint((unsigned char)*at))
			return why_set(why, -EINVAL,
				       "the mount options must be in printable"
				       " ASCII");
	return 0;
}

/* As fusermount3 reads it. */
static bool may_allow_others(void)
{
	FILE *conf = geteuid() ? fopen(FUSE_CONF, "re") : NULL;
	bool found = !geteuid();
	char line[256], word[32], more;

	while (conf && !found && fgets(line, sizeof(line), conf)) {
		line[strcspn(line, "#")] = '\0';
		found = sscanf(line, "%31s %c", word, &more) == 1 &&
			!strcmp(word, "user_allow_other");
	}
	if (conf)
		fclose(conf);
	return found;
}

static bool is_another(uid_t uid)
{
	return uid && uid != geteuid();
}

static bool group_has_others(gid_t gid)
{
	const struct group *group = getgrgid(gid);
	const struct passwd *user;
	bool found = false;

	for (char **name = group ? group->gr_mem : NULL;
	     name && *name && !found; name++)
		found = (user = getpwnam(*name)) && is_another(user->pw_uid);
	setpwent();
	while (!found && (user = getpwent()))
		found = user->pw_gid == gid && is_another(user->pw_uid);
	endpwent();
	return found;
}

/* Whether someone but us and root may have one of `bits`, which are others'. */
static bool admits_others(const char *path, mode_t bits)
{
	struct stat status;

	if (stat(path, &status))
		return false;
	if (status.st_mode & bits || is_another(status.st_uid))
		return true;
	/* With an ACL, the group's bits are the most that it grants. */
	return status.st_mode & bits << 3 &&
	       (getxattr(path, "system.posix_acl_access", NULL, 0) > 0 ||
		group_has_others(status.st_gid));
}

static bool admits_others_through(const char *path)
{
	return admits_others(path, S_IXOTH);
}

static bool only_root_can_change(const char *path)
{
	struct stat status;

	return !stat(path, &status) && !status.st_uid &&
	       (status.st_mode & S_ISVTX ||
		!(status.st_mode & (S_IWGRP | S_IWOTH)));
}

static bool holds_above(const char *dir, bool (*test)(const char *path))
{
	char copy[PATH_MAX], *path = copy;

	strlcpy(copy, dir, sizeof(copy));
	while (strcmp(path, "/") != 0)
		if (!test(path = dirname(path)))
			return false;
	return true;
}

static void add(struct folder *folder, bool wanted, const char *option)
{
	if (wanted && folder->options[0])
		strlcat(folder->options, ",", sizeof(folder->options));
	if (wanted)
		strlcat(folder->options, option, sizeof(folder->options));
}

/* fstab cannot have a space between options, as `-o` can. */
static void add_typed(struct folder *folder, char *typed)
{
	for (const char *word; (word = strsep(&typed, ", "));)
		add(folder, word[0] && strcasecmp(word, "allow_other") != 0,
		    word);
}

static unsigned flags_of(const char *options)
{
	struct mount_options mount = MOUNT_OPTIONS_DEFAULT;

	mount_options_parse(options, &mount, NULL);
	return mount.flags;
}

/* The options that are chosen here end with `dev` or `nodev`. */
static const char *typed_before(const struct folder *folder)
{
	const char *last = strstr(folder->options, "dev");

	return last ? last + strlen("dev") : "";
}

/* A folder stays as private as it was, until an option says otherwise. */
static bool should_allow_others(const struct work *work)
{
	const char *kept = work->folder->options;

	if (work->request->is_private)
		return false;
	if (flags_of(work->request->options ?: "") & MOUNT_ALLOW_OTHER)
		return true;
	return kept[0] ? flags_of(kept) & MOUNT_ALLOW_OTHER
		       : may_allow_others();
}

static unsigned long host_flags(const struct work *work)
{
	struct statvfs host = { 0 };

	fstatvfs(work->parent_fd, &host);
	return host.f_flag;
}

int access_choose_options(struct work *work)
{
	const struct inplace_request *request = work->request;
	struct folder *folder = work->folder;
	bool allows_others = should_allow_others(work);
	char typed[sizeof(folder->options)];
	unsigned long flags = host_flags(work);
	/* Whoever could swap the store could bring setuid programs of root. */
	bool is_trusted =
		!geteuid() && holds_above(folder->dir, only_root_can_change);

	if (!work->is_known && !allows_others && !request->is_private &&
	    admits_others(folder->dir, S_IROTH | S_IXOTH) &&
	    holds_above(folder->dir, admits_others_through))
		return why_set(work->why, -EPERM,
			       "other users can reach %s, and could not once it"
			       " is compressed; add --private if they need not,"
			       " or have root add the line user_allow_other to"
			       " " FUSE_CONF,
			       folder->dir);
	strlcpy(typed, request->options ?: typed_before(folder), sizeof(typed));
	folder->options[0] = '\0';
	add(folder, allows_others, "allow_other");
	add(folder, flags & ST_NOEXEC, "noexec");
	add(folder, flags & ST_NOATIME, "noatime");
	add(folder, true,
	    is_trusted && !(flags & ST_NOSUID) ? "suid" : "nosuid");
	add(folder, true, is_trusted && !(flags & ST_NODEV) ? "dev" : "nodev");
	add_typed(folder, typed);
	return 0;
}

void access_note_losses(struct work *work, uint64_t privileged_files)
{
	unsigned flags = flags_of(work->folder->options);

	if (!(flags & MOUNT_ALLOW_OTHER) && !work->request->is_private)
		work_note(work,
			  "programs that run as root, such as a system's"
			  " backup, cannot enter %s, since " FUSE_CONF
			  " lacks the line user_allow_other",
			  work->folder->dir);
	if (privileged_files && !(flags & MOUNT_SUID) &&
	    !(host_flags(work) & ST_NOSUID))
		work_note(
			work,
			"%llu setuid program(s) or device(s) keep their modes,"
			" but grant nothing while compressed, since a user"
			" other than root could replace the store",
			(unsigned long long)privileged_files);
}
