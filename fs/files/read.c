/* Reading pages, by their place in a file or by their place in a run. */
#include <stdlib.h>
#include <string.h>

#include "fs/files/files.h"
#include "fs/volume/inodes.h"
#include "fs/volume/runs.h"
#include "fs/volume/segments.h"

/*
 * Copies a dirty page or a hole to `plain` and returns 0. For a stored page it
 * fills `place` and returns 1.
 */
static int locate(struct volume *volume, uint64_t slot, uint8_t *plain,
		  struct page_place *place)
{
	if (slot_dirty(slot)) {
		memcpy(plain, slot_dirty(slot)->plain, PAGE_BYTES);
		return 0;
	}
	if (slot == SLOT_HOLE) {
		memset(plain, 0, PAGE_BYTES);
		return 0;
	}
	place->plain = plain;

	int err = run_locate(volume, slot_ref(slot), place);
	if (err)
		return err == -ENOENT ? -EIO : err;
	return 1;
}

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
	struct page_place *places;
	size_t place_count;
	size_t located_pages;
	int err;
};

static void fail_page(struct reading *reading, size_t at, int err)
{
	memset(reading->read->plain + at * PAGE_BYTES, 0, PAGE_BYTES);
	if (reading->read->errs)
		reading->read->errs[at] = err;
	reading->err = reading->err ? reading->err : err;
}

/*
 * Locates further pages, up to `count` in all. It stops early if it has pinned
 * as many packs as a read may.
 */
static void locate_some(struct volume *volume, const struct inode *inode,
			struct reading *reading, size_t count)
{
	const struct page_read *read = reading->read;
	struct segment *segment = NULL;
	struct pinned pinned = { 0 };
	size_t from = reading->located_pages, at = from;
	int segment_err = 0;

	for (; at < count && may_pin(volume, &pinned); at++) {
		struct page_place *place =
			&reading->places[reading->place_count];
		uint64_t page = read->first_page + at;

		if (inode->row.pages &&
		    (at == from || page % SEGMENT_PAGES == 0))
			segment_err =
				segment_get(volume, inode, page, &segment);

		uint64_t slot =
			segment ? segment_slot(segment, page) : SLOT_HOLE;
		int result = segment_err ? segment_err
					 : locate(volume, slot,
						  read->plain + at * PAGE_BYTES,
						  place);
		if (result < 0) {
			fail_page(reading, at, result);
		} else if (result) {
			count_pin(&pinned, place);
			reading->place_count++;
		}
	}
	reading->located_pages = at;
}

static void fetch_all(struct volume *volume, struct reading *reading)
{
	const struct page_read *read = reading->read;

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

/*
 * Reads the next part of the range. `size_out` receives how many bytes of the
 * range lie within the file.
 */
static int read_some(struct volume *volume, struct reading *reading,
		     uint64_t *size_out)
{
	const struct page_read *read = reading->read;
	struct inode *inode;

	reading->place_count = 0;
	volume_enter(volume);
	int err = inode_get_file(volume, read->ino, &inode);
	if (!err) {
		uint64_t size =
			inode->row.size -
			MIN(inode->row.size, read->first_page * PAGE_BYTES);

		*size_out = MIN(size, read->count * PAGE_BYTES);
		locate_some(volume, inode, reading,
			    howmany(*size_out, PAGE_BYTES));
	}
	volume_leave(volume, err);
	fetch_all(volume, reading);
	return err;
}

ssize_t files_read(struct volume *volume, const struct page_read *read)
{
	struct reading reading = { .read = read };
	uint64_t size = 0;
	int err;

	if (!read->count || read->first_page >= FILE_PAGES_MAX)
		return 0;
	if (read->errs)
		memset(read->errs, 0, read->count * sizeof(*read->errs));
	reading.places =
		reallocarray(NULL, read->count, sizeof(*reading.places));
	if (!reading.places)
		return -ENOMEM;

	do
		err = read_some(volume, &reading, &size);
	while (!err && reading.located_pages * PAGE_BYTES < size);
	free(reading.places);
	volume_count_errors(volume, reading.err == -EIO);
	if (!err && !read->errs)
		err = reading.err;
	return err ? err : (ssize_t)size;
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
			results[i].err =
				run_locate(volume, refs[i], &places[i]);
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
		volume_count_errors(volume, results[i].err == -EIO);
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

static size_t find_stretches(struct volume *volume, const struct inode *inode,
			     uint64_t page, uint64_t end_page,
			     struct stretch *stretches)
{
	struct segment *segment = NULL;
	uint64_t last_run = RUN_LOST;
	size_t count = 0;

	for (; page < end_page && count < PREFETCH_STRETCHES; page++) {
		const struct meta_run *run;

		if ((!segment || page % SEGMENT_PAGES == 0) &&
		    segment_get(volume, inode, page, &segment))
			break;

		uint64_t slot = segment_slot(segment, page);
		if (!slot_is_stored(slot) || slot_ref(slot).run == last_run)
			continue;
		last_run = slot_ref(slot).run;
		if (!run_get(volume, last_run, &run))
			count = add_run(stretches, count, run);
	}
	return count;
}

void files_prefetch(struct volume *volume, uint64_t ino, uint64_t first_page,
		    size_t count)
{
	struct stretch stretches[PREFETCH_STRETCHES];
	struct inode *inode;
	size_t found = 0;

	volume_enter(volume);
	if (!inode_get_file(volume, ino, &inode) && inode->row.pages)
		found = find_stretches(
			volume, inode, first_page,
			MIN(first_page + count,
			    howmany(inode->row.size, PAGE_BYTES)),
			stretches);
	volume_leave(volume, 0);

	for (size_t i = 0; i < found; i++)
		pack_files_prefetch(&volume->pack_files, stretches[i].pack,
				    stretches[i].offset, stretches[i].bytes);
}
