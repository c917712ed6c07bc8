/*
 * The processes of the model test, which rig.py starts.
 *
 * usage: model-worker LEDGER DIRECTORY COMMAND
 *
 *   create          Makes the files.
 *   work INDEX MIX SEED
 *                   Is one worker, until the board says stop.
 *   check           The files must hold all that was acknowledged. Prints how
 *                   many bytes stored through mappings a full disk has cost.
 *   check-crashed   They must hold all that was synced.
 *   check-ext4      The same, but unsynced appends may have become zeros.
 *   adopt           Syncs the files, and starts the ledger again from them.
 *   history         Prints the last steps of each worker.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "worker.h"

static int must_open(int directory, const char *name, int flags)
{
	int fd = openat(directory, name, flags, 0644);

	if (fd < 0)
		err(1, "cannot open %s", name);
	return fd;
}

static void sync_and_close(int fd, const char *name)
{
	if (fsync(fd) || close(fd))
		err(1, "cannot sync %s", name);
}

/* Returns the file's size, and fills the rest of `bytes` with zeros. */
static long read_file(int directory, int file, uint8_t bytes[FILE_BYTES])
{
	int fd = must_open(directory, file_name(file), O_RDONLY);
	long size = 0, got;

	while ((got = read(fd, bytes + size, FILE_BYTES - size)) > 0)
		size += got;
	if (got < 0)
		err(1, "cannot read file %d at %ld", file, size);
	if (lseek(fd, 0, SEEK_END) != size)
		errx(1, "file %d does not end at %ld", file, size);
	close(fd);
	memset(bytes + size, 0, FILE_BYTES - size);
	return size;
}

static void create(int directory)
{
	for (int file = 0; file < FILES; file++) {
		int fd = must_open(directory, file_name(file),
				   O_WRONLY | O_CREAT | O_EXCL);

		if (ftruncate(fd, tail_start(file)))
			err(1, "cannot extend file %d", file);
		close(fd);
	}
	close(must_open(directory, APPENDS_NAME, O_WRONLY | O_CREAT | O_EXCL));
	sync_and_close(dup(directory), "the directory");
}

static void check(const struct ledger *ledger, int directory,
		  enum ending ending)
{
	static uint8_t found[FILE_BYTES];
	bool crashed = ending != ENDED_WELL;
	long lost = 0;

	for (int file = 0; file < FILES; file++) {
		const struct ledger_file *entry = &ledger->files[file];
		long size = read_file(directory, file, found);
		long least = crashed ? entry->least_size : entry->size;
		long most = crashed ? entry->most_size : entry->size;

		if (size < least || size > most) {
			ledger_print_history(ledger, file, NULL, 12);
			errx(1, "file %d has %ld bytes, not %ld to %ld", file,
			     size, least, most);
		}
		for (int worker = 0; worker < WORKERS; worker++)
			lost += ledger_compare(ledger, worker,
					       (struct span){ file, 0, size },
					       found, crashed);
	}
	appends_check(ledger, directory, ending);
	printf("%ld\n", lost);
}

static void adopt(struct ledger *ledger, int directory)
{
	for (int file = 0; file < FILES; file++) {
		struct ledger_file *entry = &ledger->files[file];

		entry->size = read_file(directory, file, entry->bytes);
		entry->least_size = entry->most_size = entry->size;
		ledger_mark(ledger, (struct span){ file, 0, FILE_BYTES },
			    CERTAIN);
		sync_and_close(must_open(directory, file_name(file), O_RDONLY),
			       file_name(file));
	}
	sync_and_close(must_open(directory, APPENDS_NAME, O_WRONLY | O_TRUNC),
		       APPENDS_NAME);
	for (int worker = 0; worker < WORKERS; worker++) {
		struct account *account = &ledger->accounts[worker];

		account->undo.count = 0;
		account->undo.used_bytes = 0;
		account->appended = (struct appended){ 0 };
	}
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: model-worker LEDGER DIRECTORY COMMAND");
	struct ledger *ledger = ledger_map(argv[1]);
	const char *command = argv[3];

	/* This is asked when the mount hangs, so it must not touch it. */
	if (!strcmp(command, "history")) {
		for (int worker = 0; worker < WORKERS; worker++)
			ledger_print_history(ledger, worker, NULL, 3);
		return 0;
	}
	int directory = must_open(AT_FDCWD, argv[2], O_RDONLY | O_DIRECTORY);

	if (!strcmp(command, "work") && argc == 7)
		worker_run(ledger, directory, atoi(argv[4]), argv[5],
			   atol(argv[6]));
	else if (!strcmp(command, "create"))
		create(directory);
	else if (!strcmp(command, "check"))
		check(ledger, directory, ENDED_WELL);
	else if (!strcmp(command, "check-crashed"))
		check(ledger, directory, CRASHED);
	else if (!strcmp(command, "check-ext4"))
		check(ledger, directory, EXT4_LOST_POWER);
	else if (!strcmp(command, "adopt"))
		adopt(ledger, directory);
	else
		errx(2, "unknown command %s", command);
	return 0;
}
