/*
 * Makes data at rest smaller, by sharing identical pages and by rewriting pages
 * as solid runs. The optimize command does that to a tree of files at once, and
 * a mount's background optimizer to whatever has been written, once it is old
 * enough. docs/optimize.md describes both.
 */
#ifndef FS_OPTIMIZE_OPTIMIZE_H
#define FS_OPTIMIZE_OPTIMIZE_H

#include "fs/job/job.h"

/* zstd's levels. LEVEL_PAGED asks for ordinary pages instead. */
enum { LEVEL_PAGED = 0, LEVEL_DEFAULT = 9, LEVEL_MAX = 22 };

/*
 * Its request may have `level`, `older_than_s`, `excludes` and
 * `rewrite_linked`. Without a level, each file's policy gives it.
 */
extern const struct job_kind job_optimize;

struct optimizer;

/*
 * Starts the background optimizer, or sets `*out` to NULL if the volume is
 * read-only or its options forbid one. It gives way whenever the number that
 * `count_requests` returns has changed.
 */
int optimizer_start(struct volume *volume,
		    uint64_t (*count_requests)(void *arg), void *arg,
		    struct optimizer **out);

/* Does not wait for the backlog, or for any work at idle priority. Accepts
 * NULL. */
void optimizer_stop(struct optimizer *optimizer);

struct optimizer_status {
	int64_t age_s; /* for files without one of their own; 0 if it is off */
	/* As stored. A backlog of over 512 MiB of pages is sampled. */
	uint64_t waiting_bytes;
	uint64_t saved_bytes; /* in the life of the store */
};

/* Works from the committed tables, whether or not an optimizer is running. */
int optimizer_get_status(struct volume *volume,
			 const struct meta_counters *counters,
			 struct optimizer_status *out);

#endif
