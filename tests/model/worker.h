/*
 * A worker is one process of the model test. It keeps a few handles open and
 * takes random steps with them, each checked against the ledger.
 *
 * A step that does not suit its handle does nothing. A wrong result ends the
 * process with status 1 and a report on stderr.
 */
#ifndef TESTS_MODEL_WORKER_H
#define TESTS_MODEL_WORKER_H

#include <fcntl.h>

#include "engines.h"
#include "ledger.h"

enum { HANDLES = 2, MOST_TALLIES = 64, MOST_STEPS = 20, ANY = -1 };

struct handle {
	int file;
	int flags;
	int fd;		  /* -1 once closed; the mapping may outlive it */
	uint8_t *mapping; /* NULL until a step needs it */
};

struct worker;
typedef void step_fn(struct worker *worker, struct handle *handle);

struct habits {
	int file, open_flags[HANDLES], engine; /* each may be ANY */
	bool keeps_to_one_page, takes_long_spans;
	struct {
		step_fn *take;
		int weight;
	} steps[MOST_STEPS];
};

struct worker {
	int index;
	struct habits habits;
	int directory;
	struct ledger *ledger;
	unsigned short random[3];
	struct engines engines;
	struct handle handles[HANDLES];
	uint8_t *buffer; /* FILE_BYTES, aligned for direct I/O */
	struct {
		const char *name;
		long count;
	} tallies[MOST_TALLIES];
};

/* worker.c */

/* Takes steps until the board says stop. Then prints how many of each kind. */
_Noreturn void worker_run(struct ledger *ledger, int directory, int index,
			  const char *mix, long seed);

/* Records and counts a step that is about to begin. `name` must stay valid. */
void worker_begin(struct worker *worker, const char *name, int open_flags,
		  struct span span);

_Noreturn void worker_fail(struct worker *worker, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/*
 * Judges the errno of a failed call. It returns only for lack of space in a
 * round that fills the disk.
 */
void worker_refused(struct worker *worker, int error);
/* The same for a call that writes dirty pages back, whose loss may be EIO. */
void worker_sync_refused(struct worker *worker, int error);

/* mixes.c */

struct habits choose_habits(struct worker *worker, const char *mix, long seed);

/* choices.c */

long below(struct worker *worker, long bound);
bool one_in(struct worker *worker, long times);
/* Puts `size` bytes in the buffer: noise, text, zeros or a repeated page. */
void choose_content(struct worker *worker, long size);
int choose_open_flags(struct worker *worker);

enum span_needs {
	ANY_BYTES = 0,
	OWN_PAGES = 1,	 /* no other worker has a byte in its pages */
	ALIGNED = 2,	 /* it starts and ends with a page; implies OWN_PAGES */
	INSIDE_FILE = 4, /* it ends at or before the end of the file */
};

/* Chooses bytes that the worker owns. The span is empty if it found none. */
struct span choose_span(struct worker *worker, int file, int needs);

/* handles.c */

step_fn step_reopen, step_close_mapped, step_sync, step_drop_cache;
void handle_close(struct worker *worker, struct handle *handle);
/* Syncs files if the undo log is full. False if it still has no room. */
bool make_room(struct worker *worker, long bytes);

static inline bool can_read(const struct handle *handle)
{
	return handle->fd >= 0 && (handle->flags & O_ACCMODE) != O_WRONLY;
}

static inline bool can_write(const struct handle *handle)
{
	return handle->fd >= 0 && (handle->flags & O_ACCMODE) != O_RDONLY;
}

/* transfers.c */

step_fn step_read, step_write, step_copy, step_write_reserved;

/* mappings.c */

step_fn step_load, step_store;
void catch_bus_errors(void);

/* shapes.c */

step_fn step_truncate, step_fallocate, step_seek, step_stat;
/* Enters the growth of the file, if `span` ends beyond it. */
void grow_to_hold(struct worker *worker, struct span span);
/* After a refusal, the size is anything from `old_size` to the intended one. */
void learn_size(struct worker *worker, int file, long old_size);

/* appends.c */

#define APPENDS_NAME "appends"

step_fn step_append;

enum ending { ENDED_WELL, CRASHED, EXT4_LOST_POWER };

/* Exits unless the file has each worker's records, whole and in order. */
void appends_check(const struct ledger *ledger, int directory,
		   enum ending ending);

#endif
