/*
 * The snapshot job. Request: `dest`, an absolute path, and the `device` and
 * `ino` of the directory that it is in. Result: docs/optimize.md.
 *
 * The volume is frozen only while its database is copied. The packs are pinned
 * at that moment and carried afterwards, however long that takes.
 *
 * The copied database waits in the directory of the packs until they are all
 * there, and the superblock comes last. So whatever a crash leaves that can be
 * opened or repaired is whole.
 */
#ifndef FS_SNAPSHOT_SNAPSHOT_H
#define FS_SNAPSHOT_SNAPSHOT_H

#include "fs/job/job.h"

extern const struct job_kind job_snapshot;

#endif
