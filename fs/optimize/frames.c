#include "fs/optimize/frames.h"

#include <assert.h>
#include <string.h>

#include "meta/search.h"

/*
 * An unmount waits for the frames that are being encoded, so on a mount the CPU
 * takes over from a device after this long.
 */
#define DEVICE_PATIENCE_NS (5 * SECOND_NS)

unsigned frame_drop_unread(struct frame *frame)
{
	unsigned sound = 0, damaged = 0;

	for (unsigned i = 0; i < frame->count; i++) {
		if (frame->results[i].err == -EIO)
			frame->damaged_inos[damaged++] =
				frame->pages[i].slot.ino;
		if (frame->results[i].err)
			continue;
		memmove(frame->plain + sound * PAGE_BYTES,
			frame->plain + i * PAGE_BYTES, PAGE_BYTES);
		frame->pages[sound] = frame->pages[i];
		frame->pages[sound++].info = frame->results[i].info;
	}
	frame->count = sound;
	frame->damaged_count = damaged;
	return damaged;
}

void frame_note_damage(struct volume *volume, const struct frame *frame)
{
	for (unsigned i = 0; i < frame->damaged_count; i++)
		health_log_note(volume_health_log(volume), HEALTH_READ,
				frame->damaged_inos[i], EIO);
}

static void begin_run(struct frame *frame)
{
	frame->err = 0;
	frame->run = (struct meta_run){ .count = frame->count };
	for (unsigned i = 0; i < frame->count; i++)
		frame->run.pages[i] = (struct page_info){
			.crc = frame->pages[i].info.crc,
			.plain_bytes = frame->pages[i].info.plain_bytes,
		};
}

void frame_encode_paged(struct volume *volume, struct frame *frame)
{
	struct encode_page pages[RUN_PAGES];

	begin_run(frame);
	if (!frame->count)
		return;
	for (unsigned i = 0; i < frame->count; i++)
		pages[i] = (struct encode_page){
			.plain = frame->plain + i * PAGE_BYTES,
			.file = frame->pages[i].slot.ino,
			.info = frame->run.pages[i],
		};
	rewrite_encode(volume, pages, frame->count, frame->encoded);
	for (unsigned i = 0; i < frame->count; i++)
		frame->run.pages[i] = pages[i].info;
}

static void remove_padding(struct frame *frame)
{
	size_t end = 0;

	for (unsigned i = 0; i < frame->count; i++) {
		size_t size = frame->pages[i].info.plain_bytes;

		memmove(frame->plain + end, frame->plain + i * PAGE_BYTES,
			size);
		end += size;
	}
}

/*
 * Pages from parts of two solid runs are always rewritten. Their old shares are
 * only estimates, and to leave them would leave a piece of each old frame,
 * which takes more rows and compresses worse.
 */
static bool saves_enough(const struct frame *frame)
{
	const struct mapped_page *first = &frame->pages[0];
	const struct mapped_page *last = &frame->pages[frame->count - 1];
	size_t old_bytes = 0;

	if (first->info.codec == CODEC_ZSTD && last->info.codec == CODEC_ZSTD &&
	    first->ref.run != last->ref.run)
		return true;
	for (unsigned i = 0; i < frame->count; i++)
		old_bytes += frame->pages[i].info.encoded_bytes;
	return solid_saves_enough(meta_run_bytes(&frame->run, RUN_ALL),
				  old_bytes);
}

size_t frames_at_once(struct volume *volume, int level)
{
	return MIN(codec_batch_runs(volume_codec(volume), level),
		   (size_t)FRAMES_AT_ONCE_MAX);
}

struct solid_options frames_options(struct volume *volume, int level)
{
	return (struct solid_options){
		.level = level,
		.features = volume_store(volume)->label.identity.incompatible,
		.urgency = CODEC_BULK,
	};
}

void frames_encode(struct codec *codec, const struct solid_options *options,
		   struct frame *frames, size_t count)
{
	struct solid_job jobs[FRAMES_AT_ONCE_MAX];
	struct solid_options in_time = *options;
	size_t job_count = 0;

	in_time.deadline_ns = monotonic_ns() + DEVICE_PATIENCE_NS;
	assert(count <= FRAMES_AT_ONCE_MAX);
	for (struct frame *frame = frames; frame < frames + count; frame++) {
		begin_run(frame);
		remove_padding(frame);
		if (frame->count)
			jobs[job_count++] = (struct solid_job){
				.run = &frame->run,
				.plain = frame->plain,
				.frame = frame->encoded,
			};
	}
	if (job_count)
		solid_runs_encode(codec, &in_time, jobs, job_count);
	for (size_t i = 0; i < job_count; i++) {
		struct frame *frame =
			CONTAINER_OF(jobs[i].run, struct frame, run);

		frame->err = jobs[i].err;
		if (!frame->err && !saves_enough(frame))
			frame->err = -ENOSPC;
	}
}

int frame_install(struct frame *frame, struct sharers *sharers,
		  struct frame_totals *totals)
{
	struct page_swap swaps[RUN_PAGES], shared[RUN_PAGES];
	size_t shared_count = 0;

	if (!frame->count)
		return 0;
	for (unsigned i = 0; i < frame->count; i++)
		swaps[i] = (struct page_swap){ .slot = frame->pages[i].slot,
					       .from = frame->pages[i].ref };

	int err = rewrite_add_run(sharers->volume, &frame->run, frame->encoded,
				  swaps);
	if (err)
		return err;
	for (unsigned i = 0; i < frame->count; i++) {
		if (!swaps[i].done)
			continue;
		totals->pages++;
		totals->saved_bytes += frame->pages[i].info.encoded_bytes -
				       frame->run.pages[i].encoded_bytes;
		if (frame->pages[i].shared)
			shared[shared_count++] = swaps[i];
	}
	return sharers_follow(sharers, shared, shared_count);
}

int kept_pages_add(struct kept_pages *kept, const struct frame *frame,
		   int level)
{
	int is_new = 0;

	kept->any = true;
	for (unsigned i = 0; is_new >= 0 && i < frame->count; i++)
		is_new = bitset_add(&kept->at_level[level],
				    page_ref_number(frame->pages[i].ref));
	return MIN(is_new, 0);
}

int kept_pages_record(struct kept_pages *kept, struct meta_db *db)
{
	int err = 0;

	for (int level = 1; level <= LEVEL_MAX; level++) {
		struct bitset *set = &kept->at_level[level];
		uint32_t pages;

		for (uint64_t run = 0;
		     !err && (pages = bitset_next_word(set, &run)); run++)
			err = meta_run_note_effort(db, run, pages, level);
	}
	return err;
}

void kept_pages_clear(struct kept_pages *kept)
{
	for (int level = 1; level <= LEVEL_MAX; level++)
		bitset_clear(&kept->at_level[level]);
	kept->any = false;
}
