/*
 * Turns a directory into a compressed folder (fs/folder/folder.h), and back.
 *
 * While its files move, the directory is set aside as DIR.pleatfs-moving, and a
 * sealed stand-in has its name. The two change places in one rename. So DIR
 * shows all the files or is sealed, and is the same inode at the end.
 *
 * Invariants:
 *   I1  In FOLDER_PLAIN, and without a record, the directory has all the files
 *       and attributes. In the other states the store has the directories'
 *       attributes (T6 of fs/transfer/transfer.h), and a file leaves one place
 *       only once it has been read back from the other (T2).
 *   I2  The record changes only when what it says is durable.
 *   I3  Only a transfer deletes a file. A directory is deleted only by rmdir,
 *       and the store only after a walk has found no file in it.
 *   I4  While the store has no record, the stand-in shows that it is ours.
 *
 * One command at a time works on a folder. Both leave the working directory.
 */
#ifndef FS_INPLACE_INPLACE_H
#define FS_INPLACE_INPLACE_H

#include "fs/folder/folder.h"
#include "fs/job/job.h"

struct inplace_request {
	const char *dir;     /* as typed */
	const char *options; /* for the mount, or NULL */
	bool is_private;     /* other users may lose their access */
	/*
	 * Files may lose flags and links to elsewhere, and may seem not to fit.
	 */
	bool force;
	/* May be NULL. It is called before anything changes. */
	void (*show_estimate)(void *arg, const json_t *estimate);
	void *arg;
	struct job_progress *progress;
};

/*
 * Both set the result, which is the caller's, unless they refuse before they
 * begin. docs/moving.md has its keys.
 */
int inplace_compress(const struct inplace_request *request,
		     struct folder *folder_out, json_t **result_out,
		     struct why *why);
int inplace_uncompress(const struct inplace_request *request,
		       struct folder *folder_out, json_t **result_out,
		       struct why *why);

/* Refuses mount options that do not suit a compressed folder. */
int inplace_check_options(const char *options, struct why *why);

/*
 * automount.c: mounting at boot, through /etc/fstab, for root; and at login,
 * through a unit of systemd, for any other user.
 */

/* Returns the file that mounts the folder, which the caller frees, or NULL. */
char *automount_find(const struct folder *folder);

/* Fails, with the reason, where automount_enable() would be of no use. */
int automount_check(const struct folder *folder, struct why *why);
int automount_enable(const struct folder *folder, struct why *why);
int automount_disable(const struct folder *folder, struct why *why);

#endif
