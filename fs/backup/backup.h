/*
 * Backups of a store in DEST, which is a directory or s3://BUCKET/PREFIX.
 * fs/backup/view.h opens one for reading. docs/backups.md has the keys of the
 * results, which are the caller's.
 *
 * Invariants:
 *   B1  A manifest is written last, once all that it needs is durable, and is
 *       removed first. So a backup is whole, or it does not exist.
 *   B2  A live page is sent only after it has been decoded and has passed its
 *       checksum, from the very bytes that are sent.
 *   B3  Nothing is deleted unless every listing, lock, manifest and catalog has
 *       been read, and nothing is ever deleted whose name is not of our making.
 *   B4  Whatever comes from DEST passes a hash or a checksum before it is used.
 *   B5  Healing takes a page only if its checksum is right and it is also the
 *       same page of the same run or file.
 */
#ifndef FS_BACKUP_BACKUP_H
#define FS_BACKUP_BACKUP_H

#include <sys/stat.h>

#include "fs/verify/verify.h"

/*
 * Copies the metadata of one moment to a directory of the caller's, and then,
 * at the step BACKUP_HOLDING, keeps that moment's packs until it is told to
 * stop. The daemon thus never sees DEST or its credentials.
 */
extern const struct job_kind job_backup;

#define BACKUP_HOLDING "holding packs"

/* How to reach a store that is mounted. */
struct backup_mount {
	/* Starts job_backup, and returns once it is at BACKUP_HOLDING. */
	int (*hold)(int fd, const json_t *request,
		    struct job_progress *progress, struct why *why);
	int fd; /* inside the mount; closing it ends the job */
	uint64_t store_device, store_ino;
};

struct backup_request {
	const char *store;		  /* unless it is mounted */
	const struct backup_mount *mount; /* or NULL */
	const char *dest;
	const char *name; /* NULL for the time */
	bool reads_back;  /* checks what DEST has, and replaces what is damaged
			   */
};

/* Returns -EINVAL and says why if a new backup cannot have this name. */
int backup_check_name(const char *name, struct why *why);

/* Damage in the store is a result, and not a failure. */
int backup_save(const struct backup_request *request,
		struct job_progress *progress, json_t **result_out,
		struct why *why);

enum keep_period {
	KEEP_LAST,
	KEEP_HOURLY,
	KEEP_DAILY,
	KEEP_WEEKLY,
	KEEP_MONTHLY,
	KEEP_YEARLY,
	KEEP_PERIODS
};

/* For how many periods of each kind a prune keeps the newest backup. */
struct keep_rule {
	unsigned counts[KEEP_PERIODS];
};

/* Parses text such as "7 daily and 4 weekly". */
int keep_rule_parse(const char *text, struct keep_rule *out, struct why *why);

struct backups_request {
	const char *dest;
	const char **remove; /* names */
	size_t remove_count;
	const struct keep_rule *rule; /* or NULL */
	bool dry_run;
	bool check;
};

/* Removes, prunes and checks, and lists the backups that are left. */
int backups_manage(const struct backups_request *request,
		   struct job_progress *progress, json_t **result_out,
		   struct why *why);

struct restore_request {
	const char *dest;
	const char *name; /* NULL for the latest */
	const char *to;
	const char *path; /* to be written as plain files; NULL for a store */
};

/* Damage in the backup is a result. There may be one even after a failure. */
int backup_restore(const struct restore_request *request,
		   struct job_progress *progress, json_t **result_out,
		   struct why *why);

/* Like verify_store(), but first puts back the pages that `dest` can supply. */
int backup_heal(const char *path, const char *dest,
		const struct verify_options *options,
		struct job_progress *progress, json_t **result_out,
		struct why *why);

#endif
