/* Which is the better witness: the database, or its copy and the WAL. */
#include <fcntl.h>
#include <unistd.h>

#include "fs/admin/repair_steps.h"
#include "meta/copy.h"

static uint64_t counter(struct meta *meta, enum counter which)
{
	return meta ? meta_counters(meta)->of[which] : 0;
}

/* Leaves `*out` NULL if nothing is left. */
static int open_remains(const struct store *store, int dir_fd,
			struct meta **out)
{
	const struct meta_options options =
		verify_meta_options(store, dir_fd, true);
	int err = meta_open_remains(&options, out);

	if (err)
		*out = NULL;
	return err == -EUCLEAN ? 0 : err;
}

/* A WAL that cannot be read to its end is as good as a shorter one. */
static int copy_bytes(int from, int to)
{
	uint8_t bytes[64 * KIB];
	uint64_t size = 0;
	int err = io_size(from, &size);

	for (uint64_t at = 0; !err && at < size; at += sizeof(bytes)) {
		size_t step = MIN(size - at, sizeof(bytes));

		if (io_read(from, bytes, step, at))
			break;
		err = io_write(to, bytes, step, at);
	}
	return err;
}

static int bring_wal(const struct store *store, int scratch_fd)
{
	int from = io_open(store->dir_fd, WAL_FILE, O_RDONLY);

	if (from < 0)
		return from == -ENOENT ? 0 : from;

	int to = io_open(scratch_fd, WAL_FILE, O_WRONLY | O_CREAT | O_EXCL);
	int err = to < 0 ? to : copy_bytes(from, to);

	if (to >= 0)
		close(to);
	close(from);
	return err;
}

static int replay_copy(const struct store *store, int scratch_fd,
		       struct copy_replay *out)
{
	const struct meta_options options =
		verify_meta_options(store, store->dir_fd, true);
	int fd = io_open(scratch_fd, DATABASE_FILE, O_RDWR | O_CREAT | O_EXCL);

	if (fd < 0)
		return fd;

	int err = copy_replay(&options, fd, out);
	close(fd);
	return err;
}

/* The WAL counts only if it takes up where the copy ends, or before. */
static int open_copy(const struct store *store, int scratch_fd,
		     struct meta **out)
{
	struct copy_replay replay;
	int err = replay_copy(store, scratch_fd, &replay);

	if (err)
		return err == -EUCLEAN ? 0 : err;
	err = bring_wal(store, scratch_fd);
	if (!err)
		err = open_remains(store, scratch_fd, out);

	uint64_t start = counter(*out, COUNTER_COPIED);
	if (err || (start && start <= replay.commit &&
		    replay.commit <= counter(*out, COUNTER_COMMIT)))
		return err;
	meta_close(*out);
	*out = NULL;
	err = io_remove(scratch_fd, WAL_FILE);
	return err ? err : open_remains(store, scratch_fd, out);
}

/*
 * A checkpoint that was cut short and then lost its WAL leaves the database
 * a mix of two moments, one checkpoint ahead of the copy.
 */
static bool may_be_mixed(struct meta *database, struct meta *copy)
{
	uint64_t start = counter(database, COUNTER_COPIED);

	return counter(database, COUNTER_IN_USE) && start &&
	       start <= counter(copy, COUNTER_COMMIT);
}

/* Returns 1 if it is, and 0 if not. */
static int is_flawless(struct check check, struct meta *database)
{
	struct findings findings;
	int err = findings_init(&findings);

	check.db = meta_writer(database);
	check.findings = &findings;
	if (!err)
		err = verify_metadata(&check, false);
	findings_release(&findings);
	if (err)
		return err;
	return !findings.counts[PART_DATABASE] && !findings.counts[PART_TABLES];
}

/* Returns 1 for the database, and 0 for the copy. */
static int choose(const struct check *check, struct meta *database,
		  struct meta *copy)
{
	if (!copy)
		return database ? 1 : -EUCLEAN;
	if (counter(database, COUNTER_COMMIT) <= counter(copy, COUNTER_COMMIT))
		return 0;
	return may_be_mixed(database, copy) ? is_flawless(*check, database) : 1;
}

int repair_find_source(const struct check *check, int scratch_fd,
		       struct source *out)
{
	const struct store *store = check->store;
	struct meta *database = NULL, *copy = NULL;
	int choice = open_remains(store, store->dir_fd, &database);

	if (!choice && check->findings->counts[PART_DATABASE])
		choice = open_copy(store, scratch_fd, &copy);
	if (!choice)
		choice = choose(check, database, copy);
	if (choice < 0) {
		meta_close(database);
		meta_close(copy);
		return choice;
	}

	struct meta *meta = choice ? database : copy;
	uint64_t commit = counter(meta, COUNTER_COMMIT);

	out->meta = meta;
	out->last_commit = MAX(store->label.commit,
			       MAX(commit, counter(database, COUNTER_COMMIT)));
	/* After a crash, nothing says what an empty WAL once held. */
	out->rolled_back = (commit && commit < out->last_commit) ||
			   (!choice && counter(meta, COUNTER_IN_USE) &&
			    !meta_wal_bytes(meta));
	meta_close(choice ? copy : database);
	return 0;
}
