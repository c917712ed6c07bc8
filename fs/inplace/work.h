/* What the files behind fs/inplace/inplace.h share. */
#ifndef FS_INPLACE_WORK_H
#define FS_INPLACE_WORK_H

#include <errno.h>

#include "fs/inplace/inplace.h"
#include "fs/transfer/transfer.h"

struct work {
	const struct inplace_request *request;
	struct folder *folder;
	bool is_known;	      /* it is a compressed folder, in any state */
	bool has_begun;	      /* so there is a result */
	bool is_caller_in_it; /* the shell that runs us, or the like */
	int parent_fd;	      /* holds the lock */
	struct volume *volume;
	json_t *result;
	struct why *why;
};

/* work.c */

/* Finds and locks the folder, and calls `run`. */
int work_run(const struct inplace_request *request, struct folder *folder_out,
	     int (*run)(struct work *work), json_t **result_out,
	     struct why *why);

/* Unless `err` is 0, says "cannot `what` `path`" and why. Returns `err`. */
int work_fail(struct work *work, int err, const char *what, const char *path);

/* Adds to the result something that the user should know. */
PRINTF_LIKE(2, 3) void work_note(struct work *work, const char *format, ...);
void work_set_number(struct work *work, const char *key, int64_t number);

/* Syncs the host, and then saves the record with this state (I2). */
int work_enter(struct work *work, enum folder_state state);

/* `state` says which way the files will move. */
int work_open_volume(struct work *work, enum folder_state state);

/* Returns `err`, or else that of closing. Accepts a closed volume. */
int work_close_volume(struct work *work, int err);

/* Refuses a directory that programs or other mounts use, wherever it is. */
int work_check_unused(struct work *work);

/* Makes a known folder ready for work_move(), in this state. */
int work_resume(struct work *work, enum folder_state state);

/*
 * Moves the files between the volume and the directory that is aside. It fails
 * unless all have moved.
 */
int work_move(struct work *work, struct in_place_move move);

/* aside.c */

int aside_make_stand_in(struct work *work);

/* In FOLDER_COMPRESSED: removes the stand-in of a move that never began. */
void aside_drop_stand_in(const struct folder *folder);

/* Whether the directory is aside, and not its stand-in or nothing. */
bool aside_has_directory(const struct folder *folder);

/* Enters `state`, and sets the directory aside unless it is already. */
int aside_take(struct work *work, enum folder_state state);

/*
 * Gives the directory its name back, unless it has it, and removes the
 * stand-in. Returns 1 if files had been put into that. They are then in the
 * directory, which is no longer sealed.
 */
int aside_give_back(struct work *work);

/* uncompress.c */

/* From FOLDER_PLAIN: takes away everything that was made for the folder. */
int uncompress_clean_up(struct work *work);

/* mounting.c */

enum mounted { MOUNTED_NOTHING, MOUNTED_STORE, MOUNTED_DEAD, MOUNTED_OTHER };

/* What is on `path`. The store counts also if its daemon is dead. */
enum mounted mounting_at(const struct folder *folder, const char *path);
int mounting_mount(struct work *work, const char *path);

/* Unmounts the store from `path`, if it is mounted there. */
int mounting_unmount(struct work *work, const char *path);

/* Waits for a daemon that an interrupted run left starting or ending. */
void mounting_settle(const struct folder *folder);

/* Refuses mounts below `path`, and mounts of the store elsewhere. */
int mounting_refuse_others(struct work *work, const char *path);

/* binds.c */

/* Refuses a directory whose files a mount shows elsewhere. */
int binds_refuse(struct work *work, const char *path);

/* callers.c */

/* Whether a process waits for us, as a shell or the rest of a pipeline does. */
bool callers_include(pid_t pid);

/* users.c */

/* Refuses a directory that a program uses, as far as /proc shows. */
int users_refuse(struct work *work, const char *path);

/* access.c */

/* Sets the folder's options, so that the files are as usable as they were. */
int access_choose_options(struct work *work);

/* Says what those options fail to keep. */
void access_note_losses(struct work *work, uint64_t privileged_files);

/* inspect.c */

enum inspect_kind {
	INSPECT_DIRECTORY, /* before a move in */
	INSPECT_MOUNT,	   /* before a move out; it opens no file */
	INSPECT_VOLUME,	   /* before a move out */
	INSPECT_SIZES,	   /* refuses nothing */
};

struct inspect_sums {
	/* What `du` counts, less the files that have links elsewhere. */
	uint64_t freed_bytes;
	uint64_t largest_bytes;
	uint64_t privileged_files; /* need the option `suid` or `dev` */
};

/* Refuses a tree with a file that could not be given back as it is. */
int inspect_tree(struct work *work, struct file_tree *tree,
		 enum inspect_kind kind, struct inspect_sums *out);

/* fstab.c */

#define FSTAB_PATH "/etc/fstab"

bool fstab_has(const struct folder *folder);

/* Adds or removes the folder's line, and leaves the others as they are. */
int fstab_set(const struct folder *folder, bool wanted);

/* unit.c */

/* These return a path to free, or NULL. The second only if it is enabled. */
char *unit_path(const struct folder *folder);
char *unit_find(const struct folder *folder);
int unit_enable(const struct folder *folder);
int unit_disable(const struct folder *folder);

/* automount.c */

/* Replaces a file with `text` in one step, and keeps its mode and xattrs. */
int automount_write(const char *path, const char *text, size_t size);

#endif
