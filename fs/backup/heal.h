/*
 * The two ways in which a store is healed. A pack is replaced whole if a backup
 * still has it. Other pages are found one by one, wherever a backup has them,
 * and are written anew. No pack is ever written to: a snapshot may share it.
 */
#ifndef FS_BACKUP_HEAL_H
#define FS_BACKUP_HEAL_H

#include "fs/backup/manifest.h"
#include "fs/verify/checks.h"

struct healing {
	struct dest dest;
	const struct manifest *manifests; /* the newest first */
	size_t count;
	struct store *store;
	struct array
		bad;   /* of struct bad_run, less the pages that are healed */
	json_t *notes; /* entries for the result's "repaired" */
};

/* Notes what was put back from a backup. */
PRINTF_LIKE(3, 4)
int heal_note(struct healing *healing, const struct manifest *manifest,
	      const char *format, ...);

/* Replaces the packs that `db` needs and that are missing or cut short. */
int heal_missing_packs(struct healing *healing, struct meta_db *db);

/* Replaces the packs that hold bad pages. */
int heal_damaged_packs(struct healing *healing, struct meta_db *db);

/*
 * For a store whose database cannot say what it needs: copies in the packs of
 * its newest backup that it lacks. A repair sets aside those that are not used.
 */
int heal_packs_blindly(struct healing *healing);

/* Returns 1 while there are pages that are bad or marked as lost. */
int heal_is_needed(const struct healing *healing, struct meta_db *db);

/* Rewrites the bad pages, and those that an earlier repair marked as lost. */
int heal_pages(struct healing *healing, struct volume *volume);

#endif
