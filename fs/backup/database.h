/*
 * A backup's database. It is cut into chunks, and only those that differ from
 * the previous backup's are compressed and sent, many to a bundle.
 * Format: docs/format.md, "Bundles".
 */
#ifndef FS_BACKUP_DATABASE_H
#define FS_BACKUP_DATABASE_H

#include "fs/backup/manifest.h"
#include "fs/backup/scratch.h"
#include "fs/backup/sender.h"

/*
 * Sends the database in `fd`, and fills in the chunks and bundles of `catalog`.
 */
int database_send(const struct dest *dest, struct sender *sender, int fd,
		  const uint8_t *uuid, const struct catalog *previous,
		  struct catalog *catalog);

/*
 * Writes the database to the empty file `fd`, with the checksums for `uuid`.
 * A chunk that is damaged in DEST is left as zeros, which fail their checksums.
 * Returns 1 if there was such a chunk, and otherwise 0 or a negative errno.
 */
int database_fetch(const struct dest *dest, const struct catalog *catalog,
		   const uint8_t *uuid, int fd);

#endif
