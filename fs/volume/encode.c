#include "fs/volume/encode.h"

#include <stdlib.h>

#include "base/thread.h"
#include "fs/volume/batch.h"
#include "fs/volume/runs.h"
#include "fs/volume/segments.h"
#include "fs/volume/space.h"

enum {
	/* The newest pages stay queued, since they may be written again. */
	SLACK_PAGES = RUN_PAGES,
	POOL_PAGES_MIN = 2048,
	POOL_PAGES_MAX = 16384,
};

#define RETRY_NS (200 * MS_NS)

/*
 * A change must be durable within five seconds. A device, or a high level of
 * zstd, has this long from an epoch's first change, which leaves the rest for
 * the CPU and the disk.
 */
#define DEVICE_DEADLINE_NS (3 * SECOND_NS)

/*
 * An epoch closes a second before that deadline. Writers keep so little ahead
 * of a named device that it can finish the epoch's last pages in time.
 */
#define DEVICE_BACKLOG_NS (500 * MS_NS)

/* The volume's lock guards `err`. */
struct encoders {
	pthread_cond_t wake;
	unsigned count;
	int err; /* of the last batch, whose pages were queued again */
};

struct encoders *encoders_new(void)
{
	struct encoders *encoders = malloc(sizeof(*encoders));
	unsigned count = MIN(thread_cpu_count(), (unsigned)ENCODERS_MAX);

	if (encoders)
		*encoders = (struct encoders){ .wake = PTHREAD_COND_INITIALIZER,
					       .count = MAX(count, 2U) };
	return encoders;
}

unsigned encode_thread_count(const struct volume *volume)
{
	return volume->encoders->count;
}

void encode_wake_threads(struct volume *volume)
{
	pthread_cond_broadcast(&volume->encoders->wake);
}

static size_t batch_pages(struct volume *volume)
{
	return MIN(codec_batch_pages(volume->codec),
		   (size_t)CODEC_BATCH_PAGES_MAX);
}

static void take(struct batch *batch, struct epoch *epoch, size_t count)
{
	batch->epoch = epoch;
	batch->deadline_ns = epoch->begun_ns + DEVICE_DEADLINE_NS;
	batch->count = MIN(count, epoch->queued_pages);
	batch->run_count = 0;
	for (size_t i = 0; i < batch->count; i++) {
		batch->pages[i] = dirty_take(epoch);
		batch->places[i] = (struct batch_place){ 0 };
	}
}

/* Makes the slots that hold a dirty page hold the stored one instead. */
static void replace(struct volume *volume, const struct dirty_page *page,
		    const struct run *run, unsigned index)
{
	uint64_t slot = slot_of_ref((struct page_ref){ run->row.id, index });

	assert(!page->slot || slot_dirty(*page->slot) == page);
	assert(!page->closing_slot ==
		       (run->cached.epoch == volume->epochs.open) ||
	       !page->slot);
	if (page->slot)
		*page->slot = slot;
	if (page->closing_slot)
		*page->closing_slot = slot;
}

/* Pages that were not stored go back to the front of the queue. */
static void install(struct volume *volume, struct batch *batch)
{
	struct epoch *epoch = batch->epoch;

	for (size_t i = 0; i < batch->run_count; i++) {
		run_add(volume, batch->runs[i], epoch);
		/* V4: a slot takes a page of a run in the page's own epoch. */
		assert(batch->runs[i]->cached.epoch == epoch);
	}
	epoch->new_extents += batch_count_splits(batch);
	for (size_t i = batch->count; i--;) {
		struct dirty_page *page = batch->pages[i];
		struct batch_place place = batch->places[i];

		if (place.is_stored) {
			replace(volume, page, batch->runs[place.run],
				place.index);
			epoch->unencoded_pages--;
			continue;
		}
		dirty_put_back(epoch, page);
		batch->pages[i] = NULL;
	}
	dirty_free(volume, batch->pages, batch->count);
}

static int encode_some(struct volume *volume, struct epoch *epoch,
		       enum codec_urgency urgency)
{
	/*
	 * A write that failed has used up claimed space, so more must be
	 * preallocated before the next try.
	 */
	bool lacks_space = volume->encoders->err;
	struct batch batch;

	take(&batch, epoch, batch_pages(volume));
	batch.urgency = urgency;
	encode_notify(volume);
	volume_leave(volume, 0);
	int err = lacks_space ? packs_claim(volume->packs, 0,
					    space_pack_room(volume))
			      : 0;
	if (!err)
		err = batch_store(volume, &batch);
	volume_enter(volume);

	install(volume, &batch);
	volume->encoders->err = volume_latch(volume, err, "writing a pack");
	volume_note_progress(volume);
	return err;
}

static struct epoch *epoch_with_batch(struct volume *volume)
{
	if (volume_is_latched(volume))
		return NULL;
	if (volume->epochs.closing && volume->epochs.closing->queued_pages)
		return volume->epochs.closing;

	struct epoch *open = volume->epochs.open;
	if (open->queued_pages - open->deferred_pages >=
	    batch_pages(volume) + SLACK_PAGES)
		return open;
	return NULL;
}

void encode_notify(struct volume *volume)
{
	if (epoch_with_batch(volume))
		volume_signal(volume, &volume->encoders->wake);
}

void *encode_thread(void *arg)
{
	struct volume *volume = arg;

	volume_enter(volume);
	while (!volume_is_stopping(volume)) {
		struct epoch *epoch = epoch_with_batch(volume);

		if (!epoch)
			volume_wait(volume, &volume->encoders->wake,
				    NO_DEADLINE);
		else if (encode_some(volume, epoch,
				     epoch == volume->epochs.open
					     ? CODEC_BULK
					     : CODEC_URGENT))
			volume_wait(volume, &volume->encoders->wake,
				    monotonic_ns() + RETRY_NS);
	}
	volume_leave(volume, 0);
	return NULL;
}

static bool pool_is_full(struct volume *volume)
{
	size_t batch = batch_pages(volume);
	size_t limit = batch * (volume->encoders->count + 8);
	size_t pages = epochs_unencoded_pages(&volume->epochs) -
		       epochs_deferred_pages(&volume->epochs);

	/* With fewer pages than this, no encoder would start. */
	if (pages < batch + SLACK_PAGES)
		return false;
	limit = MAX(MIN(limit, (size_t)POOL_PAGES_MAX), (size_t)POOL_PAGES_MIN);
	return pages >= MIN(limit, codec_backlog_pages(volume->codec,
						       DEVICE_BACKLOG_NS));
}

int encode_throttle(struct volume *volume)
{
	while (pool_is_full(volume)) {
		if (volume_is_latched(volume))
			return -EROFS;
		if (volume->encoders->err)
			return volume->encoders->err;
		encode_notify(volume);
		volume_await_progress(volume, NO_DEADLINE);
	}
	return 0;
}

int encode_help(struct volume *volume)
{
	struct epoch *epoch = volume->epochs.closing;

	if (volume_is_latched(volume))
		return -EROFS;
	if (!epoch || !epoch->unencoded_pages)
		epoch = volume->epochs.open;
	if (epoch->queued_pages)
		return encode_some(volume, epoch, CODEC_URGENT);
	volume_await_progress(volume, NO_DEADLINE);
	return 0;
}
