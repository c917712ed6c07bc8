/* The mount options, as given with `-o`. */
#ifndef FS_FUSE_MOUNT_OPTIONS_H
#define FS_FUSE_MOUNT_OPTIONS_H

#include "fs/codec/codec.h"
#include "fs/remote/remote.h"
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
};

struct mount_options {
	unsigned flags;
	struct codec_options codec;
	struct policy policy; /* overrides the store's default */
	char backup[256];     /* the name given with at=, or "" */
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

/*
 * Returns the option list for libfuse, which the caller frees, or NULL if
 * memory runs out.
 */
char *mount_options_for_kernel(const struct mount_options *options,
			       const char *store_path);

#endif
