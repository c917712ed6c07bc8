/* The packs being written, against invariants P1 to P4, and the reserve. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/store/packs.h"
#include "fs/store/reserve.h"
#include "meta/meta.h"
#include "tests/store/scratch.h"
#include "tests/unit/sample_pages.h"

static struct meta *meta;
static struct packs *packs;

static int setup(void **state)
{
	scratch_setup(state);

	const struct meta_options options = { .dir_fd = scratch.dir_fd };
	const struct meta_inode root = {
		.ino = ROOT_INO, .mode = S_IFDIR, .nlink = 2, .parent = ROOT_INO
	};
	assert_int_equal(meta_create(&options, &root), 0);
	assert_int_equal(meta_open(&options, &meta), 0);
	return packs_open(scratch.dir_fd, 1, &packs);
}

static int teardown(void **state)
{
	packs_close(packs);
	meta_close(meta);
	return scratch_teardown(state);
}

static struct meta_run run_of(uint32_t size)
{
	struct meta_run run = { .count = howmany(size, PAGE_BYTES) };

	for (unsigned i = 0; i < run.count; i++)
		run.pages[i].encoded_bytes =
			MIN(size - i * PAGE_BYTES, (uint32_t)PAGE_BYTES);
	return run;
}

/* Uses up a claim. Every byte of the run is the low byte of its size. */
static struct meta_run append_claimed(uint32_t size, uint64_t epoch)
{
	struct meta_run run = run_of(size);
	uint8_t bytes[RUN_BYTES];

	memset(bytes, (uint8_t)size, size);
	assert_int_equal(packs_append(packs, &run, bytes, NULL), 0);
	packs_unclaim(packs, size);
	packs_release(packs, run.pack, epoch);
	return run;
}

static struct meta_run append(uint32_t size, uint64_t epoch)
{
	assert_int_equal(packs_claim(packs, size, NULL), 0);
	return append_claimed(size, epoch);
}

static void commit(uint64_t epoch)
{
	assert_int_equal(packs_sync(packs), 0);
	assert_int_equal(meta_begin(meta), 0);

	int err = packs_record(packs, meta_writer(meta), meta_counters(meta));
	assert_int_equal(meta_commit(meta, err), 0);
	packs_retire(packs, epoch);
}

static int64_t file_bytes(uint64_t id)
{
	return scratch_size(pack_name(id).text);
}

static uint32_t row_bytes(uint64_t id)
{
	struct meta_pack row = { 0 };

	assert_int_equal(meta_pack_get(meta_writer(meta), id, &row), 0);
	return row.bytes;
}

static void check_holds(const struct meta_run *run)
{
	uint32_t size = meta_run_bytes(run, RUN_ALL);
	uint8_t bytes[RUN_BYTES], expected[RUN_BYTES];
	int fd = io_open(scratch.dir_fd, pack_name(run->pack).text, O_RDONLY);

	memset(expected, (uint8_t)size, size);
	assert_int_equal(io_read(fd, bytes, size, run->offset), 0);
	assert_memory_equal(bytes, expected, size);
	close(fd);
}

/* Forgets what is in memory, and returns the id of the next pack. */
static uint64_t crash_and_recover(void)
{
	const uint64_t *counters = meta_counters(meta)->of;
	uint64_t next_id = counters[COUNTER_NEXT_PACK];

	packs_close(packs);
	assert_int_equal(packs_recover(scratch.dir_fd, meta_writer(meta),
				       counters[COUNTER_OPEN_PACK], &next_id),
			 0);
	assert_int_equal(packs_open(scratch.dir_fd, next_id, &packs), 0);
	return next_id;
}

static void claimed_bytes_need_no_more_space(void **state)
{
	uint64_t seed = 1, left = 36 * MIB;
	struct meta_run last = { .pack = 1 };

	(void)state;
	assert_false(packs_try_claim(packs, 1));
	assert_int_equal(packs_claim(packs, left, NULL), 0);
	scratch.calls[IO_ALLOCATE] = 0;
	while (left) {
		uint32_t size = 1 + sample_below(&seed, MIN(left, RUN_BYTES));
		struct meta_run run = append_claimed(size, 1);
		uint32_t end = last.offset + meta_run_bytes(&last, RUN_ALL);

		assert_int_equal(run.offset, run.pack == last.pack ? end : 0);
		assert_true(run.offset + size <= file_bytes(run.pack));
		assert_true(file_bytes(run.pack) <= PACK_BYTES);
		check_holds(&run);
		left -= roundup(size, PAGE_BYTES);
		last = run;
	}
	assert_int_equal(last.pack, 3);
	assert_int_equal(scratch.calls[IO_ALLOCATE], 0);
}

static void a_sync_covers_the_bytes_and_a_new_name(void **state)
{
	const int expected_syncs[] = { 2, 1, 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(expected_syncs); i++) {
		if (expected_syncs[i])
			append(100, 1);
		scratch.calls[IO_SYNC] = 0;
		assert_int_equal(packs_sync(packs), 0);
		assert_int_equal(scratch.calls[IO_SYNC], expected_syncs[i]);
	}
	append(100, 1);
	scratch_fail(IO_SYNC, 1, -ENOSPC);
	assert_int_equal(packs_sync(packs), -EIO);
}

static void a_synced_block_is_left_alone(void **state)
{
	(void)state;
	assert_int_equal(append(100, 1).offset, 0);
	assert_int_equal(append(100, 1).offset, 100);
	commit(1);
	commit(2);
	assert_int_equal(row_bytes(1), 200);
	assert_int_equal(append(PAGE_BYTES, 3).offset, PAGE_BYTES);
	commit(3);
	assert_int_equal(append(1, 4).offset, 2 * PAGE_BYTES);
}

static void claims_pay_for_the_gaps(void **state)
{
	int claims = 0;

	(void)state;
	scratch_fail(IO_ALLOCATE, 1, -ENOSPC);
	assert_int_equal(packs_claim(packs, 2 * RUN_BYTES, NULL), 0);
	packs_unclaim(packs, 2 * RUN_BYTES);
	while (packs_try_claim(packs, 1000))
		claims++;
	assert_true(claims > RUN_PAGES);
	while (claims--) {
		append_claimed(1000, 1);
		assert_int_equal(packs_sync(packs), 0);
	}
}

static pthread_t syncer;

static void *sync_packs(void *unused)
{
	assert_int_equal(packs_sync(packs), 0);
	return unused;
}

/* Called from within a write, which a full disk has just refused. */
static bool start_a_sync(void *syncs)
{
	scratch.calls[IO_SYNC] = 0;
	pthread_create(&syncer, NULL, sync_packs, NULL);
	usleep(100000);
	*(int *)syncs = scratch.calls[IO_SYNC];
	return true;
}

static void a_sync_waits_for_a_run_that_shares_its_block(void **state)
{
	struct meta_run run = run_of(1);
	int early_syncs = -1;
	const struct io_room room = { start_a_sync, &early_syncs };

	(void)state;
	append(100, 1);
	assert_int_equal(packs_claim(packs, 1, NULL), 0);
	scratch_fail(IO_WRITE, 1, -ENOSPC);
	assert_int_equal(packs_append(packs, &run, "x", &room), 0);
	pthread_join(syncer, NULL);
	assert_int_equal(run.offset, 100);
	assert_int_equal(early_syncs, 0);
}

static void a_pack_is_active_until_its_last_run_commits(void **state)
{
	(void)state;
	append(1000, 1);
	append(500, 2);
	assert_int_equal(packs_seal(packs, NULL), 0);
	commit(1);
	assert_true(packs_is_active(packs, 1));
	commit(2);
	assert_false(packs_is_active(packs, 1));
	assert_int_equal(file_bytes(1), PAGE_BYTES);
	assert_int_equal(row_bytes(1), 1500);
	assert_int_equal(packs_spare_bytes(packs), 0);
	assert_int_equal(append(1, 3).pack, 2);
}

static void sealing_keeps_claims_good(void **state)
{
	(void)state;
	append(1000, 1);
	assert_int_equal(packs_claim(packs, 160LL * RUN_BYTES, NULL), 0);
	scratch_fail(IO_ALLOCATE, 100, -ENOSPC);
	assert_int_equal(packs_seal(packs, NULL), -ENOSPC);
	scratch_fail(IO_ALLOCATE, 0, 0);
	assert_int_equal(packs_seal(packs, NULL), 0);
	for (int i = 0; i < 160; i++)
		assert_true(append_claimed(RUN_BYTES, 1).pack > 1);
}

static bool make_room(void *asked)
{
	++*(int *)asked;
	return true;
}

static void a_full_disk_refuses_a_claim_and_leaves_nothing(void **state)
{
	int asked = 0;
	const struct io_room room = { make_room, &asked };

	(void)state;
	scratch_fail(IO_ALLOCATE, 2, -EDQUOT);
	assert_int_equal(packs_claim(packs, 1000, NULL), -EDQUOT);
	assert_int_equal(file_bytes(1), -1);

	/* The first failure is of the generous step, which takes no room. */
	scratch_fail(IO_ALLOCATE, 3, -ENOSPC);
	assert_int_equal(packs_claim(packs, 1000, &room), 0);
	assert_int_equal(asked, 2);
	assert_int_equal(file_bytes(1), PAGE_BYTES + RUN_BYTES);
}

static void trimming_returns_only_what_is_unclaimed(void **state)
{
	(void)state;
	append(1000, 1);
	commit(1);
	assert_int_equal(packs_claim(packs, 20 * MIB, NULL), 0);
	assert_int_equal(packs_trim(packs), 0);
	assert_int_equal(packs_spare_bytes(packs),
			 PACK_BYTES - 1000 + file_bytes(2));
	packs_unclaim(packs, 20 * MIB);
	assert_int_equal(packs_trim(packs), 0);
	assert_int_equal(file_bytes(1), PAGE_BYTES);
	assert_int_equal(file_bytes(2), -1);
	assert_int_equal(append(1, 2).offset, PAGE_BYTES);
}

static void recovery_keeps_just_what_was_committed(void **state)
{
	struct meta_run kept = append(1000, 1);

	(void)state;
	commit(1);
	while (append(RUN_BYTES, 2).pack < 3)
		continue;
	assert_true(crash_and_recover() > 3);
	assert_int_equal(file_bytes(1), PAGE_BYTES);
	assert_int_equal(file_bytes(2), -1);
	assert_int_equal(file_bytes(3), -1);
	check_holds(&kept);
}

static void a_linked_pack_is_never_changed(void **state)
{
	(void)state;
	append(1000, 1);
	commit(1);
	append(500, 2);
	assert_int_equal(packs_trim(packs), 0);
	assert_int_equal(linkat(scratch.dir_fd, pack_name(1).text,
				scratch.dir_fd, "other", 0),
			 0);

	uint64_t next_id = crash_and_recover();
	assert_int_equal(linkat(scratch.dir_fd, "other", scratch.dir_fd,
				pack_name(next_id).text, 0),
			 0);
	assert_int_equal(append(7, 1).pack, next_id);
	assert_int_equal(scratch_size("other"), 2 * PAGE_BYTES);
}

enum { WRITERS = 3, RUNS_EACH = 300 };

static atomic_int writers_left;

static void *write_runs(void *arg)
{
	struct meta_run *runs = arg;
	uint64_t seed = runs->id;

	for (int i = 0; i < RUNS_EACH; i++)
		runs[i] = append(1 + sample_below(&seed, RUN_BYTES), 0);
	writers_left--;
	return NULL;
}

static void writers_and_a_committer_lose_nothing(void **state)
{
	static struct meta_run runs[WRITERS][RUNS_EACH];
	pthread_t threads[WRITERS];
	uint64_t written = 0;
	int round = 0;

	(void)state;
	writers_left = WRITERS;
	for (int i = 0; i < WRITERS; i++) {
		runs[i]->id = i;
		pthread_create(&threads[i], NULL, write_runs, runs[i]);
	}
	for (; writers_left; round++) {
		if (round % 3 == 2)
			assert_int_equal(packs_seal(packs, NULL), 0);
		assert_int_equal(packs_trim(packs), 0);
		commit(0);
	}
	for (int i = 0; i < WRITERS; i++)
		pthread_join(threads[i], NULL);
	commit(0);
	crash_and_recover();
	for (int i = 0; i < WRITERS; i++)
		for (int j = 0; j < RUNS_EACH; j++) {
			check_holds(&runs[i][j]);
			written += meta_run_bytes(&runs[i][j], RUN_ALL);
		}
	assert_in_range(meta_counters(meta)->of[COUNTER_PACK_BYTES], written,
			written + (uint64_t)round * PAGE_BYTES);
}

static void the_reserve_is_real_and_goes_in_steps(void **state)
{
	struct reserve reserve;
	int steps = 0;

	(void)state;
	scratch_resize(RESERVE_FILE, 4 * MIB);
	assert_int_equal(reserve_open(&reserve, scratch.dir_fd), 0);
	assert_int_equal(reserve.bytes, 0);

	scratch_fail(IO_ALLOCATE, 100, -ENOSPC);
	assert_int_equal(reserve_fill(&reserve, 4 * MIB), -ENOSPC);
	scratch_fail(IO_ALLOCATE, 2, -ENOSPC);
	assert_int_equal(reserve_fill(&reserve, 4 * MIB), 0);
	assert_true(io_disk_bytes(scratch.dir_fd, RESERVE_FILE) >= 4 * MIB);

	assert_int_equal(reserve_trim(&reserve, 2 * MIB), 0);
	while (reserve_release(&reserve, MIB + 1))
		steps++;
	assert_int_equal(steps, 4);
	assert_int_equal(scratch_size(RESERVE_FILE), MIB + 1);
	assert_int_equal(reserve.bytes, MIB + 1);
	reserve_close(&reserve);
}

static struct meta_run append_optimized(uint32_t size, uint64_t epoch)
{
	struct meta_run run = run_of(size);
	uint8_t bytes[RUN_BYTES];

	memset(bytes, (uint8_t)size, size);
	assert_int_equal(packs_append_optimized(packs, &run, bytes), 0);
	packs_release(packs, run.pack, epoch);
	return run;
}

static void optimized_runs_have_packs_of_their_own(void **state)
{
	struct meta_run optimized = append_optimized(1001, 1);

	(void)state;
	assert_false(packs_try_claim(packs, 1));

	struct meta_run fresh = append(1002, 1);
	assert_int_not_equal(fresh.pack, optimized.pack);
	assert_int_equal(append_optimized(1003, 1).pack, optimized.pack);
	assert_int_equal(append(1004, 1).pack, fresh.pack);
	commit(1);

	/* A claim keeps only the fresh pack from being trimmed. */
	assert_true(packs_try_claim(packs, MIB));
	assert_int_equal(packs_trim(packs), 0);
	assert_int_equal(file_bytes(optimized.pack), PAGE_BYTES);
	assert_true(file_bytes(fresh.pack) > MIB);
	packs_unclaim(packs, MIB);

	append_optimized(1005, 2);
	crash_and_recover();
	assert_int_equal(file_bytes(optimized.pack), PAGE_BYTES);
	check_holds(&optimized);
	check_holds(&fresh);
}

static void sealing_ends_both_kinds_of_pack(void **state)
{
	uint64_t fresh = append(1, 1).pack;
	uint64_t optimized = append_optimized(1, 1).pack;

	(void)state;
	assert_int_equal(packs_seal(packs, NULL), 0);
	commit(1);
	assert_false(packs_is_active(packs, fresh));
	assert_false(packs_is_active(packs, optimized));
}

static void an_unused_pack_does_not_stay_open_for_ever(void **state)
{
	uint64_t fresh = append(1, 1).pack, last = 0;

	(void)state;
	while (packs_is_active(packs, fresh) && last < 12) {
		struct meta_run run = append_optimized(RUN_BYTES, 1);

		assert_true(run.offset + RUN_BYTES <= PACK_BYTES);
		if (run.pack == last)
			continue;
		commit(1);
		if (last)
			assert_int_equal(
				io_remove(scratch.dir_fd, pack_name(last).text),
				0);
		last = run.pack;
	}
	assert_false(packs_is_active(packs, fresh));
	assert_true(append(1, 2).pack > last);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(claimed_bytes_need_no_more_space),
		TEST(a_sync_covers_the_bytes_and_a_new_name),
		TEST(a_synced_block_is_left_alone),
		TEST(claims_pay_for_the_gaps),
		TEST(a_sync_waits_for_a_run_that_shares_its_block),
		TEST(a_pack_is_active_until_its_last_run_commits),
		TEST(sealing_keeps_claims_good),
		TEST(a_full_disk_refuses_a_claim_and_leaves_nothing),
		TEST(trimming_returns_only_what_is_unclaimed),
		TEST(recovery_keeps_just_what_was_committed),
		TEST(a_linked_pack_is_never_changed),
		TEST(writers_and_a_committer_lose_nothing),
		TEST(optimized_runs_have_packs_of_their_own),
		TEST(sealing_ends_both_kinds_of_pack),
		TEST(an_unused_pack_does_not_stay_open_for_ever),
		TEST(the_reserve_is_real_and_goes_in_steps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
