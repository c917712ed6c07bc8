/* The parts of stats and optimize that a command cannot steer into a corner. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/files/files.h"
#include "fs/optimize/dedup.h"
#include "fs/optimize/globs.h"
#include "fs/scan/paths.h"
#include "fs/stats/usage.h"
#include "tests/unit/meta_rig.h"

#define VOLUME_TEST(test)                                                      \
	cmocka_unit_test_setup_teardown(test, open_volume, close_volume)

struct bench {
	void *rig;
	struct job job;
	struct volume *volume;
	struct volume_view view;
};

static int open_volume(void **state)
{
	struct bench *bench = calloc(1, sizeof(*bench));
	char path[PATH_MAX + 8];

	assert_non_null(bench);
	OK(rig_setup_empty(&bench->rig));
	snprintf(path, sizeof(path), "%s/volume",
		 ((struct rig *)bench->rig)->path);
	OK(volume_create(path, encoding_features(), NULL));
	OK(volume_open(path,
		       &(struct volume_options){ .store.purpose = "test" },
		       &bench->volume, NULL));
	OK(volume_view_open(bench->volume, false, &bench->view));
	bench->job.volume = bench->volume;
	bench->job.ino = ROOT_INO;
	*state = bench;
	return 0;
}

static int close_volume(void **state)
{
	struct bench *bench = *state;

	volume_view_close(bench->volume, &bench->view);
	OK(volume_close(bench->volume));
	OK(rig_teardown(&bench->rig));
	free(bench);
	return 0;
}

static uint64_t make(struct bench *bench, uint64_t parent, const char *name,
		     mode_t type)
{
	struct stat status;

	OK(files_make(bench->volume, parent, name,
		      &(struct new_file){ .mode = type | 0755 }, &status));
	return status.st_ino;
}

static void fill_page(uint8_t *page, unsigned seed)
{
	for (size_t i = 0; i < PAGE_BYTES; i++)
		page[i] = rand_r(&seed) >> 8;
}

/* Page N gets the noise of `seed` + `stride` * N. */
static void write_pages(struct bench *bench, uint64_t ino, unsigned count,
			unsigned seed, int stride)
{
	uint8_t page[PAGE_BYTES];

	for (uint64_t i = 0; i < count; i++, seed += stride) {
		fill_page(page, seed);
		assert_int_equal(files_write(bench->volume, ino, i * PAGE_BYTES,
					     page, PAGE_BYTES),
				 PAGE_BYTES);
	}
}

static uint64_t add_file(struct bench *bench, const char *name, unsigned count,
			 unsigned seed, int stride)
{
	uint64_t ino = make(bench, ROOT_INO, name, S_IFREG);

	write_pages(bench, ino, count, seed, stride);
	OK(volume_sync(bench->volume));
	return ino;
}

static void expect_pages(struct bench *bench, uint64_t ino, unsigned count,
			 unsigned seed, int stride)
{
	uint8_t page[PAGE_BYTES], expected[PAGE_BYTES];
	struct page_read read = { .ino = ino, .count = 1, .plain = page };

	for (; read.first_page < count; read.first_page++, seed += stride) {
		fill_page(expected, seed);
		assert_int_equal(files_read(bench->volume, &read), PAGE_BYTES);
		assert_memory_equal(page, expected, PAGE_BYTES);
	}
}

static uint64_t share(struct bench *bench, size_t index_pages)
{
	struct selection selection = { .job = &bench->job,
				       .db = bench->view.db };
	struct dedup_totals totals;

	OK(selection_make(&selection, &(struct selection_rules){ 0 }));
	OK(dedup_run(&selection, index_pages, &totals));
	selection_release(&selection);
	return totals.pages;
}

static void test_a_small_index_still_finds_every_duplicate(void **state)
{
	struct bench *bench = *state;

	add_file(bench, "original", 600, 1, 1);

	uint64_t copy = add_file(bench, "copy", 600, 1, 1);
	uint64_t backwards = add_file(bench, "backwards", 600, 600, -1);
	assert_int_equal(share(bench, 150), 1200);
	assert_int_equal(share(bench, 150), 0);
	expect_pages(bench, copy, 600, 1, 1);
	expect_pages(bench, backwards, 600, 600, -1);
}

/* A tenth of the checksums is indexed, and matches are followed from those. */
static void test_a_sample_finds_most_of_a_long_copy(void **state)
{
	struct bench *bench = *state;

	add_file(bench, "original", 1600, 1, 1);

	uint64_t copy = add_file(bench, "copy", 1600, 1, 1);
	assert_in_range(share(bench, 20), 1400, 1600);
	expect_pages(bench, copy, 1600, 1, 1);
}

static struct page_ref first_ref(struct bench *bench, uint64_t ino)
{
	struct page_map map = { .db = bench->view.db };
	struct mapped_page page;

	assert_int_equal(
		page_map_find(&map, (struct page_slot){ ino, 0 }, 1, &page), 1);
	return page.ref;
}

static void test_a_swap_yields_to_a_change_of_either_file(void **state)
{
	struct bench *bench = *state;
	uint64_t inos[2 * 4];
	struct page_swap swaps[4];

	for (unsigned i = 0; i < ARRAY_COUNT(inos); i++)
		inos[i] = add_file(bench, (char[]){ 'a' + i, '\0' }, 1, 7, 0);
	for (size_t i = 0; i < ARRAY_COUNT(swaps); i++)
		swaps[i] = (struct page_swap){
			.slot = { inos[2 * i], 0 },
			.from = first_ref(bench, inos[2 * i]),
			.witness = { inos[2 * i + 1], 0 },
			.to = first_ref(bench, inos[2 * i + 1]),
		};
	write_pages(bench, swaps[0].slot.ino, 1, 8, 0);
	write_pages(bench, swaps[1].witness.ino, 1, 8, 0);
	OK(files_unlink(bench->volume, ROOT_INO, "f"));
	OK(volume_sync(bench->volume));

	OK(rewrite_share(bench->volume, swaps, ARRAY_COUNT(swaps)));
	OK(volume_sync(bench->volume));
	for (size_t i = 0; i < ARRAY_COUNT(swaps); i++) {
		assert_int_equal(swaps[i].done, i == 3);
		expect_pages(bench, swaps[i].slot.ino, 1, i ? 7 : 8, 0);
	}
}

static int print_path(void *arg, uint64_t ino, const char *path)
{
	fprintf(arg, "%d=%s ", (int)ino, path);
	return 0;
}

static int drop_name(struct meta *meta, void *name)
{
	OK(meta_begin(meta));
	return meta_commit(
		meta, meta_dirent_delete(meta_writer(meta), ROOT_INO, name));
}

static void test_paths_of_links_orphans_and_the_cut_off(void **state)
{
	struct bench *bench = *state;
	uint64_t top = make(bench, ROOT_INO, "top", S_IFDIR);
	uint64_t cut = make(bench, ROOT_INO, "cut", S_IFDIR);
	uint64_t sub = make(bench, top, "sub", S_IFDIR);
	const uint64_t inos[] = { ROOT_INO, 5, 6, 99 };
	struct stat status;
	char found[200] = "";

	OK(files_link(bench->volume, make(bench, sub, "f", S_IFREG), ROOT_INO,
		      "link", &status));
	make(bench, cut, "g", S_IFREG);
	OK(volume_sync(bench->volume));
	OK(volume_with_meta(bench->volume, drop_name, "cut"));

	FILE *out = fmemopen(found, sizeof(found), "w");
	OK(paths_find(bench->view.db, inos, ARRAY_COUNT(inos), print_path,
		      out));
	fclose(out);
	assert_string_equal(
		found, "5=/link 6=<inode 3>/g 5=/top/sub/f 1=/ 99=<inode 99> ");
}

static void test_a_bitset_gives_its_words_in_order(void **state)
{
	static const uint64_t members[] = { 1ULL << 60, 511, 512, 0, 31 };
	static const uint64_t words[][2] = { { 0, 0x80000001 },
					     { 15, 0x80000000 },
					     { 16, 1 },
					     { 1ULL << 55, 1 } };
	struct bitset set = { 0 };
	uint64_t word = 0;

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(members); i++) {
		assert_false(bitset_has(&set, members[i]));
		assert_int_equal(bitset_add(&set, members[i]), 1);
		assert_int_equal(bitset_add(&set, members[i]), 0);
		assert_true(bitset_has(&set, members[i]));
	}
	for (size_t i = 0; i < ARRAY_COUNT(words); i++, word++) {
		assert_int_equal(bitset_next_word(&set, &word), words[i][1]);
		assert_int_equal(word, words[i][0]);
	}
	assert_int_equal(bitset_next_word(&set, &word), 0);
	bitset_clear(&set);
}

static bool fnmatch_would(const char *pattern, const char *path)
{
	if (pattern[0] == '/')
		return !fnmatch(pattern + 1, path, 0);
	for (const char *at = path; *at; at++)
		if ((at == path || at[-1] == '/') && !fnmatch(pattern, at, 0))
			return true;
	return false;
}

static void add_pieces(char *text, const char *const *pieces, size_t count,
		       unsigned *seed)
{
	text += strlen(text);
	for (int left = 1 + rand_r(seed) % 4; left; left--)
		text = stpcpy(text, pieces[rand_r(seed) % count]);
}

static void test_globs_agree_with_fnmatch(void **state)
{
	static const char *const wild[] = {
		"a",	"b",	"/",	 "*",	 "*",	 "?",
		"[ab]", "[!a]", "[]a]",	 "[^]]", "\\*",	 "[a-b]",
		"]",	"\\[",	"[\\]]", "[*]",	 "\xe9", "[[:alpha:]1]",
	};
	static const char *const tame[] = { "a", "a", "b", "b",	  "]",
					    "[", "*", "1", "\xe9" };
	unsigned seed = 1, matches = 0;

	(void)state;
	for (int round = 0; round < 2000; round++) {
		char patterns[2][64] = { "" }, path[128] = "";
		size_t ends[8] = { 0 }, depth = 0;
		struct globs globs = { 0 };

		for (int i = 0; i < 2; i++) {
			add_pieces(patterns[i], wild, ARRAY_COUNT(wild), &seed);
			OK(globs_add(&globs, patterns[i]));
		}
		for (int visit = 0; visit < 40; visit++) {
			depth = 1 + rand_r(&seed) % MIN(depth + 1, 7);

			char *name = stpcpy(path + ends[depth - 1],
					    depth > 1 ? "/" : "");
			add_pieces(name, tame, ARRAY_COUNT(tame), &seed);
			ends[depth] = strlen(path);

			bool expected = fnmatch_would(patterns[0], path) ||
					fnmatch_would(patterns[1], path);
			if (globs_match(&globs, depth, name) != expected)
				fail_msg("%s or %s on %s", patterns[0],
					 patterns[1], path);
			matches += expected;
		}
		globs_release(&globs);
	}
	assert_in_range(matches, 4000, 76000);
}

static int ignore_sums(void *arg, size_t depth, const char *name,
		       const struct meta_counters *sums)
{
	(void)arg;
	(void)depth;
	(void)name;
	(void)sums;
	return 0;
}

static void test_a_scan_remembers_a_link_once_and_within_a_limit(void **state)
{
	struct bench *bench = *state;
	struct usage_scan scan = { .depth = USAGE_DEPTH_MAX,
				   .visit = ignore_sums };
	uint64_t dir = ROOT_INO;
	struct stat status;

	for (int depth = 0; depth < USAGE_DEPTH_MAX; depth++)
		dir = make(bench, dir, "d", S_IFDIR);
	OK(files_link(bench->volume, add_file(bench, "f", 1, 1, 1), dir, "f",
		      &status));
	OK(volume_sync(bench->volume));
	bench->job.caller.trusted = true;
	assert_int_equal(usage_scan(&bench->job, &scan), -E2BIG);
	scan.remembered_bytes_max = 512;
	OK(usage_scan(&bench->job, &scan));
	assert_int_equal(scan.sums.of[COUNTER_FILES], 1);
}

static void test_a_tree_cursor_has_a_greatest_depth(void **state)
{
	struct bench *bench = *state;
	struct tree_cursor cursor = { .db = bench->view.db, .top = ROOT_INO };
	uint64_t dir = ROOT_INO;

	for (int depth = 0; depth <= TREE_CURSOR_DEPTH_MAX; depth++)
		dir = make(bench, dir, "d", S_IFDIR);
	OK(volume_sync(bench->volume));
	while (tree_cursor_next(&cursor) > 0)
		continue;
	assert_int_equal(cursor.depth, TREE_CURSOR_DEPTH_MAX);
	tree_cursor_end(&cursor);
	bench->job.caller.trusted = true;
	assert_int_equal(usage_scan(&bench->job, &(struct usage_scan){ 0 }),
			 -E2BIG);
}

/* Each view opens before the last one closes, as with many jobs at once. */
static void test_frozen_views_cannot_starve_checkpoints(void **state)
{
	static char value[60 * KIB];
	struct bench *bench = *state;
	struct volume *volume = bench->volume;
	struct volume_view held, next;

	OK(volume_view_open(volume, true, &held));
	for (int round = 0; round < 300; round++) {
		memset(value, round, sizeof(value));
		OK(files_xattr_set(volume, ROOT_INO, "user.a", value,
				   sizeof(value), 0));
		OK(volume_sync(volume));

		int err = volume_view_open(volume, true, &next);
		volume_view_close(volume, &held);
		if (err == -EBUSY)
			err = volume_view_open(volume, true, &next);
		OK(err);
		held = next;
	}
	assert_in_range(io_disk_bytes(volume_store(volume)->dir_fd, WAL_FILE),
			1, 10 * MIB);
	volume_view_close(volume, &held);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		VOLUME_TEST(test_a_small_index_still_finds_every_duplicate),
		VOLUME_TEST(test_a_sample_finds_most_of_a_long_copy),
		VOLUME_TEST(test_a_swap_yields_to_a_change_of_either_file),
		VOLUME_TEST(test_paths_of_links_orphans_and_the_cut_off),
		cmocka_unit_test(test_a_bitset_gives_its_words_in_order),
		cmocka_unit_test(test_globs_agree_with_fnmatch),
		VOLUME_TEST(
			test_a_scan_remembers_a_link_once_and_within_a_limit),
		VOLUME_TEST(test_a_tree_cursor_has_a_greatest_depth),
		VOLUME_TEST(test_frozen_views_cannot_starve_checkpoints),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
