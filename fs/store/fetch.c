#include "fs/store/fetch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/blocking.h"
#include "base/crc.h"
#include "fs/store/solid_run.h"

/*
 * The last few decoded solid frames are cached, because neighboring small files
 * share a frame and tend to be read one after another.
 */
enum { FRAMES_KEPT = 32 };

struct frame {
	uint64_t pack;
	uint32_t offset, plain_bytes;
	uint8_t *plain;
};

struct fetcher {
	struct pack_files *files;
	struct codec *codec;
	pthread_mutex_t lock; /* for the frames */
	struct frame frames[FRAMES_KEPT];
	unsigned oldest;
};

int fetcher_open(struct pack_files *files, struct codec *codec,
		 struct fetcher **out)
{
	struct fetcher *fetcher = malloc(sizeof(*fetcher));

	if (!fetcher)
		return -ENOMEM;
	*fetcher = (struct fetcher){ .files = files,
				     .codec = codec,
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	*out = fetcher;
	return 0;
}

void fetcher_close(struct fetcher *fetcher)
{
	for (size_t i = 0; fetcher && i < FRAMES_KEPT; i++)
		free(fetcher->frames[i].plain);
	free(fetcher);
}

/* Returns 0, -ENOMEM, -EINTR or -EIO. */
static int read_place(const struct page_place *place, uint8_t *out)
{
	int err = pack_file_read(place->file, out, place->bytes, place->offset);

	if (!err || err == -EINTR)
		return err;
	return pack_error_is_starvation(err) ? -ENOMEM : -EIO;
}

void fetch_locate(struct fetcher *fetcher, const struct meta_run *run,
		  unsigned index, struct page_place *out)
{
	*out = (struct page_place){ .plain = out->plain };
	if (index >= run->count || run->pages[index].codec == CODEC_ZERO)
		return;

	out->file = pack_files_pin_unopened(fetcher->files, run->pack);
	out->starved = !out->file;
	out->info = run->pages[index];
	out->offset = run->offset;
	if (run->kind != RUN_PAGED) {
		out->decode =
			encoding_find(run->kind, out->info.codec)->decode_solid;
		out->bytes = meta_run_bytes(run, RUN_ALL);
		out->solid_at = solid_run_plain_at(run, index);
		out->solid_bytes = solid_run_plain_at(run, run->count);
	} else {
		out->offset += meta_run_bytes(run, run_mask(0, index));
		out->bytes = out->info.encoded_bytes;
	}
}

static bool frame_holds(const struct frame *frame,
			const struct page_place *place)
{
	return frame->plain && frame->pack == place->file->id &&
	       frame->offset == place->offset &&
	       frame->plain_bytes == place->solid_bytes;
}

static void copy_out(const struct frame *frame, struct page_place *place)
{
	size_t size = place->info.plain_bytes;

	memcpy(place->plain, frame->plain + place->solid_at, size);
	memset(place->plain + size, 0, PAGE_BYTES - size);
}

static bool copy_from_kept(struct fetcher *fetcher, struct page_place *place)
{
	bool found = false;

	brief_lock(&fetcher->lock);
	for (unsigned age = 1; !found && age <= FRAMES_KEPT; age++) {
		const struct frame *frame =
			&fetcher->frames[(fetcher->oldest - age) % FRAMES_KEPT];

		found = frame_holds(frame, place);
		if (found)
			copy_out(frame, place);
	}
	brief_unlock(&fetcher->lock);
	return found;
}

static int decode_frame(struct fetcher *fetcher, struct page_place *place)
{
	struct frame frame = { place->file->id, place->offset,
			       place->solid_bytes, malloc(place->solid_bytes) };
	uint8_t *encoded = malloc(place->bytes);
	int err = encoded && frame.plain ? 0 : -ENOMEM;

	if (!err)
		err = read_place(place, encoded);
	if (!err)
		err = place->decode(encoded, place->bytes, frame.plain,
				    frame.plain_bytes);
	free(encoded);

	uint8_t *unwanted = frame.plain;
	if (!err) {
		copy_out(&frame, place);
		brief_lock(&fetcher->lock);
		struct frame *oldest =
			&fetcher->frames[fetcher->oldest++ % FRAMES_KEPT];
		unwanted = oldest->plain;
		*oldest = frame;
		brief_unlock(&fetcher->lock);
	}
	free(unwanted);
	return err;
}

static int fetch_solid(struct fetcher *fetcher, struct page_place *place)
{
	int err = copy_from_kept(fetcher, place) ? 0
						 : decode_frame(fetcher, place);

	if (!err && crc32c(0, place->plain, PAGE_BYTES) != place->info.crc)
		err = -EIO;
	return err;
}

static bool is_paged(const struct page_place *place)
{
	return place->file && !place->solid_bytes;
}

/*
 * Reads the first page, and in the same call those that directly follow it in
 * its pack. Returns how many pages that was.
 */
static size_t read_stretch(struct page_place *places, size_t count,
			   uint8_t *out)
{
	const struct page_place *first = places;
	size_t pages = 0, size = 0;

	while (pages < count && is_paged(&places[pages]) &&
	       places[pages].file == first->file &&
	       places[pages].offset == first->offset + size)
		size += places[pages++].bytes;
	if (pages > 1 && !pack_file_read(first->file, out, size, first->offset))
		return pages;

	/* A bad sector or a short pack costs only the pages that it touches. */
	for (size_t i = 0; i < pages; i++)
		places[i].err = read_place(
			&places[i], out + (places[i].offset - first->offset));
	return pages;
}

static void fetch_paged(struct fetcher *fetcher, struct page_place *places,
			size_t count, struct decode_page *jobs,
			uint8_t *encoded, enum codec_urgency urgency)
{
	size_t job_count = 0, read_end = 0;

	for (size_t i = 0; i < count; i++) {
		if (!is_paged(&places[i]))
			continue;
		if (i >= read_end)
			read_end = i +
				   read_stretch(&places[i], count - i, encoded);
		if (!places[i].err)
			jobs[job_count++] = (struct decode_page){
				.info = places[i].info,
				.encoded = encoded,
				.plain = places[i].plain,
			};
		encoded += places[i].bytes;
	}
	codec_decode(fetcher->codec, jobs, job_count, urgency);
	for (size_t i = 0, job = 0; i < count && job < job_count; i++)
		if (is_paged(&places[i]) && !places[i].err)
			places[i].err = jobs[job++].err;
}

static void open_pack(struct fetcher *fetcher, struct page_place *place)
{
	int err =
		place->file ? pack_files_open(fetcher->files, place->file) : 0;

	if (!err)
		return;
	pack_file_unpin(place->file);
	place->file = NULL;
	place->starved = pack_error_is_starvation(err);
}

/* Lets a distant source fetch the stretches of one read side by side. */
static void ask_ahead(struct fetcher *fetcher, const struct page_place *places,
		      size_t count)
{
	for (size_t i = 0; i < count;) {
		const struct page_place *first = &places[i++];
		uint64_t end = (uint64_t)first->offset + first->bytes;

		for (; i < count && places[i].file == first->file &&
		       places[i].offset >= first->offset &&
		       places[i].offset <= end;
		     i++)
			end = MAX(end,
				  (uint64_t)places[i].offset + places[i].bytes);
		if (first->file)
			pack_files_prefetch(fetcher->files, first->file->id,
					    first->offset, end - first->offset);
	}
}

int fetch_pages(struct fetcher *fetcher, struct page_place *places,
		size_t count, enum codec_urgency urgency)
{
	size_t encoded_bytes = 0;
	int err = 0;

	for (size_t i = 0; i < count; i++) {
		open_pack(fetcher, &places[i]);
		encoded_bytes += is_paged(&places[i]) ? places[i].bytes : 0;
	}
	if (fetcher->files->source)
		ask_ahead(fetcher, places, count);

	struct decode_page *jobs =
		encoded_bytes ? malloc(count * sizeof(*jobs) + encoded_bytes)
			      : NULL;
	for (size_t i = 0; i < count; i++) {
		if (is_paged(&places[i]))
			places[i].err = jobs ? 0 : -ENOMEM;
		else if (places[i].file)
			places[i].err = fetch_solid(fetcher, &places[i]);
		else
			places[i].err = places[i].starved ? -ENOMEM : -EIO;
	}
	if (jobs)
		fetch_paged(fetcher, places, count, jobs,
			    (uint8_t *)(jobs + count), urgency);
	free(jobs);

	for (size_t i = 0; i < count; i++) {
		if (places[i].file && places[i].err == -EIO)
			pack_file_reject(places[i].file, places[i].offset,
					 places[i].bytes);
		pack_file_unpin(places[i].file);
		places[i].file = NULL;
		if (places[i].err)
			memset(places[i].plain, 0, PAGE_BYTES);
		err = err ? err : places[i].err;
	}
	return err;
}
