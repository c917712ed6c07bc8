/* Reading pages back out of packs, paged and solid, whole and damaged. */
#include <string.h>
#include <sys/resource.h>

#include "base/crc.h"
#include "base/util.h"
#include "fs/store/fetch.h"
#include "fs/store/packs.h"
#include "fs/store/solid_run.h"
#include "tests/store/scratch.h"
#include "tests/unit/sample_pages.h"

static struct pack_files files;
static struct codec *codec;
static struct fetcher *fetcher;

struct sample {
	struct meta_run run;
	uint8_t plain[RUN_PAGES][PAGE_BYTES];
	uint8_t encoded[RUN_BYTES];
};

static int setup(void **state)
{
	const struct codec_options options = { .accel = ACCEL_CPU };
	struct why why;

	scratch_setup(state);
	pack_files_init(&files, scratch.dir_fd);
	assert_int_equal(codec_open(&options, &codec, &why), 0);
	return fetcher_open(&files, codec, &fetcher);
}

static int teardown(void **state)
{
	fetcher_close(fetcher);
	codec_close(codec);
	pack_files_destroy(&files);
	return scratch_teardown(state);
}

static void describe(struct sample *sample, unsigned index, size_t size)
{
	memset(sample->plain[index] + size, 0, PAGE_BYTES - size);
	sample->run.pages[index].plain_bytes = size;
	sample->run.pages[index].crc =
		crc32c(0, sample->plain[index], PAGE_BYTES);
}

static void store(const struct sample *sample)
{
	scratch_write(pack_name(sample->run.pack).text, sample->encoded,
		      meta_run_bytes(&sample->run, RUN_ALL),
		      sample->run.offset);
}

static void fill(struct sample *sample, uint64_t pack, enum sample_kind kind)
{
	uint64_t seed = pack;

	sample->run = (struct meta_run){ .pack = pack,
					 .offset = 77,
					 .count = RUN_PAGES };
	for (unsigned i = 0; i < RUN_PAGES; i++) {
		sample_page(&seed, kind, sample->plain[i]);
		sample->plain[i][0] |= 1;
		describe(sample, i, i % 5 ? PAGE_BYTES : 1 + 100 * i);
	}
}

static void make_paged(struct sample *sample, uint64_t pack,
		       enum sample_kind kind)
{
	struct page_history history = { 0 };
	uint8_t *out = sample->encoded;

	fill(sample, pack, kind);
	for (unsigned i = 0; i < RUN_PAGES; i++) {
		page_encode(sample->plain[i], CODECS_AUTO, &history,
			    &sample->run.pages[i], out);
		out += sample->run.pages[i].encoded_bytes;
	}
	store(sample);
}

static int make_solid(struct sample *sample)
{
	struct meta_run *run = &sample->run;
	uint8_t plain[RUN_BYTES];

	for (unsigned i = 0; i < run->count; i++)
		memcpy(plain + solid_run_plain_at(run, i), sample->plain[i],
		       run->pages[i].plain_bytes);

	struct solid_job job = { run, plain, sample->encoded, 0 };
	solid_runs_encode(NULL, &(struct solid_options){ .level = 9 }, &job, 1);
	if (job.err)
		return job.err;
	for (unsigned i = 0; i < run->count; i++)
		assert_in_range(run->pages[i].encoded_bytes,
				run->pages[i].plain_bytes != 0,
				run->pages[i].plain_bytes);
	store(sample);
	return 0;
}

/* Returns a bit for each page that gave `err`. The others must be right. */
static uint32_t failures(const struct sample *sample, int err)
{
	static const uint8_t zeros[PAGE_BYTES];
	static uint8_t plain[RUN_PAGES][PAGE_BYTES];
	struct page_place places[RUN_PAGES];
	uint32_t failed = 0;

	memset(plain, 0xee, sizeof(plain));
	for (unsigned i = 0; i < RUN_PAGES; i++) {
		places[i].plain = plain[i];
		fetch_locate(fetcher, &sample->run, i, &places[i]);
	}

	int first = fetch_pages(fetcher, places, RUN_PAGES, CODEC_URGENT);
	for (unsigned i = 0; i < RUN_PAGES; i++) {
		assert_true(!places[i].err || places[i].err == err);
		assert_memory_equal(plain[i],
				    places[i].err ? zeros : sample->plain[i],
				    PAGE_BYTES);
		failed |= (uint32_t)(places[i].err != 0) << i;
	}
	assert_int_equal(first, failed ? err : 0);
	return failed;
}

static void a_run_comes_back_in_one_read(void **state)
{
	static struct sample sample;

	(void)state;
	for (int kind = 0; kind < SAMPLE_KINDS; kind++) {
		make_paged(&sample, 1 + kind, kind);
		scratch.calls[IO_READ] = 0;
		assert_int_equal(failures(&sample, 0), 0);
		assert_int_equal(scratch.calls[IO_READ], 1);
	}
}

static void damage_costs_only_the_pages_that_it_touches(void **state)
{
	static struct sample sample;
	struct meta_run *run = &sample.run;

	(void)state;
	make_paged(&sample, 1, SAMPLE_NOISE);
	scratch_fail(IO_READ, 2, -EIO);
	assert_int_equal(failures(&sample, -EIO), 1);

	sample.encoded[meta_run_bytes(run, run_mask(0, 7))] ^= 1;
	store(&sample);
	assert_int_equal(failures(&sample, -EIO), 1 << 7);

	scratch_resize(pack_name(1).text,
		       run->offset + meta_run_bytes(run, run_mask(0, 21)) - 1);
	assert_int_equal(failures(&sample, -EIO), 1 << 7 | run_mask(20, 12));

	run->count = 19;
	assert_int_equal(failures(&sample, -EIO), 1 << 7 | run_mask(19, 13));
	run->pack = 2;
	assert_int_equal(failures(&sample, -EIO), RUN_ALL);
}

static void a_lack_of_descriptors_is_not_damage(void **state)
{
	static struct sample sample;

	(void)state;
	make_paged(&sample, 1, SAMPLE_TEXT);
	scratch_fail(IO_OPEN, 2 * RUN_PAGES, -EMFILE);
	assert_int_equal(failures(&sample, -ENOMEM), RUN_ALL);
	assert_int_equal(failures(&sample, 0), 0);
	scratch_fail(IO_READ, 1 + RUN_PAGES, -ENOMEM);
	assert_int_equal(failures(&sample, -ENOMEM), RUN_ALL);
}

static void rival_packs_are_opened_once(void **state)
{
	struct pack_file *pinned[100];

	(void)state;
	scratch_resize(pack_name(1).text, 1);
	scratch_resize(pack_name(1 + PACK_FILES_KEPT).text, 1);
	for (size_t i = 0; i < ARRAY_COUNT(pinned); i++)
		pinned[i] = pack_files_pin(&files, 1 + i % 2 * PACK_FILES_KEPT);
	assert_int_equal(scratch.calls[IO_OPEN], 2);
	for (size_t i = 0; i < ARRAY_COUNT(pinned); i++)
		pack_file_unpin(pinned[i]);
}

static void idle_descriptors_give_way(void **state)
{
	struct rlimit before, few;
	int opened = 0;

	(void)state;
	for (int id = 1; id <= 100; id++)
		scratch_resize(pack_name(id).text, 1);
	getrlimit(RLIMIT_NOFILE, &before);
	few = (struct rlimit){ 32, before.rlim_max };
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &few), 0);
	for (int id = 1; id <= 100; id++) {
		struct pack_file *file = pack_files_pin(&files, id);

		opened += file != NULL;
		pack_file_unpin(file);
	}
	setrlimit(RLIMIT_NOFILE, &before);
	assert_int_equal(opened, 100);
}

static void a_pinned_pack_outlives_its_deletion(void **state)
{
	static struct sample sample;
	uint8_t plain[PAGE_BYTES];
	struct page_place place = { .plain = plain };

	(void)state;
	make_paged(&sample, 1, SAMPLE_TEXT);
	fetch_locate(fetcher, &sample.run, 3, &place);
	assert_int_equal(pack_files_delete(&files, 1, NULL), 0);
	assert_null(pack_files_pin(&files, 1));
	assert_int_equal(fetch_pages(fetcher, &place, 1, CODEC_URGENT), 0);
	assert_memory_equal(plain, sample.plain[3], PAGE_BYTES);
}

static void a_solid_run_is_decoded_once(void **state)
{
	static struct sample sample;

	(void)state;
	for (int pack = 1; pack <= 40; pack++) {
		fill(&sample, pack, SAMPLE_TEXT);
		sample.run.pages[4] = (struct page_info){ .encoded_bytes = 9,
							  .codec = CODEC_LZ4 };
		assert_int_equal(make_solid(&sample), 0);
		scratch.calls[IO_READ] = 0;
		assert_int_equal(failures(&sample, -EIO), 1 << 4);
		assert_int_equal(scratch.calls[IO_READ], 1);
	}
}

static void solid_runs_at_the_extremes(void **state)
{
	static struct sample sample;

	(void)state;
	fill(&sample, 1, SAMPLE_NOISE);
	assert_int_equal(make_solid(&sample), -ENOSPC);

	/* This frame is shorter than its run has pages. */
	for (unsigned i = 0; i < RUN_PAGES; i++) {
		memset(sample.plain[i], 'x', PAGE_BYTES);
		describe(&sample, i, PAGE_BYTES);
	}
	assert_int_equal(make_solid(&sample), 0);
	assert_int_equal(failures(&sample, 0), 0);

	for (unsigned i = 0; i < RUN_PAGES; i++)
		describe(&sample, i, 1);
	assert_int_equal(make_solid(&sample), -ENOSPC);
}

static void a_damaged_frame_gives_no_wrong_byte(void **state)
{
	static struct sample sample;
	uint64_t seed = 5;
	int noticed = 0;

	(void)state;
	for (int pack = 1; pack <= 30; pack++) {
		fill(&sample, pack, SAMPLE_TEXT);
		assert_int_equal(make_solid(&sample), 0);
		sample.encoded[sample_below(
			&seed, meta_run_bytes(&sample.run, RUN_ALL))] ^= 0x10;
		store(&sample);
		noticed += failures(&sample, -EIO) != 0;
	}
	assert_in_range(noticed, 25, 30);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_run_comes_back_in_one_read),
		TEST(damage_costs_only_the_pages_that_it_touches),
		TEST(a_lack_of_descriptors_is_not_damage),
		TEST(rival_packs_are_opened_once),
		TEST(idle_descriptors_give_way),
		TEST(a_pinned_pack_outlives_its_deletion),
		TEST(a_solid_run_is_decoded_once),
		TEST(solid_runs_at_the_extremes),
		TEST(a_damaged_frame_gives_no_wrong_byte),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
