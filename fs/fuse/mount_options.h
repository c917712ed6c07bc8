/* The mount options, as given with `-o`. */
#ifndef FS_FUSE_MOUNT_OPTIONS_H
#define FS_FUSE_MOUNT_OPTIONS_H

#include "fs/codec/codec.h"
#include "fs/remote/remote.h"
#include "fs/volume/bounds.h"
#include "meta/policy.h"

enum mount_flag {
	MOUNT_READ_ONLY = 1 << 0,
	MOUNT_SUID = 1 << 1,
	MOUNT_DEV = 1 << 2,
	MOUNT_NO_EXEC = 1 << 3,
	MOUNT_NO_ATIME = 1 << 4,
	MOUNT_SYNC = 1 << 5,
	MOUNT_ALLOW_OTHER = 1 << 6,
	MOUNT_ALLOW_NETWORK = 1 << 7,
	MOUNT_NONEMPTY = 1 << 8,
	MOUNT_DIRSYNC = 1 << 9,
	MOUNT_STRICT_ATIME = 1 << 10,
	MOUNT_NO_DIR_ATIME = 1 << 11,
	MOUNT_REMOUNT = 1 << 12,

	/* With neither of these, the mount has relatime. */
	MOUNT_ATIME_RULE = MOUNT_NO_ATIME | MOUNT_STRICT_ATIME,
};

struct mount_options {
	unsigned flags;
	unsigned given; /* the flags that an option has set or cleared */
	struct codec_options codec;
	struct policy policy; /* overrides the store's default */
	struct bounds bounds;
	char backup[256]; /* the name given with at=, or "" */
	uint64_t cache_bytes;
	bool sloppy; /* ignore unknown options */
};

#define MOUNT_OPTIONS_DEFAULT                                                  \
	{                                                                      \
		.codec.accel = ACCEL_AUTO,                                     \
		.cache_bytes = REMOTE_CACHE_BYTES_DEFAULT                      \
	}

/*
 * Applies a comma-separated list of options, in any letter case. If two options
 * conflict, the later one wins.
 */
int mount_options_parse(const char *list, struct mount_options *options,
			struct why *why);

/* Returns the flags that a list of options from the mount table stands for. */
unsigned mount_flags_shown(const char *list);

/* Returns the flags for mount(2). */
unsigned long mount_flags_for_kernel(unsigned bits);

/*
 * Returns the option list for libfuse, which the caller frees, or NULL if
 * memory runs out.
 */
char *mount_options_for_kernel(const struct mount_options *options,
			       const char *store_path);

#endif
