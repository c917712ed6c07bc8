#ifndef FS_BACKUP_KEEP_RULE_H
#define FS_BACKUP_KEEP_RULE_H

#include "fs/backup/backup.h"
#include "fs/backup/manifest.h"

/*
 * Sets `kept[i]` for each of `manifests`, the newest first, that the rule
 * keeps. Each store's backups are judged apart from those of other stores.
 * Entries that are `ignored` take no part.
 */
void keep_rule_apply(const struct keep_rule *rule,
		     const struct manifest *manifests, size_t count,
		     const bool *ignored, bool *kept);

#endif
