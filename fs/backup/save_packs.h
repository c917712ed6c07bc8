/* The part of a backup that reads, checks and sends the store's packs. */
#ifndef FS_BACKUP_SAVE_PACKS_H
#define FS_BACKUP_SAVE_PACKS_H

#include "fs/backup/capture.h"
#include "fs/backup/pack_check.h"

struct pack_saving {
	const struct capture *capture;
	struct sender *sender;
	struct pack_checker *checker; /* collects the pages that are damaged */
	const struct catalog *previous;
	struct catalog *catalog;
};

/* Makes the catalog, with its packs filled in. */
int save_packs(const struct dest *dest, struct pack_saving *saving);

#endif
