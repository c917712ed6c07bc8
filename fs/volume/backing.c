#include "fs/volume/backing.h"

#include <stdlib.h>

#include "fs/store/reserve.h"
#include "fs/volume/kept.h"
#include "fs/volume/reclaimer.h"

enum {
	/* This covers a page that does not compress, and its metadata. */
	CREDIT_BYTES = PAGE_BYTES + 128,
	/* This covers the packs' headroom, and pages written in parts. */
	SPARE_BYTES = 2 * MIB,
	SURPLUS_BYTES_MAX = 4 * MIB,
	/*
	 * Steps are small, because another program may take whatever is given
	 * up and not used at once.
	 */
	RELEASE_STEP_BYTES = 16 * KIB,
};

struct backing {
	/* The mutex orders filling and trimming the file. */
	pthread_mutex_t mutex;
	struct reserve file;

	/* The volume's lock guards these. */
	struct credits credits;
	uint64_t asked_pages; /* that calls of fallocate(2) are waiting for */
};

struct backing *backing_new(void)
{
	struct backing *backing = malloc(sizeof(*backing));

	if (backing)
		*backing = (struct backing){
			.mutex = PTHREAD_MUTEX_INITIALIZER,
			.file = { .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1 },
		};
	return backing;
}

void backing_empty(struct backing *backing)
{
	credits_clear(&backing->credits);
	reserve_trim(&backing->file, 0);
}

void backing_free(struct backing *backing)
{
	if (!backing)
		return;
	credits_clear(&backing->credits);
	reserve_close(&backing->file);
	free(backing);
}

struct credits *backing_credits(struct volume *volume)
{
	assert(volume_is_locked(volume));
	return &volume->backing->credits;
}

void backing_begin_grant(struct volume *volume, uint64_t pages)
{
	volume->backing->asked_pages += pages;
}

void backing_end_grant(struct volume *volume, uint64_t pages)
{
	volume->backing->asked_pages -= pages;
}

static uint64_t bytes_for(uint64_t pages)
{
	return pages ? pages * CREDIT_BYTES + SPARE_BYTES : 0;
}

uint64_t backing_lack(const struct volume *volume)
{
	uint64_t wanted = bytes_for(volume->backing->credits.pages);
	uint64_t held = volume->backing->file.bytes;

	return wanted - MIN(wanted, held);
}

uint64_t backing_surplus(const struct volume *volume)
{
	uint64_t wanted = bytes_for(volume->backing->credits.pages +
				    volume->backing->asked_pages);
	uint64_t held = volume->backing->file.bytes;

	return held - MIN(wanted, held);
}

static void note_surplus(struct volume *volume)
{
	if (backing_surplus(volume) >= SURPLUS_BYTES_MAX)
		reclaimer_call(volume);
}

void backing_spend(struct volume *volume, uint64_t ino, uint64_t offset,
		   uint64_t size)
{
	credit_spend(&volume->backing->credits, ino, offset, size,
		     backing_lack(volume) < SPARE_BYTES / 2);
	note_surplus(volume);
}

void backing_revoke(struct volume *volume, uint64_t ino, uint64_t page,
		    uint64_t end_page)
{
	credit_revoke(&volume->backing->credits, ino, page, end_page);
	note_surplus(volume);
}

/* A request that cannot fit must not fill the disk, even for a moment. */
static bool may_fit(struct volume *volume, uint64_t bytes)
{
	uint64_t held = volume->backing->file.bytes;
	uint64_t lack = bytes - MIN(bytes, held);

	return lack <= kept_usable_space(volume).free_bytes &&
	       lack <= quota_room(volume->quota) &&
	       !(bounds_acts_for_user() && kept_shortfall(volume, lack));
}

int backing_fill(struct volume *volume, bool for_grant)
{
	uint64_t wanted =
		bytes_for(volume->backing->credits.pages +
			  (for_grant ? volume->backing->asked_pages : 0));

	volume_leave(volume, 0);
	/*
	 * A trim may be under way whose target was worked out before these
	 * pages were asked for. The mutex makes this wait for it.
	 */
	pthread_mutex_lock(&volume->backing->mutex);
	int err = for_grant && !may_fit(volume, wanted)
			  ? -ENOSPC
			  : reserve_open_unnamed(&volume->backing->file,
						 volume->store->dir_fd,
						 volume->quota);
	if (!err)
		err = reserve_fill(&volume->backing->file, wanted);
	pthread_mutex_unlock(&volume->backing->mutex);
	volume_enter(volume);
	return err;
}

int backing_trim(struct volume *volume)
{
	if (!backing_surplus(volume))
		return 0;
	volume_leave(volume, 0);
	pthread_mutex_lock(&volume->backing->mutex);
	volume_enter(volume);
	uint64_t kept = bytes_for(volume->backing->credits.pages +
				  volume->backing->asked_pages);
	volume_leave(volume, 0);
	int err = reserve_trim(&volume->backing->file, kept);
	pthread_mutex_unlock(&volume->backing->mutex);
	volume_enter(volume);
	return err;
}

int backing_trim_packs(struct volume *volume)
{
	if (backing_lack(volume))
		return 0;
	volume_leave(volume, 0);
	int err = packs_trim(volume->packs);
	volume_enter(volume);
	return err;
}

static bool release_step(void *arg)
{
	struct reserve *backing = arg;
	uint64_t held = backing->bytes;

	return held &&
	       !reserve_trim(backing,
			     held - MIN(held, (uint64_t)RELEASE_STEP_BYTES));
}

int backing_claim(struct volume *volume, uint64_t bytes)
{
	const struct io_room room = { release_step, &volume->backing->file };

	/* The host would not refuse the space that is kept for root. */
	volume_leave(volume, 0);
	bool is_short = kept_shortfall(volume, bytes + SURPLUS_BYTES_MAX);
	volume_enter(volume);

	int err = is_short ? backing_trim(volume) : 0;
	volume_leave(volume, 0);
	if (!err)
		err = packs_claim(volume->packs, bytes, &room);
	volume_enter(volume);
	return err;
}
