/*
 * The ledger says what the files of the model test must hold. It is a file on
 * the host, which the workers, the checker and the driver all map.
 *
 * Every byte has one owner, and only that worker changes it, in the file and in
 * the ledger. So the ledger needs no lock. A file has three zones:
 *
 *   slots    Small ranges that go to each worker in turn, and so share pages.
 *   stripes  Runs of whole pages that go to each worker in turn.
 *   tail     The rest, and the file's size. In file N they are worker N's.
 *
 * The last file is all tail, so that its owner can empty it.
 *
 * A worker enters a change before it makes the call. The bytes that it replaces
 * go to the worker's undo log, and stay there until a sync covers them. After a
 * crash, a byte must have its newest value or one from that log.
 */
#ifndef TESTS_MODEL_LEDGER_H
#define TESTS_MODEL_LEDGER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	WORKERS = 4,
	FILES = WORKERS,
	LONE_FILE = FILES - 1,
	PAGE = 4096,
	SLOT_BYTES = 97,
	SLOTS_END = 4 * PAGE,
	STRIPE_BYTES = 12 * PAGE,
	STRIPES_END = SLOTS_END + 2 * WORKERS * STRIPE_BYTES,
	FILE_BYTES = 400 * PAGE,
	UNDO_ENTRIES = 2048,
	UNDO_BYTES = 8 << 20,
	HISTORY_STEPS = 4096,
};

/* The driver's orders and the workers' progress. rig.py has the same fields. */
struct board {
	atomic_long stop;
	atomic_long may_fill; /* ENOSPC is a right answer in this round */
	atomic_long dying;    /* any error is, and ends the worker */
	atomic_long hold;     /* a snapshot needs the undo logs as they are */
	atomic_long refusals;
	atomic_long steps[WORKERS];
};

struct span {
	int file;
	long start, end;
};

enum certainty {
	CERTAIN,
	UNACKNOWLEDGED, /* the call is under way, or it failed */
	MAPPED,		/* stored through a mapping while the disk may fill */
};

struct ledger_file {
	uint8_t bytes[FILE_BYTES]; /* zeros from `size` on */
	uint8_t certainty[FILE_BYTES];
	long size;
	long least_size, most_size; /* what a crash may leave */
};

struct undo {
	int count;
	long used_bytes;
	struct span spans[UNDO_ENTRIES];
	uint8_t bytes[UNDO_BYTES]; /* those of each span, end to end */
};

/* A call that a worker began. It is kept only to explain a failure. */
struct step {
	char name[24];
	int open_flags;
	struct span span;
};

/* How many of a worker's records are in the file that all append to. */
struct appended {
	long synced, acknowledged, attempted;
};

struct account {
	struct undo undo;
	struct appended appended;
	long history_count;
	struct step history[HISTORY_STEPS];
};

struct ledger {
	struct board board;
	struct ledger_file files[FILES];
	struct account accounts[WORKERS];
};

/* Creates the ledger if it is missing. Exits on failure. */
struct ledger *ledger_map(const char *path);

const char *file_name(int file);
long tail_start(int file);
int owner_of(int file, long offset);

static inline long span_bytes(struct span span)
{
	return span.end - span.start;
}

/* Whether the undo log of `worker` can take one more step of this size. */
bool ledger_has_room(const struct ledger *ledger, int worker, long bytes);

/* Enters new bytes, or zeros for NULL, as UNACKNOWLEDGED. */
void ledger_change(struct ledger *ledger, struct span span,
		   const uint8_t *bytes);
void ledger_resize(struct ledger *ledger, int file, long size);
void ledger_mark(struct ledger *ledger, struct span span,
		 enum certainty certainty);
bool ledger_is_certain(const struct ledger *ledger, struct span span);

/* From now on a crash must keep the certain bytes of `worker` in `span`. */
void ledger_synced(struct ledger *ledger, int worker, struct span span);
/* The same for a whole file, and for its size if that is the worker's. */
void ledger_file_synced(struct ledger *ledger, int worker, int file);

/*
 * Exits with a report if a byte of `worker` in `span` is wrong in `found`. An
 * older value is right after a crash, or if the byte is not certain. Returns
 * the number of MAPPED bytes that have an older value.
 */
long ledger_compare(const struct ledger *ledger, int worker, struct span span,
		    const uint8_t *found, bool crashed);

void ledger_note(struct ledger *ledger, int worker, const char *name,
		 int open_flags, struct span span);
/* Prints the worker's last `most` steps that touched `span`, or any if NULL. */
void ledger_print_history(const struct ledger *ledger, int worker,
			  const struct span *span, int most);

#endif
