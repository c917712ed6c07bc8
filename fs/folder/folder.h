/*
 * A compressed folder is a directory DIR whose files `pleatfs compress` has
 * moved into the store DIR.pleatfs. This part recognises one, lists the user's,
 * and seals DIR. fs/inplace/inplace.h moves the files.
 *
 * Nothing here sends a request to a mount, or says whether DIR is mounted.
 * Format: docs/format.md, "A compressed folder".
 */
#ifndef FS_FOLDER_FOLDER_H
#define FS_FOLDER_FOLDER_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/log.h"

#define FOLDER_STORE_SUFFIX ".pleatfs"
#define FOLDER_ASIDE_SUFFIX ".pleatfs-moving"
#define FOLDER_RECORD_FILE "folder"
#define FOLDER_RECORD_DRAFT_FILE "folder.new"

/* In every state but FOLDER_COMPRESSED, a command is at work or was stopped. */
enum folder_state {
	FOLDER_PLAIN, /* the store holds no file yet, or none any more */
	FOLDER_COMPRESSING,
	FOLDER_COMPRESSED,
	FOLDER_UNCOMPRESSING,
};

struct folder {
	/* Absolute, with no symlinks, as the mount table has them. */
	char dir[PATH_MAX], store[PATH_MAX];
	char aside[PATH_MAX]; /* where the directory is while its files move */
	uid_t owner;	      /* of the store */
	/* The record, which is kept in the store. */
	enum folder_state state;
	/* Tells the directory from its stand-in. It is 0 without a record. */
	ino_t ino;
	char options[256]; /* for the mount */
};

/* record.c */

/*
 * Fills in the paths from what the user typed, which may name DIR or its store.
 * It works on a sealed DIR and on a dead mount.
 */
int folder_locate(const char *typed, struct folder *out);

/*
 * Fills in the rest. Returns -ENOENT if this is no compressed folder, and
 * -EUCLEAN if its record is damaged.
 */
int folder_load(struct folder *folder);

/* The two above in one, except that a damaged record counts as compressed. */
int folder_find(const char *typed, struct folder *out);

/* Replaces the record, atomically and durably. */
int folder_save(const struct folder *folder);

/* For a folder that is not mounted: says so, and what to run. */
void folder_advise(const struct folder *folder, struct why *out);

/* list.c */

/*
 * Visits the folders that this user has compressed, mounted or not, and also
 * those whose store has gone. Anything but 0 ends the search and is returned.
 */
typedef int folder_visit(void *arg, const struct folder *folder);
int folder_each(folder_visit *visit, void *arg);

int folder_remember(const struct folder *folder);
void folder_forget(const struct folder *folder);

/* paths.c */

struct folder_id {
	char text[17];
};

/* A hash of the folder's path, for the names of files that are about it. */
struct folder_id folder_id(const struct folder *folder);

/* Whether `path` is `top` or lies below it, going by their spelling. */
bool folder_path_is_within(const char *path, const char *top);

struct shell_word {
	char text[sizeof(struct why)];
};

/* A path as it must be typed, for a message that says what to run. */
struct shell_word folder_quote(const char *path);

/*
 * The path of `rest` in one of the user's XDG directories, such as
 * "XDG_STATE_HOME", whose usual place in the home directory is `usual`. Returns
 * a string to free, or NULL.
 */
char *folder_home_path(const char *variable, const char *usual,
		       const char *rest);

/* Makes a symlink, and the missing directories above it. */
int folder_make_link(const char *target, const char *path);
int folder_make_parents(const char *path);

/* Makes everything durable on the filesystem that holds the name `path`. */
int folder_sync_beside(const char *path);

/* Removes a file, and up to `levels` directories that this leaves empty. */
int folder_remove_pruning(const char *path, int levels);

/* seal.c */

/*
 * A sealed directory cannot be listed or written to, so nothing takes it for an
 * empty folder. Root can list it, and finds a note. If root sealed it, it is
 * also immutable, where the host has that flag.
 */
#define FOLDER_SEALED_MODE S_ISVTX

bool folder_is_sealed(const char *path);
int folder_seal(const char *path);

/* Leaves it private to its owner, and without the note. */
int folder_unseal(const char *path);

/* An immutable directory cannot be renamed. Does nothing but for root. */
void folder_set_immutable(const char *path, bool immutable);

/*
 * Removes a directory that holds nothing but the note. It stays sealed if not.
 */
int folder_remove_sealed(const char *path);

/* Whether a name in `dir_fd` is the note. */
bool folder_is_note(int dir_fd, const char *name);

/*
 * fusermount3 wants to be able to write to a mountpoint, so a mount goes
 * between these two. The second takes what the first returned, and seals the
 * directory under the mount again. They do nothing to a directory that is not
 * sealed.
 */
int folder_begin_mount(const char *path);
void folder_end_mount(int fd);

#endif
