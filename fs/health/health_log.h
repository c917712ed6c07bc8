/*
 * What an open store has to add to its health record. Changes wait in memory
 * until they have been written, so a failed write loses none.
 *
 * Threads: any number. The two that note errors do no I/O, and may be called
 *          under any lock.
 */
#ifndef FS_HEALTH_HEALTH_LOG_H
#define FS_HEALTH_HEALTH_LOG_H

#include "fs/health/record.h"

struct health_log;

/*
 * Borrows `dir_fd`, the store's directory, and `room`. Unless `is_writable`,
 * the file is left alone and changes stay in memory. Returns NULL without
 * memory.
 */
struct health_log *health_log_new(int dir_fd, bool is_writable,
				  const struct io_room *room);

/* Does not save. Accepts NULL. */
void health_log_free(struct health_log *log);

bool health_log_is_writable(const struct health_log *log);

/* Counts an error. `code` is an errno, or 0. */
void health_log_note(struct health_log *log, enum health_kind kind,
		     uint64_t ino, int code);

/* Counts a HEALTH_REQUEST, unless `ino` has an error that says more. */
void health_log_note_request(struct health_log *log, uint64_t ino);

/* Writes whatever is waiting. */
int health_log_save(struct health_log *log);

/* The same, but only if an error has appeared that was not listed before. */
void health_log_save_news(struct health_log *log);

/* Merges `changes` as health_merge() does, and saves. */
int health_log_add(struct health_log *log, const struct health_record *changes);

/* Moves to `to` what `from` cannot save. Nobody else may be using `from`. */
void health_log_hand_over(struct health_log *from, struct health_log *to);

/* Takes just the paths of `record`, whose counts it zeroes, and saves. */
int health_log_add_paths(struct health_log *log, struct health_record *record);

/* Whether the path of some error has yet to be looked for. */
bool health_log_lacks_paths(struct health_log *log);

/* Gives the record as it will be once all that is waiting has been written. */
int health_log_read(struct health_log *log, struct health_record *out);

/*
 * Prepares a mount's writable log: makes the file, and takes up the errors
 * that it lists, so that they can be given paths.
 */
void health_log_prepare(struct health_log *log);

/*
 * For the one thread that saves in the background. It waits at least
 * `pause_ns`, and until there is something to save. Returns false once
 * health_log_end_waiting() has been called, until the log is prepared again.
 */
bool health_log_await(struct health_log *log, int64_t pause_ns);
void health_log_end_waiting(struct health_log *log);

#endif
