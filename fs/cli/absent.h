/* What to tell someone whose TARGET is neither in a mount nor a store. */
#ifndef FS_CLI_ABSENT_H
#define FS_CLI_ABSENT_H

#include <stdbool.h>

#include "base/log.h"

/*
 * For a path that no mount has answered for. Returns true, with advice, if it
 * is plainly no store: a mountpoint with nothing mounted, a path below one, or
 * some other file or directory. What may be a damaged store gives false.
 */
bool absent_explain(const char *typed, struct why *why);

/* Whether /etc/fstab mounts a store on this path, which has no symlinks. */
bool absent_is_in_fstab(const char *point);

#endif
