/* All the backups in DEST, and which of them need each data object. */
#ifndef FS_BACKUP_SURVEY_H
#define FS_BACKUP_SURVEY_H

#include "fs/backup/backup.h"
#include "fs/backup/inventory.h"
#include "fs/backup/lock.h"
#include "fs/backup/manifest.h"

struct survey {
	struct dest dest;
	struct manifest *manifests; /* as manifest_list() orders them */
	size_t count;
	bool *is_removed; /* for each: it is being removed, and needs nothing */
	struct inventory inventory;
};

/* Reads the manifests and lists the objects. Release it even if this fails. */
int survey_take(struct survey *survey);
void survey_release(struct survey *survey);

/*
 * Sets the `user` and `is_shared` of each object that backup `index` needs, and
 * adds to the array `problems` each that is missing or marked as damaged.
 * `bad_packs`, unless NULL, gets the ids of the packs among those. Returns
 * -EUCLEAN, with no `why`, if there is no telling what the backup needs.
 */
int survey_mark(struct survey *survey, size_t index, json_t *problems,
		struct array *bad_packs);

/* Reads each object that has a user, and sets its `is_damaged`. */
int survey_check_objects(struct survey *survey);

/*
 * Removes the backups that the request names or does not keep, and the objects
 * that no other needs. Without a `lock` it only works out what it would remove.
 * Adds its report to `result`.
 */
int survey_prune(struct survey *survey, const struct backups_request *request,
		 struct dest_lock *lock, json_t *result);

#endif
