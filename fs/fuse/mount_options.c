#include "fs/fuse/mount_options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#include "base/size.h"
#include "fs/fuse/libfuse.h"

static const struct flag {
	const char *on, *off;
	enum mount_flag bit;
	bool is_for_kernel; /* and libfuse knows it */
	unsigned excluded;
} flags[] = {
	{ "ro", "rw", MOUNT_READ_ONLY, true, 0 },
	{ "suid", "nosuid", MOUNT_SUID, true, 0 },
	{ "dev", "nodev", MOUNT_DEV, true, 0 },
	{ "noexec", "exec", MOUNT_NO_EXEC, true, 0 },
	{ "noatime", "atime", MOUNT_NO_ATIME, true, MOUNT_ATIME_RULE },
	{ "relatime", "", 0, false, MOUNT_ATIME_RULE },
	{ "strictatime", "nostrictatime", MOUNT_STRICT_ATIME, false,
	  MOUNT_ATIME_RULE },
	{ "nodiratime", "diratime", MOUNT_NO_DIR_ATIME, false, 0 },
	{ "sync", "async", MOUNT_SYNC, true, 0 },
	{ "dirsync", "", MOUNT_DIRSYNC, true, 0 },
	{ "allow_other", "", MOUNT_ALLOW_OTHER, true, 0 },
	{ "allow_network", "", MOUNT_ALLOW_NETWORK, false, 0 },
	{ "nonempty", "", MOUNT_NONEMPTY, false, 0 },
	{ "remount", "", MOUNT_REMOUNT, false, 0 },
};

/*
 * These options are meant for mount(8) itself, or ask for what pleatfs always
 * does.
 */
static bool is_ignored(const char *name)
{
	static const char *const names[] = {
		"_netdev",    "acl",	    "auto",
		"comment",    "defaults",   "default_permissions",
		"group",      "lazytime",   "noauto",
		"nofail",     "nolazytime", "norelatime",
		"nouser",     "owner",	    "user",
		"user_xattr", "users",	    "silent",
		"loud",	      "iversion",   "noiversion",
		"nomand",
	};

	for (size_t i = 0; i < ARRAY_COUNT(names); i++)
		if (!strcasecmp(name, names[i]))
			return true;
	return !strncasecmp(name, "x-", 2);
}

static int parse_accel(const char *value, struct mount_options *options,
		       struct why *why)
{
	return codec_parse_accel(value, &options->codec, why);
}

static int parse_codec(const char *value, struct mount_options *options,
		       struct why *why)
{
	int err = policy_parse_setting(&options->policy, POLICY_CODEC, value,
				       why);

	/* This set is for the pages that `optimize --no-solid` writes. */
	options->codec.codecs = options->policy.codec == POLICY_CODEC_LZ4
					? CODECS_LZ4
					: CODECS_AUTO;
	return err;
}

static int parse_optimize(const char *value, struct mount_options *options,
			  struct why *why)
{
	return policy_parse_setting(&options->policy, POLICY_AGE, value, why);
}

static int parse_at(const char *value, struct mount_options *options,
		    struct why *why)
{
	if (!*value || strlen(value) >= sizeof(options->backup))
		return why_set(why, -EINVAL,
			       "mount option 'at' needs a backup's name, or"
			       " 'latest'");
	snprintf(options->backup, sizeof(options->backup), "%s", value);
	return 0;
}

static int parse_cache(const char *value, struct mount_options *options,
		       struct why *why)
{
	if (size_parse(value, &options->cache_bytes))
		return why_set(why, -EINVAL,
			       "mount option 'cache' needs a size such as 500M,"
			       " not '%s'",
			       value);
	return 0;
}

static int parse_size(const char *value, struct mount_options *options,
		      struct why *why)
{
	return cap_parse(value, &options->bounds.cap_bytes, why);
}

static int parse_keep_free(const char *value, struct mount_options *options,
			   struct why *why)
{
	if (size_parse(value, &options->bounds.keep_free_bytes))
		return why_set(why, -EINVAL,
			       "mount option 'keep_free' needs a size such as"
			       " 10G, not '%s'",
			       value);
	return 0;
}

/* The options that take a value. */
static const struct setting {
	const char *name;
	int (*parse)(const char *value, struct mount_options *options,
		     struct why *why);
} settings[] = {
	{ "accel", parse_accel },	  { "at", parse_at },
	{ "cache", parse_cache },	  { "codec", parse_codec },
	{ "keep_free", parse_keep_free }, { "optimize", parse_optimize },
	{ "size", parse_size },
};

static int parse_one(char *value, struct mount_options *options,
		     struct why *why)
{
	const char *name = strsep(&value, "=");

	for (size_t i = 0; i < ARRAY_COUNT(settings); i++) {
		if (strcasecmp(name, settings[i].name) != 0)
			continue;
		if (!value)
			return why_set(why, -EINVAL,
				       "mount option '%s' needs a value", name);
		return settings[i].parse(value, options, why);
	}
	for (const struct flag *at = flags; at < flags + ARRAY_COUNT(flags);
	     at++) {
		bool on = !strcasecmp(name, at->on);

		if (!on && (!name[0] || strcasecmp(name, at->off) != 0))
			continue;
		if (value)
			return why_set(why, -EINVAL,
				       "mount option '%s' takes no value",
				       name);

		unsigned changed = at->bit | (on * at->excluded);
		options->flags = (options->flags & ~changed) | (on * at->bit);
		options->given |= changed;
		return 0;
	}
	/* mount(8) passes on what the mount table shows. */
	if (options->flags & MOUNT_REMOUNT &&
	    (!strcmp(name, "user_id") || !strcmp(name, "group_id")))
		return 0;
	/* A failed sync always leaves the mount read-only. */
	if (!strcasecmp(name, "errors") && value &&
	    !strcasecmp(value, "remount-ro"))
		return 0;
	if (is_ignored(name) || options->sloppy)
		return 0;
	return why_set(why, -EINVAL, "unknown mount option '%s'", name);
}

/* A space ends an option as a comma does, but a backup's name may have one. */
static char *next_option(char **rest)
{
	if (*rest)
		*rest += strspn(*rest, ", ");
	if (!*rest || !**rest)
		return NULL;
	return strsep(rest, strncasecmp(*rest, "at=", 3) ? ", " : ",");
}

int mount_options_parse(const char *list, struct mount_options *options,
			struct why *why)
{
	char *copy = strdup(list), *rest = copy;
	int err = 0;

	if (!copy)
		return why_set(why, -ENOMEM, "out of memory");
	for (char *word; !err && (word = next_option(&rest));)
		err = parse_one(word, options, why);
	free(copy);
	/* mount(8) says "rw" unless it is told otherwise. */
	if (options->backup[0] && !(options->flags & MOUNT_REMOUNT))
		options->flags |= MOUNT_READ_ONLY;
	return err;
}

unsigned mount_flags_shown(const char *list)
{
	/* The table has no word for any of these. */
	struct mount_options options = {
		.flags = MOUNT_SUID | MOUNT_DEV | MOUNT_STRICT_ATIME,
		.sloppy = true,
	};
	char words[1024], *rest = words;

	snprintf(words, sizeof(words), "%s", list);
	for (char *word; (word = next_option(&rest));)
		parse_one(word, &options, NULL);
	return options.flags;
}

unsigned long mount_flags_for_kernel(unsigned bits)
{
	return (bits & MOUNT_READ_ONLY ? MS_RDONLY : 0) |
	       (bits & MOUNT_SUID ? 0 : MS_NOSUID) |
	       (bits & MOUNT_DEV ? 0 : MS_NODEV) |
	       (bits & MOUNT_NO_EXEC ? MS_NOEXEC : 0) |
	       (bits & MOUNT_SYNC ? MS_SYNCHRONOUS : 0) |
	       (bits & MOUNT_NO_DIR_ATIME ? MS_NODIRATIME : 0) |
	       (bits & MOUNT_STRICT_ATIME ? MS_STRICTATIME : 0) |
	       (bits & MOUNT_NO_ATIME ? MS_NOATIME : 0) |
	       (bits & MOUNT_ATIME_RULE ? 0 : MS_RELATIME);
}

char *mount_options_for_kernel(const struct mount_options *options,
			       const char *store_path)
{
	char *list = NULL, *source;

	if (asprintf(&source, "fsname=%s", store_path) < 0)
		return NULL;

	int err = fuse_opt_add_opt(&list,
				   "subtype=pleatfs,default_permissions") ||
		  fuse_opt_add_opt_escaped(&list, source);
	free(source);
	for (size_t i = 0; !err && i < ARRAY_COUNT(flags); i++)
		if (flags[i].is_for_kernel && options->flags & flags[i].bit)
			err = fuse_opt_add_opt(&list, flags[i].on);
	if (!err)
		return list;
	free(list);
	return NULL;
}
