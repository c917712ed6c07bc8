/*
 * How much of a shared disk a volume may take: a cap on the store's size, and
 * free space that only root may use. docs/design.md, "A disk that is shared",
 * has the reasons.
 *
 * Threads: any may call, without the volume's lock.
 */
#ifndef FS_VOLUME_BOUNDS_H
#define FS_VOLUME_BOUNDS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/log.h"

struct volume;

/* This leaves a few megabytes beside the reserve and the metadata. */
#define CAP_BYTES_MIN (32 * MIB)
#define CAP_OFF UINT64_MAX

/* What mount options ask for. A field that is 0 is not set. */
struct bounds {
	uint64_t cap_bytes; /* or CAP_OFF; overrides the store's own cap */
	uint64_t keep_free_bytes;
};

/* Reads a size, or "off" as CAP_OFF. Refuses one that is too small to work. */
int cap_parse(const char *text, uint64_t *bytes_out, struct why *why);

/* The bounds that the volume was opened with, until they are replaced. */
struct bounds volume_get_bounds(struct volume *volume);
int volume_override_bounds(struct volume *volume, const struct bounds *mount);

struct cap {
	uint64_t bytes;	       /* that applies now; 0 if none does */
	uint64_t stored_bytes; /* the store's own; 0 if it has none */
	bool is_from_mount;
};

struct cap volume_get_cap(struct volume *volume);

/* Changes the store's own cap, durably. 0 removes it. */
int volume_store_cap(struct volume *volume, uint64_t bytes);

/*
 * Says for whom this thread makes changes from now on. For a user, they leave
 * alone the space that is kept for root. A new thread acts for root.
 */
void bounds_act_for_user(bool is_user);
bool bounds_acts_for_user(void);

#endif
