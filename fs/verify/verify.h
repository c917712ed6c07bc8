/*
 * verify for a store that is not mounted. It opens no volume, since a damaged
 * store may not give one. On a mount the same work is `job_verify`, whose
 * request may have "repair", "skip_pages" and "leaves_record" (booleans) and
 * "accel". Either puts its result in the store's health record.
 */
#ifndef FS_VERIFY_VERIFY_H
#define FS_VERIFY_VERIFY_H

#include "fs/job/job.h"

extern const struct job_kind job_verify;

enum repair_mode {
	REPAIR_NOTHING,
	REPAIR_LOSSLESS, /* repair only if nothing would be lost */
	REPAIR_ALL,
};

struct verify_options {
	struct codec_options codec;
	enum repair_mode repair;
	bool dry_run; /* of a repair, which then checks the pages too */
	bool skip_pages, allow_network;
	bool leaves_record; /* alone, as a dry run also does */
};

/*
 * Damage is reported in the result, and is no failure. The caller frees the
 * result.
 */
int verify_store(const char *path, const struct verify_options *options,
		 struct job_progress *progress, json_t **result_out,
		 struct why *why);

#endif
