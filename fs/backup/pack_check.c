#include "fs/backup/pack_check.h"

#include <stdlib.h>
#include <string.h>

#include "fs/store/fetch.h"
#include "meta/audit.h"

struct checking {
	struct pack_source source;
	struct data *pack;
	struct pack_files files;
	struct fetcher *fetcher;
	struct meta_run run;
	struct page_place places[RUN_PAGES];
	uint8_t plain[RUN_PAGES][PAGE_BYTES];
};

int pack_checker_open(struct pack_checker *checker, struct meta_db *db)
{
	const struct codec_options options = { .accel = ACCEL_CPU };

	*checker = (struct pack_checker){ .lock = PTHREAD_MUTEX_INITIALIZER,
					  .db = db };
	return codec_open(&options, &checker->codec, NULL);
}

void pack_checker_close(struct pack_checker *checker)
{
	codec_close(checker->codec);
	free(checker->bad.items);
}

static int read_memory(struct pack_source *source, uint64_t id, void *bytes,
		       size_t size, uint64_t offset)
{
	const struct data *pack =
		CONTAINER_OF(source, struct checking, source)->pack;

	(void)id;
	if (offset + size > pack->size)
		return -ENODATA;
	memcpy(bytes, pack->bytes + offset, size);
	return 0;
}

/*
 * The pages of a solid run share one frame, which stays if any of them is good.
 */
static void erase_unless_needed(struct checking *checking, size_t count,
				const struct page_place *bad)
{
	struct data *pack = checking->pack;

	for (size_t i = 0; i < count; i++)
		if (!checking->places[i].err &&
		    checking->places[i].offset == bad->offset)
			return;
	if (bad->offset < pack->size)
		memset(pack->bytes + bad->offset, 0,
		       MIN(bad->bytes, pack->size - bad->offset));
}

static int check_run(struct checking *checking, uint32_t *bad_out)
{
	const struct meta_run *run = &checking->run;
	struct page_place *place = checking->places;
	size_t count = __builtin_popcount(run->live);

	*bad_out = 0;
	for (uint32_t left = run->live; left; left &= left - 1) {
		place->plain = checking->plain[place - checking->places];
		fetch_locate(checking->fetcher, run, __builtin_ctz(left),
			     place++);
	}
	if (!fetch_pages(checking->fetcher, checking->places, count,
			 CODEC_BULK))
		return 0;

	place = checking->places;
	for (uint32_t left = run->live; left; left &= left - 1, place++) {
		if (!place->err)
			continue;
		if (place->err != -EIO)
			return place->err;
		*bad_out |= left & -left;
		erase_unless_needed(checking, count, place);
	}
	return 0;
}

static int note_bad_run(struct pack_checker *checker, struct bad_run bad)
{
	pthread_mutex_lock(&checker->lock);
	checker->bad_pages += __builtin_popcount(bad.pages);
	int err = array_add(&checker->bad, &bad, sizeof(bad));
	pthread_mutex_unlock(&checker->lock);
	return err;
}

static int check_runs(struct pack_checker *checker, struct checking *checking,
		      uint64_t id)
{
	struct meta_run *run = &checking->run;
	int bad_pages = 0;

	for (run->id = 0;;) {
		uint32_t bad = 0;

		pthread_mutex_lock(&checker->lock);
		int err = meta_run_next_in_pack(checker->db, id, run->id, run);
		pthread_mutex_unlock(&checker->lock);
		if (err == -ENOENT)
			return bad_pages;
		if (!err)
			err = check_run(checking, &bad);
		if (!err && bad)
			err = note_bad_run(checker,
					   (struct bad_run){ run->id, bad });
		if (err)
			return err;
		bad_pages += __builtin_popcount(bad);
	}
}

int pack_check(struct pack_checker *checker, uint64_t id, struct data *pack)
{
	struct checking *checking = malloc(sizeof(*checking));

	if (!checking)
		return -ENOMEM;
	checking->source = (struct pack_source){ .read = read_memory };
	checking->pack = pack;
	pack_files_init_for(
		&checking->files,
		&(struct store){ .pack_source = &checking->source });

	int result = fetcher_open(&checking->files, checker->codec,
				  &checking->fetcher);
	if (!result) {
		result = check_runs(checker, checking, id);
		fetcher_close(checking->fetcher);
	}
	pack_files_destroy(&checking->files);
	free(checking);
	return result;
}

static int count_lost(void *checker, const struct meta_extent *extent)
{
	((struct pack_checker *)checker)->bad_pages += extent->count;
	return 0;
}

int pack_checker_name_files(struct pack_checker *checker,
			    struct job_progress *progress, json_t *damaged)
{
	struct findings findings = { .damaged = damaged };
	const struct check check = { .db = checker->db,
				     .progress = progress,
				     .findings = &findings };
	int err = meta_each_extent_of_run(checker->db, RUN_LOST, count_lost,
					  checker);

	if (err || !checker->bad_pages)
		return err;
	return verify_name_damage(&check, &checker->bad, SIZE_MAX);
}
