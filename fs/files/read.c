/* Reading pages, by their place in a file or by their place in a run. */
#include <stdlib.h>
#include <string.h>

#include "fs/files/files.h"
#include "fs/volume/inodes.h"
#include "fs/volume/runs.h"
#include "fs/volume/segments.h"

/* Each pack that a read has pinned takes a descriptor until it is fetched. */
struct pinned {
	const struct pack_file *last;
	unsigned count;
};

static void count_pin(struct pinned *pinned, const struct page_place *place)
{
	if (place->file && place->file != pinned->last) {
		pinned->last = place->file;
		pinned->count++;
	}
}

static bool may_pin(const struct volume *volume, const struct pinned *pinned)
{
	return pinned->count < volume->pack_files.pins_max;
}

struct reading {
	const struct page_read *read;
	uint64_t size; /* how many bytes of the range lie within the file */
	size_t located_pages;
	int err; /* of the first page that failed */

	/* The pages that are left to fill once the lock has been dropped. */
	struct page_place *places;
	uint8_t **holes;
	size_t place_count, hole_count;
	struct pinned pinned;
};

static void fail_page(struct reading *reading, size_t at, int err)
{
	memset(reading->read->plain + at * PAGE_BYTES, 0, PAGE_BYTES);
	if (reading->read->errs)
		reading->read->errs[at] = err;
	reading->err = reading->err ? reading->err : err;
}

/* Copies a dirty page at once, and notes where any other is. May miss. */
static int locate_page(struct volume *volume, struct reading *reading,
		       uint64_t slot)
{
	uint8_t *plain =
		reading->read->plain + reading->located_pages * PAGE_BYTES;
	struct page_place *place = &reading->places[reading->place_count];

	if (slot == SLOT_HOLE) {
		reading->holes[reading->hole_count++] = plain;
		return 0;
	}
	if (slot_dirty(slot)) {
		memcpy(plain, slot_dirty(slot)->plain, PAGE_BYTES);
		return 0;
	}
	place->plain = plain;

	int err = run_locate(volume, slot_ref(slot), place);
	if (err)
		return err == -ENOENT ? -EIO : err;
	count_pin(&reading->pinned, place);
	reading->place_count++;
	return 0;
}

static bool has_more(const struct reading *reading)
{
	return reading->located_pages * PAGE_BYTES < reading->size;
}

/*
 * Locates further pages, until it has pinned as many packs as a read may. May
 * miss. A failure is that of the next page.
 */
static int locate_pages(struct volume *volume, const struct inode *inode,
			struct reading *reading)
{
	struct segment *segment = NULL;

	while (has_more(reading) && may_pin(volume, &reading->pinned)) {
		uint64_t page =
			reading->read->first_page + reading->located_pages;
		int err = 0;

		if (inode->row.pages && (!segment || page % SEGMENT_PAGES == 0))
			err = segment_get(volume, inode, page, &segment);
		if (!err)
			err = locate_page(volume, reading,
					  segment ? segment_slot(segment, page)
						  : SLOT_HOLE);
		if (err)
			return err;
		reading->located_pages++;
	}
	return 0;
}

/* May miss, and then goes on from the page where it stopped. */
static int locate_some(struct volume *volume, struct reading *reading)
{
	const struct page_read *read = reading->read;
	struct inode *inode;
	int err = inode_get_file(volume, read->ino, &inode);

	if (err)
		return err;

	uint64_t start = MIN(inode->row.size, read->first_page * PAGE_BYTES);
	reading->size = MIN(inode->row.size - start, read->count * PAGE_BYTES);
	err = locate_pages(volume, inode, reading);
	if (!err || err == MISSED)
		return err;
	fail_page(reading, reading->located_pages++, err);
	return MISSED;
}

static void fetch_all(struct volume *volume, struct reading *reading)
{
	const struct page_read *read = reading->read;

	for (size_t i = 0; i < reading->hole_count; i++)
		memset(reading->holes[i], 0, PAGE_BYTES);
	if (!fetch_pages(volume->fetcher, reading->places, reading->place_count,
			 read->urgency))
		return;
	for (size_t i = 0; i < reading->place_count; i++) {
		const struct page_place *place = &reading->places[i];

		if (place->err)
			fail_page(reading,
				  (place->plain - read->plain) / PAGE_BYTES,
				  place->err);
	}
}

static int read_some(struct volume *volume, struct reading *reading)
{
	reading->place_count = reading->hole_count = 0;
	reading->pinned = (struct pinned){ 0 };
	volume_enter(volume);

	int err = volume_leave(volume,
			       RETRY_ON_MISS(locate_some(volume, reading)));
	fetch_all(volume, reading);
	return err;
}

ssize_t files_read(struct volume *volume, const struct page_read *read)
{
	struct reading reading = { .read = read };
	int err;

	if (!read->count || read->first_page >= FILE_PAGES_MAX)
		return 0;
	if (read->errs)
		memset(read->errs, 0, read->count * sizeof(*read->errs));
	reading.places =
		reallocarray(NULL, read->count,
			     sizeof(*reading.places) + sizeof(*reading.holes));
	if (!reading.places)
		return -ENOMEM;
	reading.holes = (uint8_t **)(reading.places + read->count);

	do
		err = read_some(volume, &reading);
	while (!err && has_more(&reading));
	free(reading.places);
	if (reading.err == -EIO)
		volume_note_error(volume, HEALTH_READ, read->ino, -EIO);
	if (!err && !read->errs)
		err = reading.err;
	return err ? err : (ssize_t)reading.size;
}

int volume_read_refs(struct volume *volume, const struct page_ref *refs,
		     size_t count, enum codec_urgency urgency, uint8_t *plain,
		     struct page_result *results)
{
	struct page_place *places = calloc(count + 1, sizeof(*places));
	int err = 0;

	if (!places)
		return -ENOMEM;
	for (size_t from = 0, i = 0; i < count; from = i) {
		struct pinned pinned = { 0 };

		volume_enter(volume);
		for (; i < count && may_pin(volume, &pinned); i++) {
			places[i].plain = plain + i * PAGE_BYTES;
			results[i].err = RETRY_ON_MISS(
				run_locate(volume, refs[i], &places[i]));
			results[i].info = places[i].info;
			count_pin(&pinned, &places[i]);
		}
		volume_leave(volume, 0);
		fetch_pages(volume->fetcher, places + from, i - from, urgency);
	}
	for (size_t i = 0; i < count; i++) {
		if (!results[i].err)
			results[i].err = places[i].err;
		if (error_is_passing(results[i].err))
			err = results[i].err;
		volume_count_findings(volume, results[i].err == -EIO);
	}
	free(places);
	return err;
}

size_t volume_batch_pages(struct volume *volume)
{
	return codec_batch_pages(volume->codec);
}

/* Bytes of one pack that lie end to end. */
struct stretch {
	uint64_t pack;
	uint32_t offset, bytes;
};

enum { PREFETCH_STRETCHES = 16 };

/*
 * Extends a stretch with the run, or adds one for it. Returns the new number of
 * stretches.
 */
static size_t add_run(struct stretch *stretches, size_t count,
		      const struct meta_run *run)
{
	uint32_t bytes = meta_run_bytes(run, RUN_ALL);

	for (struct stretch *at = stretches; at < stretches + count; at++) {
		if (at->pack != run->pack || run->offset < at->offset ||
		    run->offset > at->offset + at->bytes)
			continue;
		at->bytes = MAX(at->bytes, run->offset + bytes - at->offset);
		return count;
	}
	stretches[count] = (struct stretch){ run->pack, run->offset, bytes };
	return count + 1;
}

struct prefetch {
	uint64_t ino, page, end_page;
	struct stretch stretches[PREFETCH_STRETCHES];
	size_t count;
};

/* May miss, and then goes on from the page where it stopped. */
static int find_stretches(struct volume *volume, struct prefetch *prefetch)
{
	struct segment *segment = NULL;
	uint64_t last_run = RUN_LOST;
	struct inode *inode;
	int err = inode_get_file(volume, prefetch->ino, &inode);

	if (err || !inode->row.pages)
		return err;

	uint64_t end_page =
		MIN(prefetch->end_page, howmany(inode->row.size, PAGE_BYTES));
	for (;
	     prefetch->page < end_page && prefetch->count < PREFETCH_STRETCHES;
	     prefetch->page++) {
		const struct meta_run *run;

		if (!segment || prefetch->page % SEGMENT_PAGES == 0)
			err = segment_get(volume, inode, prefetch->page,
					  &segment);
		if (err)
			return err;

		uint64_t slot = segment_slot(segment, prefetch->page);
		if (!slot_is_stored(slot) || slot == SLOT_LOST ||
		    slot_ref(slot).run == last_run)
			continue;
		last_run = slot_ref(slot).run;
		err = run_get(volume, last_run, &run);
		if (err)
			return err;
		prefetch->count =
			add_run(prefetch->stretches, prefetch->count, run);
	}
	return 0;
}

void files_prefetch(struct volume *volume, uint64_t ino, uint64_t first_page,
		    size_t count)
{
	struct prefetch prefetch = { .ino = ino,
				     .page = first_page,
				     .end_page = first_page + count };

	volume_enter(volume);
	RETRY_ON_MISS(find_stretches(volume, &prefetch));
	volume_leave(volume, 0);
	for (size_t i = 0; i < prefetch.count; i++) {
		const struct stretch *stretch = &prefetch.stretches[i];

		pack_files_prefetch(&volume->pack_files, stretch->pack,
				    stretch->offset, stretch->bytes);
	}
}
