/*
 * One more file, to which all workers append numbered records. A record never
 * crosses a page, so neither a crash nor a full disk can cut one.
 */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "worker.h"

enum { MOST_RECORDS = 48 };

struct record {
	long worker, number;
	long filler[14];
};

_Static_assert(PAGE % sizeof(struct record) == 0, "records fill a page");

static struct record make_record(long worker, long number)
{
	struct record record = { .worker = worker, .number = number };

	for (size_t i = 0; i < sizeof(record.filler) / sizeof(long); i++)
		record.filler[i] =
			(number * WORKERS + worker) * 1000003 + i + 1;
	return record;
}

static void read_back(struct worker *worker, int fd,
		      const struct record *records, long size)
{
	long start = lseek(fd, 0, SEEK_CUR) - size;
	long got = pread(fd, worker->buffer, size, start);

	if (got < 0 || (got < size && worker->ledger->board.dying))
		worker_refused(worker, errno);
	else if (got < size || memcmp(worker->buffer, records, size) != 0)
		worker_fail(worker, "the records appended at %ld differ",
			    start);
}

static void append(struct worker *worker, int fd, int flags)
{
	struct appended *count =
		&worker->ledger->accounts[worker->index].appended;
	struct record records[MOST_RECORDS];
	long wanted = 1 + below(worker, MOST_RECORDS);
	long size = wanted * sizeof(*records);

	for (long i = 0; i < wanted; i++)
		records[i] =
			make_record(worker->index, count->acknowledged + i);
	count->attempted = MAX(count->attempted, count->acknowledged + wanted);

	long written = write(fd, records, size);
	if (written > 0)
		count->acknowledged += written / sizeof(*records);
	if (written < size) {
		worker_refused(worker, written < 0 ? errno : ENOSPC);
		return;
	}
	if ((flags & O_ACCMODE) == O_RDWR)
		read_back(worker, fd, records, size);
	if (!one_in(worker, 6))
		return;
	if (fdatasync(fd))
		worker_refused(worker, errno);
	else if (!worker->ledger->board.hold)
		count->synced = count->acknowledged;
}

void step_append(struct worker *worker, struct handle *unused)
{
	int flags = O_APPEND | (one_in(worker, 2) ? O_WRONLY : O_RDWR);

	(void)unused;
	worker_begin(worker, "shared append", flags,
		     (struct span){ .file = FILES });
	int fd = openat(worker->directory, APPENDS_NAME, flags);
	if (fd < 0) {
		worker_refused(worker, errno);
		return;
	}
	append(worker, fd, flags);
	if (close(fd))
		worker_refused(worker, errno);
}

void appends_check(const struct ledger *ledger, int directory,
		   enum ending ending)
{
	bool crashed = ending != ENDED_WELL;
	FILE *file = fdopen(openat(directory, APPENDS_NAME, O_RDONLY), "r");
	long found[WORKERS] = { 0 };
	struct record record;
	size_t got;

	if (!file)
		err(1, APPENDS_NAME);
	while ((got = fread(&record, 1, sizeof(record), file))) {
		/* ext4 may save a file's size before its last bytes. */
		if (ending == EXT4_LOST_POWER && !record.filler[0])
			break;
		long worker = (unsigned long)record.worker % WORKERS;
		struct record next = make_record(worker, found[worker]++);

		if (got < sizeof(record) ||
		    memcmp(&record, &next, sizeof(record)) != 0)
			errx(1,
			     "%zu wrong bytes in the appended record before "
			     "%ld",
			     got, ftell(file));
	}
	if (ferror(file))
		err(1, APPENDS_NAME);
	fclose(file);

	for (int worker = 0; worker < WORKERS; worker++) {
		const struct appended *count =
			&ledger->accounts[worker].appended;
		long least = crashed ? count->synced : count->acknowledged;
		long most = crashed ? count->attempted : count->acknowledged;

		if (found[worker] < least || found[worker] > most)
			errx(1, "worker %d has %ld records, not %ld to %ld",
			     worker, found[worker], least, most);
	}
}
