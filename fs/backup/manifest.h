/*
 * A manifest is the small object that makes a backup exist. It describes the
 * backup and refers to its catalog. Format: docs/format.md, "Manifests".
 */
#ifndef FS_BACKUP_MANIFEST_H
#define FS_BACKUP_MANIFEST_H

#include "base/array.h"
#include "fs/backup/dest.h"

enum { BACKUP_NAME_BYTES_MAX = 128 };

struct manifest {
	char name[BACKUP_NAME_BYTES_MAX + 1];
	/*
	 * Why it cannot be used, such as "is damaged". The rest is then zero.
	 */
	const char *fault;
	int64_t time_ns;
	struct store_identity identity;
	char store[1024], host[256]; /* printable, and perhaps cut short */
	uint64_t files, logical_bytes;
	uint64_t stored_bytes;	/* of all its data objects */
	uint64_t damaged_pages; /* that the store could not supply */
	struct data_ref catalog;
};

/* Returns -EINVAL and says why if a new backup cannot have this name. */
int manifest_check_name(const char *name, struct why *why);

/* Makes the backup appear. Returns -EEXIST if the name is taken. */
int manifest_publish(const struct dest *dest, const struct manifest *manifest);
int manifest_remove(const struct dest *dest, const char *name);

/*
 * Fills an array of struct manifest, the newest first and those with a fault
 * last. Free its items even after a failure.
 */
int manifest_list(const struct dest *dest, struct array *out);

/* Finds a usable one by its name, or the newest if that is NULL or "latest". */
int manifest_find(const struct dest *dest, const char *name,
		  struct manifest *out);

/* Says that DEST has no backup of this name, and returns -ENOENT. */
int manifest_not_found(const struct dest *dest, const char *name);

bool manifest_is_of(const struct manifest *manifest, const uint8_t *uuid);

/* The keys that results have for a backup. Returns NULL without memory. */
json_t *manifest_describe(const struct manifest *manifest);

#endif
