/* Commits, readers, checkpoints and the copy, with crashes and damage. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/thread.h"
#include "meta/copy.h"
#include "meta/db_page.h"
#include "tests/unit/meta_rig.h"

/* After this many more writes or syncs, all fail. Negative for never. */
static atomic_int calls_left = -1;
static int failure;

int io_fault(enum io_op op, int fd)
{
	(void)fd;
	if (calls_left < 0 ||
	    !(op == IO_WRITE || (failure == -EIO && op >= IO_SYNC)))
		return 0;
	if (!calls_left)
		return failure;
	calls_left--;
	return 0;
}

static void fail_after(int calls, int err)
{
	failure = err;
	calls_left = calls;
}

static void checkpoint(struct rig *rig)
{
	OK(meta_checkpoint(rig->meta, CHECKPOINT_BUSY));
}

static void tidy(struct rig *rig)
{
	OK(meta_checkpoint(rig->meta, CHECKPOINT_TIDY));
}

/* Replaces the database and its WAL by what the copy holds. */
static struct copy_replay restore(struct rig *rig)
{
	struct copy_replay replay;
	int fd = io_open(rig->options.dir_fd, DATABASE_FILE, O_RDWR | O_TRUNC);

	rig_close(rig);
	OK(io_remove(rig->options.dir_fd, WAL_FILE));
	OK(copy_replay(&rig->options, fd, &replay));
	close(fd);
	return replay;
}

static void assert_copy_holds(struct rig *rig, int files)
{
	assert_true(restore(rig).whole);
	OK(rig_reopen(rig, false));
	assert_int_equal(rig_count_files(rig->db), files);
}

static void a_commit_lasts_and_a_rollback_does_not(void **state)
{
	struct rig *rig = *state;

	OK(rig_add_files(rig, 3000));
	OK(meta_begin(rig->meta));
	OK(meta_inode_delete(rig->db, 5));
	assert_int_equal(meta_commit(rig->meta, -EINTR), -EINTR);
	assert_int_equal(meta_counters(rig->meta)->of[COUNTER_FILES], 3000);
	OK(rig_reopen(rig, false));
	assert_int_equal(rig_count_files(rig->db), 3000);
	assert_true(meta_wal_bytes(rig->meta) > 0);
	assert_true(meta_copy_is_current(rig->meta));
	tidy(rig);
	assert_int_equal(rig_size(rig, WAL_FILE), 0);
	assert_int_equal(meta_wal_bytes(rig->meta), 0);
	assert_copy_holds(rig, 3000);
}

/* SQLite then writes frames early, rewrites them, and redoes their sums. */
static void a_transaction_may_outgrow_the_cache(void **state)
{
	static uint8_t bytes[XATTRS_BYTES_MAX];
	struct meta_inode inode = { .mode = 0100644,
				    .xattrs = { bytes, sizeof(bytes) } };
	struct rig *rig = *state;

	OK(meta_begin(rig->meta));
	for (int i = 0; i < 320; i++) {
		inode.ino = 1000 + i % 160;
		bytes[100000] = i;
		OK(meta_inode_put(rig->db, &inode));
	}
	OK(meta_commit(rig->meta, 0));
	OK(rig_reopen(rig, false));
	checkpoint(rig);
	assert_copy_holds(rig, 0);
	OK(meta_inode_get(rig->db, 1000, &inode));
	assert_int_equal(inode.xattrs.bytes[100000], 160);
	meta_inode_release(&inode);
}

/* Some versions of SQLite read the end of these as part of a page. */
static void long_values_are_read_back_from_the_database(void **state)
{
	static uint8_t bytes[20000];
	struct rig *rig = *state;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = i * i >> 3;
	OK(meta_begin(rig->meta));
	for (uint32_t size = 4000; size < sizeof(bytes); size += 97)
		OK(meta_inode_put(
			rig->db,
			&(struct meta_inode){ .ino = size,
					      .mode = 0100644,
					      .xattrs = { bytes, size } }));
	OK(meta_commit(rig->meta, 0));
	tidy(rig);
	OK(rig_reopen(rig, true));
	for (uint32_t size = 4000; size < sizeof(bytes); size += 97) {
		struct meta_inode inode;

		OK(meta_inode_get(rig->db, size, &inode));
		assert_memory_equal(inode.xattrs.bytes, bytes, size);
		meta_inode_release(&inode);
	}
}

static void read_only_sees_the_wal_and_changes_nothing(void **state)
{
	struct rig *rig = *state;
	struct meta_db *reader;

	OK(rig_add_files(rig, 500));
	rig_close(rig);

	uint32_t digest = rig_digest(rig);
	OK(rig_reopen(rig, true));
	OK(meta_reader_open(rig->meta, &reader));
	assert_int_equal(rig_count_files(reader), 500);
	meta_reader_close(reader);
	assert_int_equal(rig_add_files(rig, 1), -EROFS);
	rig_close(rig);
	assert_int_equal(rig_digest(rig), digest);

	OK(rig_reopen(rig, false));
	tidy(rig);
	rig_close(rig);
	OK(io_remove(rig->options.dir_fd, WAL_FILE));
	digest = rig_digest(rig);
	OK(rig_reopen(rig, true));
	assert_int_equal(rig_count_files(rig->db), 500);
	assert_int_equal(rig_digest(rig), digest);
	OK(rig_reopen(rig, false));
	OK(rig_add_files(rig, 1));
}

static void a_frozen_reader_stays_and_holds_up_checkpoints(void **state)
{
	struct rig *rig = *state;
	struct meta_db *reader;

	OK(rig_add_files(rig, 400));
	OK(meta_reader_open(rig->meta, &reader));
	OK(meta_reader_freeze(reader));
	OK(rig_add_files(rig, 10));
	assert_int_equal(meta_checkpoint(rig->meta, CHECKPOINT_BUSY), -EBUSY);
	assert_int_equal(rig_count_files(reader), 400);
	meta_reader_close(reader);
	checkpoint(rig);
	assert_copy_holds(rig, 410);
}

struct race {
	struct meta *meta;
	atomic_bool done;
	atomic_int wrong;
};

static void *read_until_done(void *arg)
{
	struct race *race = arg;
	struct meta_db *reader;

	if (meta_reader_open(race->meta, &reader)) {
		race->wrong++;
		return NULL;
	}
	for (int seen = 0, now; !race->done; seen = now) {
		now = rig_count_files(reader);
		race->wrong += now < seen || now % 10;
	}
	meta_reader_close(reader);
	return NULL;
}

static void readers_run_beside_the_writer(void **state)
{
	struct rig *rig = *state;
	struct race race = { .meta = rig->meta };
	pthread_t threads[3];
	int err = 0;

	for (size_t i = 0; i < ARRAY_COUNT(threads); i++)
		OK(thread_start(&threads[i], "reader", read_until_done, &race));
	for (int round = 0; round < 60 && (!err || err == -EBUSY); round++) {
		race.wrong += rig_add_files(rig, 10) != 0;
		if (round % 3 == 0)
			err = meta_checkpoint(rig->meta, round % 2);
	}
	race.done = true;
	for (size_t i = 0; i < ARRAY_COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	assert_true(!err || err == -EBUSY);
	assert_int_equal(race.wrong, 0);
	checkpoint(rig);
	assert_copy_holds(rig, 600);
}

static void the_copy_grows_with_the_changes_and_shrinks(void **state)
{
	struct rig *rig = *state;
	uint64_t free_bytes = 0;

	OK(rig_add_files(rig, 20000));
	tidy(rig);

	uint64_t whole = rig_size(rig, COPY_FILE);
	OK(rig_add_files(rig, 1));
	checkpoint(rig);
	assert_in_range(rig_size(rig, COPY_FILE), whole + 1, whole + 16 * KIB);

	OK(meta_begin(rig->meta));
	for (uint64_t ino = 100; ino < 20000; ino++) {
		char name[24];

		snprintf(name, sizeof(name), "%d", (int)ino);
		OK(meta_dirent_delete(rig->db, ROOT_INO, name));
		OK(meta_inode_delete(rig->db, ino));
	}
	OK(meta_free_bytes(rig->meta, &free_bytes));
	OK(meta_commit(rig->meta, meta_shrink(rig->meta, free_bytes)));
	tidy(rig);
	assert_true(free_bytes > MIB);
	assert_true(meta_database_bytes(rig->meta) < 128 * KIB);
	assert_true(rig_size(rig, COPY_FILE) < whole / 4);
	assert_copy_holds(rig, 98);
}

static void a_damaged_database_never_lies(void **state)
{
	struct rig *rig = *state;
	int refused = 0;

	OK(rig_add_files(rig, 300));
	tidy(rig);
	rig_close(rig);

	uint64_t size = rig_size(rig, DATABASE_FILE);
	for (uint64_t at = 0; at < size; at += at < 100 ? 1 : 2039) {
		rig_flip(rig, DATABASE_FILE, at);

		int err = rig_reopen(rig, at % 2);
		int files = err ? err : rig_count_files(rig->db);

		if (at < DB_PAGE_BYTES)
			assert_int_equal(err, -EUCLEAN);
		assert_true(files == 300 || files == -EIO || files == -EUCLEAN);
		refused += files == -EIO;
		rig_close(rig);
		rig_flip(rig, DATABASE_FILE, at);
	}
	assert_true(refused > 10);

	rig->options.identity.uuid[0] ^= 1;
	assert_int_equal(rig_reopen(rig, false), -EUCLEAN);
	rig->options.identity.uuid[0] ^= 1;
	rig_truncate(rig, DATABASE_FILE, size / 2);
	assert_int_equal(rig_reopen(rig, false), -EUCLEAN);
	assert_copy_holds(rig, 300);
}

static void a_damaged_wal_gives_an_error_or_an_earlier_commit(void **state)
{
	struct rig *rig = *state;

	OK(rig_add_files(rig, 10));

	uint64_t first = rig_size(rig, WAL_FILE);
	OK(rig_add_files(rig, 10));
	rig_flip(rig, WAL_FILE, first + 100);
	assert_int_equal(meta_checkpoint(rig->meta, CHECKPOINT_BUSY), -EIO);
	rig_flip(rig, WAL_FILE, first + 100);
	tidy(rig);

	OK(rig_add_files(rig, 10));
	first = rig_size(rig, WAL_FILE);
	OK(rig_add_files(rig, 10));
	rig_flip(rig, WAL_FILE, first + 100);
	OK(rig_reopen(rig, true));
	assert_int_equal(rig_count_files(rig->db), 30);

	/* Half a WAL over a database that has all of it is no moment at all. */
	rig_flip(rig, WAL_FILE, first + 100);
	OK(rig_reopen(rig, false));
	checkpoint(rig);
	rig_flip(rig, WAL_FILE, first + 100);
	assert_int_equal(rig_reopen(rig, true), -EUCLEAN);
}

static void a_damaged_copy_is_noticed_and_remade(void **state)
{
	struct rig *rig = *state;

	OK(rig_add_files(rig, 10));
	checkpoint(rig);

	uint64_t sound = rig_size(rig, COPY_FILE);
	OK(rig_add_files(rig, 10));
	checkpoint(rig);
	rig_flip(rig, COPY_FILE, sound + 40);
	assert_false(restore(rig).whole);
	rig_truncate(rig, COPY_FILE, sound - DB_PAGE_BYTES);
	OK(rig_reopen(rig, false));
	assert_int_equal(rig_count_files(rig->db), 10);
	assert_false(meta_copy_is_current(rig->meta));
	checkpoint(rig);
	assert_true(meta_copy_is_current(rig->meta));
	assert_copy_holds(rig, 10);
}

static void a_remade_copy_is_current_beside_the_old_wal(void **state)
{
	struct rig *rig = *state;

	meta_copy_distrust(rig->meta);
	OK(rig_add_files(rig, 10));
	checkpoint(rig);
	OK(rig_reopen(rig, true));
	assert_true(meta_copy_is_current(rig->meta));
}

static void put_large_inodes(struct rig *rig, uint64_t first, int count,
			     uint8_t mark)
{
	static uint8_t bytes[64 * KIB];
	struct meta_inode inode = { .mode = 0100644,
				    .xattrs = { bytes, sizeof(bytes) } };

	memset(bytes, mark, sizeof(bytes));
	OK(meta_begin(rig->meta));
	for (inode.ino = first; count--; inode.ino++)
		OK(meta_inode_put(rig->db, &inode));
	OK(meta_commit(rig->meta, 0));
}

static void a_copy_is_remade_in_steps_while_its_pages_change(void **state)
{
	struct rig *rig = *state;
	int steps = 0;

	put_large_inodes(rig, 1000, 300, 0xff);
	tidy(rig);
	for (meta_copy_distrust(rig->meta); !meta_copy_is_current(rig->meta);) {
		put_large_inodes(rig, 1000 + steps, 1, steps);
		OK(rig_add_files(rig, 10));
		checkpoint(rig);
		steps++;
	}
	assert_in_range(steps, 4, 6);
	assert_copy_holds(rig, 10 * steps);
	for (int step = 0; step < steps; step++) {
		struct meta_inode inode;

		OK(meta_inode_get(rig->db, 1000 + step, &inode));
		assert_int_equal(inode.xattrs.bytes[60000], step);
		meta_inode_release(&inode);
	}
}

static bool is_set(void *flag)
{
	return *(bool *)flag;
}

static void a_copy_with_no_room_is_discarded_and_comes_back(void **state)
{
	struct rig *rig = *state;
	bool has_room = false;

	rig->options.copy_may_grow = is_set;
	rig->options.room.arg = &has_room;
	OK(rig_reopen(rig, false));
	meta_counters(rig->meta)->of[COUNTER_IN_USE] = 1;
	OK(rig_add_files(rig, 100));
	tidy(rig);
	assert_int_equal(rig_size(rig, COPY_FILE), LABEL_BYTES);
	OK(rig_reopen(rig, false));
	assert_int_equal(meta_copy_state(rig->meta), COPY_DISCARDED);
	has_room = true;
	checkpoint(rig);
	assert_int_equal(meta_copy_state(rig->meta), COPY_CURRENT);
	assert_copy_holds(rig, 100);
}

static void a_full_disk_changes_nothing(void **state)
{
	struct rig *rig = *state;
	int files = 0, err = -EDQUOT;

	for (int calls = 0; err; calls++) {
		fail_after(calls, -EDQUOT);
		err = rig_add_files(rig, 40);
		files += err ? 0 : 40;
		if (!err)
			err = meta_checkpoint(rig->meta, CHECKPOINT_TIDY);
		fail_after(-1, 0);
		assert_true(!err || err == -EDQUOT);
		assert_int_equal(rig_count_files(rig->db), files);
	}
	tidy(rig);
	assert_copy_holds(rig, files);
}

static void crash_at_each_call(struct rig *rig, bool distrust)
{
	int files = 0, err = -EIO;

	for (int calls = 0; err; calls++) {
		meta_counters(rig->meta)->of[COUNTER_IN_USE] = 1;
		OK(rig_add_files(rig, 1));
		files++;
		if (distrust)
			meta_copy_distrust(rig->meta);
		fail_after(calls, -EIO);
		err = meta_checkpoint(rig->meta, CHECKPOINT_TIDY);
		rig_close(rig);
		fail_after(-1, 0);
		OK(rig_reopen(rig, false));
		assert_int_equal(rig_count_files(rig->db), files);
		checkpoint(rig);
		assert_copy_holds(rig, files);
	}
}

static void a_checkpoint_may_stop_anywhere(void **state)
{
	crash_at_each_call(*state, false);
}

static void remaking_the_copy_may_stop_anywhere(void **state)
{
	crash_at_each_call(*state, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_commit_lasts_and_a_rollback_does_not),
		RIG_TEST(a_transaction_may_outgrow_the_cache),
		RIG_TEST(long_values_are_read_back_from_the_database),
		RIG_TEST(read_only_sees_the_wal_and_changes_nothing),
		RIG_TEST(a_frozen_reader_stays_and_holds_up_checkpoints),
		RIG_TEST(readers_run_beside_the_writer),
		RIG_TEST(the_copy_grows_with_the_changes_and_shrinks),
		RIG_TEST(a_damaged_database_never_lies),
		RIG_TEST(a_damaged_wal_gives_an_error_or_an_earlier_commit),
		RIG_TEST(a_damaged_copy_is_noticed_and_remade),
		RIG_TEST(a_remade_copy_is_current_beside_the_old_wal),
		RIG_TEST(a_copy_is_remade_in_steps_while_its_pages_change),
		RIG_TEST(a_copy_with_no_room_is_discarded_and_comes_back),
		RIG_TEST(a_full_disk_changes_nothing),
		RIG_TEST(a_checkpoint_may_stop_anywhere),
		RIG_TEST(remaking_the_copy_may_stop_anywhere),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
