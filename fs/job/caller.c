#include "fs/job/caller.h"

#include <endian.h>
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <linux/xattr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/files/files.h"

static void parse_groups(struct caller *caller, const char *list)
{
	char *end = NULL;

	caller->groups = calloc(strlen(list) / 2 + 1, sizeof(gid_t));
	for (; caller->groups; list = end) {
		gid_t gid = strtoul(list, &end, 10);

		if (end == list)
			break;
		caller->groups[caller->group_count++] = gid;
	}
}

void caller_find_groups(struct caller *caller, pid_t pid)
{
	static const char groups[] = "Groups:", powers[] = "CapEff:";
	char path[48], *line = NULL;
	size_t capacity = 0;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/status", pid, pid);

	FILE *status = fopen(path, "re");
	if (!status)
		return;
	while (getline(&line, &capacity, status) > 0) {
		if (!caller->groups && !strncmp(line, groups, strlen(groups)))
			parse_groups(caller, line + strlen(groups));
		if (!strncmp(line, powers, strlen(powers)))
			caller->lacks_fsetid =
				!(strtoull(line + strlen(powers), NULL, 16) &
				  1 << CAP_FSETID);
	}
	free(line);
	fclose(status);
}

void caller_release(struct caller *caller)
{
	free(caller->groups);
	caller->groups = NULL;
	caller->group_count = 0;
}

bool caller_is_in_group(const struct caller *caller, gid_t gid)
{
	for (size_t i = 0; i < caller->group_count; i++)
		if (caller->groups[i] == gid)
			return true;
	return gid == caller->gid;
}

/* What the entries for groups have said so far. */
struct verdict {
	bool matched, granted;
	bool doubted; /* a group that the caller may be in refuses */
};

static void weigh_group(struct verdict *verdict, const struct caller *caller,
			gid_t gid, bool grants)
{
	if (caller_is_in_group(caller, gid)) {
		verdict->matched = true;
		verdict->granted |= grants;
	} else if (!caller->groups && !grants) {
		verdict->doubted = true;
	}
}

bool caller_may(const struct caller *caller, struct volume *volume,
		const struct meta_inode *inode, unsigned wanted)
{
	struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[PAGE_BYTES / 8];
	} acl;
	struct verdict verdict = { 0 };
	ssize_t size = -ENODATA;

	if (caller->trusted)
		return true;
	if (caller->uid == inode->uid)
		return !(wanted & ~(inode->mode >> 6));
	/*
	 * Linux ignores an ACL whose mask is empty, and goes by the mode alone.
	 * The group bits of the mode are that mask.
	 */
	if (inode->xattrs.size && inode->mode & S_IRWXG)
		size = files_xattr_get(volume, inode->ino,
				       XATTR_NAME_POSIX_ACL_ACCESS, &acl,
				       sizeof(acl));

	/* Under an ACL the mode's group bits are its mask. */
	bool within_mask = !(wanted & ~(inode->mode >> 3));
	if (size == -ENODATA)
		weigh_group(&verdict, caller, inode->gid, within_mask);
	else if (size < (ssize_t)sizeof(acl.header))
		return false;
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*acl.entries); i++) {
		const struct posix_acl_xattr_entry *entry = &acl.entries[i];
		unsigned tag = le16toh(entry->e_tag), id = le32toh(entry->e_id);
		bool grants =
			within_mask && !(wanted & ~le16toh(entry->e_perm));

		if (tag == ACL_USER && id == caller->uid)
			return grants;
		if (tag == ACL_GROUP || tag == ACL_GROUP_OBJ)
			weigh_group(&verdict, caller,
				    tag == ACL_GROUP ? id : inode->gid, grants);
	}
	if (verdict.matched)
		return verdict.granted;
	return !verdict.doubted && !(wanted & ~inode->mode);
}
