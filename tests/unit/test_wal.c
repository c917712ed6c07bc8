/* Damage to the WAL, torn writes and failed reads are told from one another. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "meta/audit.h"
#include "meta/copy.h"
#include "meta/wal_frames.h"
#include "meta/wal_index.h"
#include "tests/unit/meta_rig.h"

enum { COMMITS = 5, FILES = 30, SECTOR_BYTES = 512, BLOCK_BYTES = 4096 };

/* One call of this kind fails, after so many have passed. */
static enum io_op failing_op;
static int calls_to_pass = -1, failure;

int io_fault(enum io_op op, int fd)
{
	(void)fd;
	return op == failing_op && calls_to_pass >= 0 && !calls_to_pass--
		       ? failure
		       : 0;
}

/* Gives the WAL's size after each commit, and closes as a crash would. */
static void write_commits(struct rig *rig, uint64_t *ends)
{
	for (int i = 0; i < COMMITS; i++) {
		meta_counters(rig->meta)->of[COUNTER_IN_USE] = 1;
		OK(rig_add_files(rig, FILES));
		ends[i] = rig_size(rig, WAL_FILE);
	}
	rig_close(rig);
	rig->options.quiet = true;
}

static void transfer(struct rig *rig, const char *name, bool is_write,
		     void *bytes, size_t size, uint64_t offset)
{
	int fd = io_open(rig->options.dir_fd, name, O_RDWR);

	OK(is_write ? io_write(fd, bytes, size, offset)
		    : io_read(fd, bytes, size, offset));
	close(fd);
}

/* Doing it again undoes it. */
static void garble(struct rig *rig, const char *name, uint64_t offset)
{
	size_t size = MIN(rig_size(rig, name) - offset, (uint64_t)SECTOR_BYTES);
	uint8_t sector[SECTOR_BYTES];

	transfer(rig, name, false, sector, size, offset);
	for (size_t i = 0; i < size; i++)
		sector[i] ^= (offset / SECTOR_BYTES + i * i * 31) | 1;
	transfer(rig, name, true, sector, size, offset);
}

static void assert_whole_or_refused(struct rig *rig, int *refusals)
{
	uint32_t digest = rig_digest(rig);
	int err = rig_reopen(rig, false);

	if (err) {
		assert_int_equal(err, -EUCLEAN);
		assert_true(meta_has_lost_commits(&rig->options));
		assert_int_equal(rig_digest(rig), digest);
		++*refusals;
	} else {
		assert_int_equal(rig_count_files(rig->db), COMMITS * FILES);
	}
	rig_close(rig);
}

static void a_flip_before_the_last_commit_is_never_silent(void **state)
{
	static const int places[] = { 3, 7, 9, 19, 23, 24, FRAME_BYTES - 1 };
	struct rig *rig = *state;
	uint64_t ends[COMMITS];
	int refusals = 0, flips = 0;

	write_commits(rig, ends);
	for (uint64_t at = 0; at < WAL_HEADER_BYTES; at++, flips++) {
		rig_flip(rig, WAL_FILE, at);
		assert_whole_or_refused(rig, &refusals);
		rig_flip(rig, WAL_FILE, at);
	}
	for (uint64_t at = WAL_HEADER_BYTES; at < ends[COMMITS - 2];
	     at += FRAME_BYTES) {
		for (size_t i = 0; i < ARRAY_COUNT(places); i++, flips++) {
			rig_flip(rig, WAL_FILE, at + places[i]);
			assert_whole_or_refused(rig, &refusals);
			rig_flip(rig, WAL_FILE, at + places[i]);
		}
	}
	/* Only a repeat can be put right. */
	assert_int_equal(flips - refusals, (COMMITS - 1) * ARRAY_COUNT(places));
}

static void a_later_commit_counts_even_without_its_number(void **state)
{
	struct rig *rig = *state;
	uint64_t ends[COMMITS];
	int refusals = 0;

	write_commits(rig, ends);
	rig_flip(rig, WAL_FILE, ends[COMMITS - 3] + 100);
	for (uint64_t at = ends[COMMITS - 2] + FRAME_BYTES;
	     at < ends[COMMITS - 1]; at += FRAME_BYTES) {
		rig_flip(rig, WAL_FILE, at + 100);
		assert_whole_or_refused(rig, &refusals);
		rig_flip(rig, WAL_FILE, at + 100);
	}
	assert_true(refusals > 2);
}

static void a_torn_commit_harms_none_before_it(void **state)
{
	struct rig *rig = *state;
	uint64_t ends[COMMITS];

	write_commits(rig, ends);
	for (int kept = COMMITS - 1; kept >= 0; kept--) {
		uint64_t start = kept ? ends[kept - 1] : 0;

		rig_truncate(rig, WAL_FILE, ends[kept]);
		for (uint64_t at = start / BLOCK_BYTES * BLOCK_BYTES;
		     at < ends[kept]; at += SECTOR_BYTES) {
			if (kept && kept < COMMITS - 1 &&
			    at > start + BLOCK_BYTES)
				break;
			garble(rig, WAL_FILE, at);
			OK(rig_reopen(rig, true));
			assert_in_range(rig_count_files(rig->db), kept * FILES,
					(kept + 1) * FILES);
			garble(rig, WAL_FILE, at);
		}
	}
}

static void a_torn_restart_loses_nothing(void **state)
{
	struct rig *rig = *state;
	uint64_t ends[COMMITS];

	write_commits(rig, ends);
	OK(rig_reopen(rig, false));
	OK(meta_checkpoint(rig->meta, CHECKPOINT_BUSY));
	for (uint64_t at = 0; at < BLOCK_BYTES; at += SECTOR_BYTES) {
		garble(rig, WAL_FILE, at);
		OK(rig_reopen(rig, true));
		assert_int_equal(rig_count_files(rig->db), COMMITS * FILES);
		garble(rig, WAL_FILE, at);
	}
}

static void a_torn_first_page_is_read_from_the_wal(void **state)
{
	struct rig *rig = *state;
	uint64_t ends[COMMITS];

	write_commits(rig, ends);
	garble(rig, DATABASE_FILE, 0);
	/* Garbage may well look like a page size. */
	transfer(rig, DATABASE_FILE, true, (uint8_t[]){ 2, 0 }, 2, 16);
	OK(rig_reopen(rig, false));
	assert_int_equal(rig_count_files(rig->db), COMMITS * FILES);
	OK(rig_add_files(rig, 1));
	OK(meta_checkpoint(rig->meta, CHECKPOINT_TIDY));
	OK(meta_audit(rig->db, NULL));
}

static void a_torn_append_to_the_copy_harms_no_seal(void **state)
{
	struct rig *rig = *state;
	uint64_t ends[COMMITS];
	uint64_t commit = meta_counters(rig->meta)->of[COUNTER_COMMIT];
	uint64_t start = rig_size(rig, COPY_FILE) / BLOCK_BYTES * BLOCK_BYTES;

	write_commits(rig, ends);
	OK(rig_reopen(rig, false));
	OK(meta_checkpoint(rig->meta, CHECKPOINT_BUSY));

	/* First the write of the seal is torn, and then that of its pages. */
	uint64_t seal = rig_size(rig, COPY_FILE) - BLOCK_BYTES;
	for (uint64_t at = seal + BLOCK_BYTES; at > start;) {
		struct copy_replay replay;

		if (at == seal)
			rig_truncate(rig, COPY_FILE, seal);
		at -= SECTOR_BYTES;
		garble(rig, COPY_FILE, at);
		OK(copy_replay(&rig->options, -1, &replay));
		assert_true(replay.whole && replay.commit >= commit);
		OK(rig_reopen(rig, true));
		assert_true(meta_copy_is_current(rig->meta));
		garble(rig, COPY_FILE, at);
	}
}

static void fail_each_call(struct rig *rig, enum io_op op, int err)
{
	failing_op = op;
	failure = err;
	for (int calls = 0;; calls++) {
		calls_to_pass = calls;

		int result = rig_reopen(rig, true);
		if (!result)
			result = meta_audit(rig->db, NULL);

		bool has_failed = calls_to_pass < 0;
		calls_to_pass = -1;
		if (result)
			assert_int_equal(result, err);
		else
			assert_int_equal(rig_count_files(rig->db),
					 COMMITS * FILES);
		assert_true(!rig->meta || meta_copy_is_current(rig->meta));
		if (!has_failed) {
			assert_true(calls > 2 && !result);
			return;
		}
	}
}

static void a_failed_call_is_neither_damage_nor_the_end(void **state)
{
	struct rig *rig = *state;
	uint64_t ends[COMMITS];

	write_commits(rig, ends);
	fail_each_call(rig, IO_READ, -EIO);
	fail_each_call(rig, IO_READ, -ENOMEM);
	fail_each_call(rig, IO_OPEN, -EMFILE);
	fail_each_call(rig, IO_OPEN, -ENOMEM);
	fail_each_call(rig, IO_OPEN, -EIO);
}

static void a_new_reader_leaves_an_awaited_slot_to_the_checkpoint(void **state)
{
	enum { CHECKPOINT = 1, AWAITED = 4, OTHER = 5 };
	const int shared = SQLITE_SHM_LOCK | SQLITE_SHM_SHARED;
	const int exclusive = SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE;
	struct wal_locks writer = { 0 }, reader = { 0 };
	struct wal_index index;

	(void)state;
	wal_index_init(&index);
	OK(wal_index_lock(&index, &reader, AWAITED, 1, shared));
	OK(wal_index_lock(&index, &writer, CHECKPOINT, 1, exclusive));
	assert_int_equal(wal_index_lock(&index, &writer, AWAITED, 1, exclusive),
			 SQLITE_BUSY);
	OK(wal_index_lock(&index, &reader, AWAITED, 1, SQLITE_SHM_UNLOCK));
	assert_int_equal(wal_index_lock(&index, &reader, AWAITED, 1, exclusive),
			 SQLITE_BUSY);
	OK(wal_index_lock(&index, &reader, OTHER, 1, exclusive));

	/* A checkpoint that gives up leaves the slot to the readers again. */
	OK(wal_index_lock(&index, &writer, CHECKPOINT, 1, SQLITE_SHM_UNLOCK));
	OK(wal_index_lock(&index, &reader, AWAITED, 1, exclusive));
	wal_index_destroy(&index);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_flip_before_the_last_commit_is_never_silent),
		RIG_TEST(a_later_commit_counts_even_without_its_number),
		RIG_TEST(a_torn_commit_harms_none_before_it),
		RIG_TEST(a_torn_restart_loses_nothing),
		RIG_TEST(a_torn_first_page_is_read_from_the_wal),
		RIG_TEST(a_torn_append_to_the_copy_harms_no_seal),
		RIG_TEST(a_failed_call_is_neither_damage_nor_the_end),
		cmocka_unit_test(
			a_new_reader_leaves_an_awaited_slot_to_the_checkpoint),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
