/* Every call of meta/rows.h, and the accounts that they keep. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "meta/db.h"
#include "tests/unit/meta_rig.h"

static uint64_t counter(struct rig *rig, enum counter which)
{
	return meta_counters(rig->meta)->of[which];
}

static void commit_and_reopen(struct rig *rig)
{
	OK(meta_commit(rig->meta, 0));
	OK(rig_reopen(rig, false));
	OK(meta_begin(rig->meta));
}

static void a_new_store_holds_its_root(void **state)
{
	struct rig *rig = *state;
	struct meta_counters counters;
	struct meta_inode root;

	OK(meta_inode_get(rig->db, ROOT_INO, &root));
	assert_int_equal(root.mode, S_IFDIR | 0755);
	assert_int_equal(meta_inode_get(rig->db, 2, &root), -ENOENT);
	OK(meta_counters_get(rig->db, &counters));
	assert_int_equal(counters.of[COUNTER_INODES], 1);
	assert_int_equal(counters.of[COUNTER_NEXT_INO], 2);
	assert_int_equal(counters.of[COUNTER_NEXT_COOKIE], FIRST_COOKIE);
	assert_true(meta_copy_is_current(rig->meta));
}

static void an_inode_keeps_every_field(void **state)
{
	static uint8_t xattrs[XATTRS_BYTES_MAX] = { 1, 0, 2 };
	const struct meta_inode put = {
		.ino = META_ID_LIMIT - 1,
		.mode = S_IFLNK | 0777,
		.nlink = LINKS_MAX,
		.uid = UINT32_MAX - 1,
		.gid = UINT32_MAX - 2,
		.size = 3,
		.pages = 4,
		.parent = 5,
		.rdev = UINT64_MAX,
		.atime = { -1, 999999999 },
		.mtime = { INT64_MAX, 1 },
		.ctime = { INT64_MIN, 2 },
		.trimming = true,
		.target = { (uint8_t *)"a\xff/", 3 },
		.xattrs = { xattrs, sizeof(xattrs) },
	};
	struct rig *rig = *state;
	struct meta_inode got;

	OK(meta_begin(rig->meta));
	OK(meta_inode_put(rig->db, &put));
	commit_and_reopen(rig);
	OK(meta_inode_get(rig->db, put.ino, &got));
	assert_memory_equal(&got, &put, offsetof(struct meta_inode, trimming));
	assert_true(got.trimming);
	assert_int_equal(got.target.size, 3);
	assert_memory_equal(got.target.bytes, put.target.bytes, 3);
	assert_int_equal(got.xattrs.size, sizeof(xattrs));
	assert_memory_equal(got.xattrs.bytes, xattrs, sizeof(xattrs));
	meta_inode_release(&got);
}

static void inodes_are_counted_while_linked(void **state)
{
	struct meta_inode file = { .ino = 7,
				   .mode = S_IFREG,
				   .nlink = 1,
				   .size = 10 * PAGE_BYTES + 1,
				   .pages = 3 };
	struct rig *rig = *state;
	uint64_t orphan = 0;

	OK(meta_begin(rig->meta));
	OK(meta_inode_put(rig->db, &file));
	OK(meta_inode_put(rig->db, &file));
	commit_and_reopen(rig);
	assert_int_equal(counter(rig, COUNTER_FILES), 1);
	assert_int_equal(counter(rig, COUNTER_LOGICAL_BYTES), file.size);
	assert_int_equal(counter(rig, COUNTER_PAGES + CODEC_ZERO), 8);
	assert_int_equal(meta_orphan_next(rig->db, 0, &orphan), -ENOENT);

	file.nlink = 0;
	OK(meta_inode_put(rig->db, &file));
	OK(meta_orphan_next(rig->db, 0, &orphan));
	assert_int_equal(orphan, 7);
	assert_int_equal(meta_orphan_next(rig->db, 7, &orphan), -ENOENT);
	file.nlink = file.trimming = 1;
	OK(meta_inode_put(rig->db, &file));
	OK(meta_orphan_next(rig->db, 0, &orphan));

	OK(meta_inode_delete(rig->db, 7));
	commit_and_reopen(rig);
	assert_int_equal(counter(rig, COUNTER_INODES), 1);
	assert_int_equal(counter(rig, COUNTER_LOGICAL_BYTES), 0);
	assert_int_equal(counter(rig, COUNTER_PAGES + CODEC_ZERO), 0);
}

static void entries_are_listed_by_cookie(void **state)
{
	const struct meta_dirent put[] = {
		{ 1, 5, 10, DT_REG, "b\xff" }, { 1, 3, 11, DT_DIR, "z" },
		{ 2, 4, 12, DT_REG, "z" },     { 1, 6, 13, DT_LNK, "1" },
		{ 1, 9, 14, DT_REG, "z" },     { 1, 7, 15, DT_REG, "01" },
	};
	struct rig *rig = *state;
	struct meta_dirent got[8];

	OK(meta_begin(rig->meta));
	for (size_t i = 0; i < ARRAY_COUNT(put); i++)
		OK(meta_dirent_put(rig->db, &put[i]));
	OK(meta_dirent_delete(rig->db, 1, "01"));
	commit_and_reopen(rig);

	assert_int_equal(meta_dirent_list(rig->db, 1, 0, got, 8), 3);
	assert_string_equal(got[0].name, "b\xff");
	assert_int_equal(got[1].type, DT_LNK);
	assert_int_equal(got[2].ino, 14);
	assert_int_equal(meta_dirent_list(rig->db, 1, 5, got, 1), 1);
	assert_int_equal(got[0].cookie, 6);
	OK(meta_dirent_get(rig->db, 2, "z", got));
	assert_int_equal(got[0].ino, 12);
	assert_int_equal(meta_dirent_get(rig->db, 1, "Z", got), -ENOENT);
}

static struct meta_run make_run(uint64_t id, uint64_t pack)
{
	struct meta_run run = { .id = id, .pack = pack, .count = RUN_PAGES };

	for (unsigned i = 0; i < RUN_PAGES; i++)
		run.pages[i] = (struct page_info){ .crc = 0xfffffff0 - i,
						   .plain_bytes = PAGE_BYTES,
						   .encoded_bytes = 100,
						   .codec = CODEC_LZ4,
						   .param = i };
	return run;
}

static void map(struct rig *rig, uint64_t ino, uint64_t page, uint64_t run,
		unsigned index, unsigned count)
{
	OK(meta_extent_put(rig->db, &(struct meta_extent){ ino, page, run,
							   count, index }));
}

static uint32_t live_bytes(struct rig *rig, uint64_t id)
{
	struct meta_pack pack;

	OK(meta_pack_get(rig->db, id, &pack));
	return pack.live_bytes;
}

static void extents_decide_what_is_live(void **state)
{
	struct rig *rig = *state;
	struct meta_run run = make_run(1, 1), got;
	struct meta_extent extents[4];

	OK(meta_begin(rig->meta));
	OK(meta_pack_grow(rig->db, 1, 3200));
	map(rig, 2, 0, 1, 0, 32);
	map(rig, 3, 8, 1, 30, 2);
	map(rig, 3, 128, RUN_LOST, 0, 128);
	OK(meta_run_put(rig->db, NULL, &run));
	commit_and_reopen(rig);

	OK(meta_run_get(rig->db, 1, &got));
	assert_int_equal(got.live, RUN_ALL);
	assert_int_equal(got.shared, 3U << 30);
	assert_int_equal(got.pages[31].crc, run.pages[31].crc);
	assert_int_equal(got.pages[31].param, 31);
	assert_int_equal(counter(rig, COUNTER_SHARED_BYTES), 200);
	assert_int_equal(meta_stored_bytes(meta_counters(rig->meta)), 3200);
	assert_int_equal(
		meta_extent_list(rig->db, 3, 0, UINT64_MAX, extents, 4), 2);
	assert_int_equal(extents[0].index, 30);
	assert_int_equal(extents[1].count, 128);
	assert_int_equal(meta_extent_list(rig->db, 3, 9, 128, extents, 4), 0);

	OK(meta_extent_delete(rig->db, 2, 0));
	OK(meta_run_settle(rig->db, 1));
	assert_int_equal(live_bytes(rig, 1), 200);
	assert_int_equal(counter(rig, COUNTER_SHARED_BYTES), 0);
	assert_int_equal(counter(rig, COUNTER_PAGES + CODEC_LZ4), 2);

	OK(meta_extent_delete(rig->db, 3, 8));
	OK(meta_run_settle(rig->db, 1));
	OK(meta_run_settle(rig->db, 1));
	assert_int_equal(meta_run_get(rig->db, 1, &got), -ENOENT);
	assert_int_equal(live_bytes(rig, 1), 0);
	assert_int_equal(meta_stored_bytes(meta_counters(rig->meta)), 0);
}

static void usage_is_exact_however_extents_overlap(void **state)
{
	struct rig *rig = *state;
	unsigned seed = 1;
	uint64_t ino = 2;

	OK(meta_begin(rig->meta));
	for (uint64_t run = 1; run <= 300; run++) {
		uint32_t live = 0, shared = 0, got_live, got_shared;

		for (int slices = rand_r(&seed) % 12; slices; slices--) {
			unsigned index = rand_r(&seed) % 8 * 4;
			unsigned count =
				1 + rand_r(&seed) % (RUN_PAGES - index);

			for (int times = rand_r(&seed) % 4; times; times--) {
				map(rig, ino++, 0, run, index, count);
				shared |= live & run_mask(index, count);
				live |= run_mask(index, count);
			}
		}
		OK(meta_extent_usage(rig->db, run, &got_live, &got_shared));
		assert_int_equal(got_live, live);
		assert_int_equal(got_shared, shared);
	}
}

static int count_step(void *steps)
{
	++*(uint64_t *)steps;
	return 0;
}

static uint64_t steps_of_usage(struct rig *rig, uint64_t run)
{
	uint32_t live, shared;
	uint64_t steps = 0;

	sqlite3_progress_handler(rig->db->sqlite, 1, count_step, &steps);
	OK(meta_extent_usage(rig->db, run, &live, &shared));
	sqlite3_progress_handler(rig->db->sqlite, 0, NULL, NULL);
	assert_int_equal(shared, 3);
	return steps;
}

static void usage_costs_the_same_for_many_sharers(void **state)
{
	struct rig *rig = *state;

	OK(meta_begin(rig->meta));
	for (uint64_t ino = 2; ino < 5000; ino++)
		map(rig, ino, 0, ino < 20 ? 1 : 2, 0, 1 + ino % 2);

	uint64_t few = steps_of_usage(rig, 1);
	assert_in_range(steps_of_usage(rig, 2), 1, few);
}

static void packs_follow_their_runs(void **state)
{
	struct rig *rig = *state;
	struct meta_pack packs[4];
	struct meta_run old, run;

	OK(meta_begin(rig->meta));
	for (uint64_t id = 1; id <= 3; id++) {
		run = make_run(id, id);
		OK(meta_pack_grow(rig->db, id, 1000));
		OK(meta_pack_grow(rig->db, id, 3200));
		OK(meta_pack_grow(rig->db, id, 2000));
		map(rig, id, 0, id, 0, 20 - 5 * id);
		OK(meta_run_put(rig->db, NULL, &run));
	}
	assert_int_equal(counter(rig, COUNTER_PACK_BYTES), 9600);
	assert_int_equal(meta_pack_list(rig->db, 1, packs, 4), 2);
	assert_int_equal(packs[0].live_bytes, 1000);
	assert_int_equal(packs[1].live_bytes, 500);

	OK(meta_run_next(rig->db, 2, &old));
	run = old;
	run.pack = 1;
	OK(meta_run_put(rig->db, &old, &run));
	commit_and_reopen(rig);
	assert_int_equal(live_bytes(rig, 1), 2000);
	OK(meta_run_next_in_pack(rig->db, 1, 1, &run));
	assert_int_equal(run.id, 3);
	assert_int_equal(meta_run_next_in_pack(rig->db, 3, 0, &run), -ENOENT);
	assert_int_equal(meta_pack_list_dead(rig->db, 0, packs, 4), 1);
	OK(meta_pack_delete(rig->db, packs[0].id));
	OK(meta_pack_delete(rig->db, packs[0].id));
	assert_int_equal(meta_pack_list(rig->db, 1, packs, 4), 1);
	assert_int_equal(counter(rig, COUNTER_PACK_BYTES), 6400);
}

static void rows_that_break_the_format_are_refused(void **state)
{
	struct meta_inode inode = { .ino = 2, .mode = S_IFLNK, .size = 1 };
	struct meta_dirent entry = { 1, 3, 2, DT_REG, "a/b" };
	struct meta_run run = make_run(1, 1);
	struct meta_extent extents[2];
	struct rig *rig = *state;

	OK(meta_begin(rig->meta));
	OK(meta_inode_put(rig->db, &inode));
	assert_int_equal(meta_inode_get(rig->db, 2, &inode), -EIO);
	OK(meta_dirent_put(rig->db, &entry));
	assert_int_equal(meta_dirent_list(rig->db, 1, 0, &entry, 1), -EIO);

	map(rig, 2, 0, 1, 0, 4);
	map(rig, 2, 3, 1, 4, 1);
	map(rig, 3, 127, 2, 0, 2);
	map(rig, 4, 0, 2, 31, 2);
	for (uint64_t ino = 2; ino <= 4; ino++)
		assert_int_equal(
			meta_extent_list(rig->db, ino, 0, 200, extents, 2),
			-EIO);

	run.pages[5].encoded_bytes = PAGE_BYTES + 1;
	OK(meta_run_put(rig->db, NULL, &run));
	assert_int_equal(meta_run_get(rig->db, 1, &run), -EIO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_new_store_holds_its_root),
		RIG_TEST(an_inode_keeps_every_field),
		RIG_TEST(inodes_are_counted_while_linked),
		RIG_TEST(entries_are_listed_by_cookie),
		RIG_TEST(extents_decide_what_is_live),
		RIG_TEST(usage_is_exact_however_extents_overlap),
		RIG_TEST(usage_costs_the_same_for_many_sharers),
		RIG_TEST(packs_follow_their_runs),
		RIG_TEST(rows_that_break_the_format_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
