/*
 * Copies or moves a tree between the host and a directory of a store, which is
 * reached directly or through its mount. Run again, it finishes what an earlier
 * run left.
 *
 * Invariants:
 *   T1  A file gets its name only once it is complete, or else is listed as
 *       damaged and has the time 0.
 *   T2  A move removes a name only when the copy is durable under every name
 *       of the file, has been read back, and the source has not changed.
 *   T3  A newer file is never replaced. A move replaces only a file that holds
 *       nothing but part of the source, since the rest may have no other copy.
 *   T4  A file that is there already counts as copied only by its bytes. After
 *       a power cut, a file can have its name, size and time, and hold zeros.
 *   T5  Where the checks of T2 can be deceived, a move only copies, and says
 *       why.
 *   T6  In a move in place, the store has every directory with its true
 *       attributes, from before the first file leaves the host until the store
 *       is deleted. So the move can turn round at any point, and may do what it
 *       likes to the modes and times of the host's directories.
 */
#ifndef FS_TRANSFER_TRANSFER_H
#define FS_TRANSFER_TRANSFER_H

#include "fs/job/job.h"
#include "fs/trees/trees.h"
#include "meta/policy.h"

struct transfer_request {
	const char *from, *to; /* as typed */
	const char *only_name; /* if set, the one entry of `from` to copy */
	bool move, allow_network;
	bool force; /* moves out even if the files seem not to fit */
	struct codec_options codec;
	struct policy policy; /* of an import; overrides the store's default */
	struct job_progress *progress;
};

/*
 * Both make `to` if it is missing. Once copying has begun they set the result,
 * which is the caller's, even if they fail. What concerns only one file is in
 * the result and is no failure. docs/moving.md, "The report", has the keys.
 */
int transfer_import(const struct transfer_request *request, json_t **result_out,
		    struct why *why);
int transfer_export(const struct transfer_request *request, json_t **result_out,
		    struct why *why);

/*
 * Exports from a volume that is already open. `from` is a path from its root:
 * a directory, whose contents are copied, or anything else, which is copied
 * under its own name.
 */
int transfer_extract(struct volume *volume,
		     const struct transfer_request *request,
		     json_t **result_out, struct why *why);

/* A move of all the files, between a volume and the directory it replaces. */
struct in_place_move {
	const char *path;
	bool inward;
	bool force; /* as in a request */
	/*
	 * Set only for the first move into a new store. It is called once the
	 * store's directories are durable, and before the host's change.
	 */
	int (*begin)(void *arg, struct why *why);
	void *arg;
	struct job_progress *progress;
};

/*
 * The result is as above. Call volume_keep_directory_times() first.
 * A move out leaves the store its directories (T6).
 */
int transfer_in_place(struct volume *volume, const struct in_place_move *move,
		      json_t **result_out, struct why *why);

struct fit_request {
	struct file_tree *from; /* in a volume or a mount */
	const char *store_path;
	int to_fd;	      /* on the destination's filesystem */
	const char *to_name;  /* for the message */
	struct file_tree *to; /* if it may hold copies already; else NULL */
	bool may_have_begun;
	struct job_progress *progress;
};

/*
 * Returns -ENOSPC if a move out of the store would fill the destination. It
 * counts on the space that the store gives back, but for what snapshots hold.
 */
int transfer_check_fit(const struct fit_request *request, struct why *why);

#endif
