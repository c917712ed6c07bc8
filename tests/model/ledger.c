#include "ledger.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* No step makes more entries than this in the undo log. */
enum { STEP_ENTRIES = 4 };

struct ledger *ledger_map(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT, 0644);
	if (fd < 0 || ftruncate(fd, sizeof(struct ledger)))
		err(1, "%s", path);
	struct ledger *ledger = mmap(NULL, sizeof(*ledger),
				     PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ledger == MAP_FAILED)
		err(1, "%s", path);
	close(fd);
	return ledger;
}

const char *file_name(int file)
{
	static const char *const names[FILES] = { "0", "1", "2", "3" };

	return names[file];
}

long tail_start(int file)
{
	return file == LONE_FILE ? 0 : STRIPES_END;
}

int owner_of(int file, long offset)
{
	if (offset >= tail_start(file))
		return file;
	if (offset >= SLOTS_END)
		return (offset - SLOTS_END) / STRIPE_BYTES % WORKERS;
	return offset / SLOT_BYTES % WORKERS;
}

static struct span overlap(struct span a, struct span b)
{
	long start = MAX(a.start, b.start), end = MIN(a.end, b.end);

	if (a.file != b.file || end < start)
		end = start;
	return (struct span){ a.file, start, end };
}

bool ledger_has_room(const struct ledger *ledger, int worker, long bytes)
{
	const struct undo *undo = &ledger->accounts[worker].undo;

	/* A refused step also enters the growth that did not happen. */
	return undo->count + STEP_ENTRIES <= UNDO_ENTRIES &&
	       undo->used_bytes + bytes + FILE_BYTES <= UNDO_BYTES;
}

void ledger_change(struct ledger *ledger, struct span span,
		   const uint8_t *bytes)
{
	int worker = owner_of(span.file, span.start);
	struct undo *undo = &ledger->accounts[worker].undo;
	uint8_t *newest = ledger->files[span.file].bytes + span.start;
	long size = span_bytes(span);

	if (undo->count == UNDO_ENTRIES || undo->used_bytes + size > UNDO_BYTES)
		errx(1, "the undo log of worker %d overflows", worker);
	memcpy(undo->bytes + undo->used_bytes, newest, size);
	undo->spans[undo->count++] = span;
	undo->used_bytes += size;

	if (bytes)
		memcpy(newest, bytes, size);
	else
		memset(newest, 0, size);
	ledger_mark(ledger, span, UNACKNOWLEDGED);
}

void ledger_resize(struct ledger *ledger, int file, long size)
{
	struct ledger_file *entry = &ledger->files[file];

	if (size < entry->size)
		ledger_change(ledger, (struct span){ file, size, entry->size },
			      NULL);
	entry->size = size;
	entry->least_size = MIN(entry->least_size, size);
	entry->most_size = MAX(entry->most_size, size);
}

void ledger_mark(struct ledger *ledger, struct span span,
		 enum certainty certainty)
{
	memset(ledger->files[span.file].certainty + span.start, certainty,
	       span_bytes(span));
}

bool ledger_is_certain(const struct ledger *ledger, struct span span)
{
	static const uint8_t all_certain[FILE_BYTES];

	return !memcmp(ledger->files[span.file].certainty + span.start,
		       all_certain, span_bytes(span));
}

/* Replaces the older values of the certain bytes in `span` with the newest. */
static void forget(const struct ledger *ledger, struct span span,
		   uint8_t *older)
{
	const struct ledger_file *file = &ledger->files[span.file];

	if (ledger_is_certain(ledger, span)) {
		memcpy(older, file->bytes + span.start, span_bytes(span));
		return;
	}
	for (long at = span.start; at < span.end; at++)
		if (file->certainty[at] == CERTAIN)
			older[at - span.start] = file->bytes[at];
}

static void prune_undo(struct ledger *ledger, int worker, struct span synced)
{
	struct undo *undo = &ledger->accounts[worker].undo;
	uint8_t *from = undo->bytes, *to = undo->bytes;
	int kept = 0;

	for (int i = 0; i < undo->count; i++) {
		struct span span = undo->spans[i], both = overlap(span, synced);
		long size = span_bytes(span);
		bool needed = true;

		if (span_bytes(both)) {
			forget(ledger, both, from + both.start - span.start);
			needed = span_bytes(both) < size ||
				 !ledger_is_certain(ledger, span);
		}
		if (needed) {
			memmove(to, from, size);
			to += size;
			undo->spans[kept++] = span;
		}
		from += size;
	}
	undo->count = kept;
	undo->used_bytes = to - undo->bytes;
}

void ledger_synced(struct ledger *ledger, int worker, struct span span)
{
	struct ledger_file *file = &ledger->files[span.file];

	if (ledger->board.hold)
		return;
	prune_undo(ledger, worker, span);
	if (worker == span.file)
		file->least_size = MAX(file->least_size, span.end);
}

void ledger_file_synced(struct ledger *ledger, int worker, int file)
{
	struct ledger_file *entry = &ledger->files[file];

	if (ledger->board.hold)
		return;
	prune_undo(ledger, worker, (struct span){ file, 0, FILE_BYTES });
	if (worker == file)
		entry->least_size = entry->most_size = entry->size;
}

/* Sets matches[i] where found[i] is one of the worker's older values. */
static void match_older(const struct undo *undo, struct span span,
			const uint8_t *found, bool *matches)
{
	const uint8_t *older = undo->bytes;

	for (int i = 0; i < undo->count; i++) {
		struct span entry = undo->spans[i], both = overlap(entry, span);

		for (long at = both.start; at < both.end; at++)
			if (older[at - entry.start] == found[at - span.start])
				matches[at - span.start] = true;
		older += span_bytes(entry);
	}
}

static bool differs(const struct ledger *ledger, int worker, struct span span,
		    const uint8_t *found)
{
	const uint8_t *newest = ledger->files[span.file].bytes;

	if (!memcmp(found, newest + span.start, span_bytes(span)))
		return false;
	for (long at = span.start; at < span.end; at++)
		if (owner_of(span.file, at) == worker &&
		    found[at - span.start] != newest[at])
			return true;
	return false;
}

long ledger_compare(const struct ledger *ledger, int worker, struct span span,
		    const uint8_t *found, bool crashed)
{
	static bool is_older[FILE_BYTES];
	const struct ledger_file *file = &ledger->files[span.file];
	long lost = 0, wrong = 0, first = 0, last = 0;

	if (!differs(ledger, worker, span, found))
		return 0;
	memset(is_older, 0, span_bytes(span));
	match_older(&ledger->accounts[worker].undo, span, found, is_older);

	for (long at = span.start; at < span.end; at++) {
		long i = at - span.start;

		if (owner_of(span.file, at) != worker ||
		    found[i] == file->bytes[at])
			continue;
		if (is_older[i] &&
		    (crashed || file->certainty[at] != CERTAIN)) {
			lost += file->certainty[at] == MAPPED;
			continue;
		}
		if (!wrong++)
			first = at;
		last = at;
	}
	if (!wrong)
		return lost;

	warnx("%ld wrong bytes of worker %d in file %d, from %ld to %ld", wrong,
	      worker, span.file, first, last);
	warnx("the first is 0x%02x, not 0x%02x; it is %s unsynced older value",
	      found[first - span.start], file->bytes[first],
	      is_older[first - span.start] ? "an" : "no");
	ledger_print_history(ledger, worker,
			     &(struct span){ span.file, first, first + 1 }, 12);
	exit(1);
}

void ledger_note(struct ledger *ledger, int worker, const char *name,
		 int open_flags, struct span span)
{
	struct account *account = &ledger->accounts[worker];
	struct step *step =
		&account->history[account->history_count % HISTORY_STEPS];

	snprintf(step->name, sizeof(step->name), "%s", name);
	step->open_flags = open_flags;
	step->span = span;
	account->history_count++;
}

static void print_step(int worker, long age, const struct step *step)
{
	static const char *const access[] = { "O_RDONLY", "O_WRONLY",
					      "O_RDWR" };
	int flags = step->open_flags;
	const char *sync = (flags & O_SYNC) == O_SYNC ? "|O_SYNC" : "|O_DSYNC";

	fprintf(stderr,
		"  worker %d, %ld steps ago: %s, file %d, %ld to %ld, "
		"%s%s%s%s\n",
		worker, age, step->name, step->span.file, step->span.start,
		step->span.end, access[flags & O_ACCMODE],
		flags & O_DIRECT ? "|O_DIRECT" : "",
		flags & O_APPEND ? "|O_APPEND" : "",
		flags & O_DSYNC ? sync : "");
}

void ledger_print_history(const struct ledger *ledger, int worker,
			  const struct span *span, int most)
{
	const struct account *account = &ledger->accounts[worker];
	long count = account->history_count;

	for (long age = 0; age < MIN(count, HISTORY_STEPS) && most; age++) {
		const struct step *step =
			&account->history[(count - 1 - age) % HISTORY_STEPS];

		if (span && !span_bytes(overlap(step->span, *span)))
			continue;
		print_step(worker, age, step);
		most--;
	}
}
