/*
 * Which stores `status` reports on. These two are work for a probe, and tell an
 * object with `subjects`, a list of what status_subject_unpack() takes, or with
 * `failure`, a message that job_pack_bytes() made.
 */
#ifndef FS_CLI_STATUS_FIND_H
#define FS_CLI_STATUS_FIND_H

#include "fs/cli/probe.h"

/* `typed` is a TARGET. */
void status_find_target(struct probe *probe, const void *typed);

/* Finds the user's mounts and compressed folders. Root's are all mounts. */
void status_find_all(struct probe *probe, const void *unused);

struct status_subject {
	char *store;
	char *mountpoint; /* NULL if it is not mounted */
	bool is_read_only;
	bool wants_clearing; /* of its errors; for the caller to set */
};

int status_subject_unpack(const json_t *packed, struct status_subject *out);
void status_subject_release(struct status_subject *subject);

#endif
