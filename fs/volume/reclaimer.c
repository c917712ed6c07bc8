#include "fs/volume/reclaimer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fs/volume/commit.h"
#include "fs/volume/reclaim.h"
#include "fs/volume/space.h"

#define IDLE_NS (5 * SECOND_NS)

/*
 * Nothing announces that a snapshot has gone or that the disk has filled. So
 * while this much is dead, the thread looks at the host on a timer.
 */
#define WATCHED_BYTES_MIN MIB
#define WATCH_NS_PER_PACK (10 * MS_NS)

/* A disk is nearly full with less free than this, or a hundredth of it. */
#define HOST_FREE_BYTES_MIN (64 * MIB)
#define LOGGED_BYTES_MIN (4 * MIB)

enum reclaimer_state {
	RECLAIMER_RESTING,
	RECLAIMER_CALLED, /* since its last step began */
	RECLAIMER_WORKING,
};

/* The volume's lock guards all of this. */
struct reclaimer {
	struct volume *volume;
	enum reclaimer_state state;
	bool is_untidy; /* there may be work for when the volume is idle */
	pthread_cond_t wake;
	int64_t looked_ns, tidied_ns;
	/* After a lack of room, another try waits until this much is free. */
	uint64_t awaited_free_bytes;
	uint64_t logged_bytes;
};

struct reclaimer *reclaimer_new(struct volume *volume)
{
	struct reclaimer *reclaimer = malloc(sizeof(*reclaimer));

	if (reclaimer)
		*reclaimer = (struct reclaimer){
			.volume = volume,
			.state = RECLAIMER_CALLED,
			.wake = PTHREAD_COND_INITIALIZER,
			.looked_ns = monotonic_ns(),
		};
	return reclaimer;
}

void reclaimer_wake_thread(struct volume *volume)
{
	volume_signal(volume, &volume->reclaimer->wake);
}

void reclaimer_call(struct volume *volume)
{
	assert(volume_is_locked(volume));
	volume->reclaimer->state = RECLAIMER_CALLED;
	reclaimer_wake_thread(volume);
}

void reclaimer_tidy_later(struct volume *volume)
{
	assert(volume_is_locked(volume));
	if (!volume->reclaimer->is_untidy)
		reclaimer_wake_thread(volume);
	volume->reclaimer->is_untidy = true;
}

bool reclaimer_is_busy(const struct volume *volume)
{
	return volume->reclaimer->state != RECLAIMER_RESTING;
}

/* How much should go back to a host that is nearly full. 0 for any other. */
static uint64_t wanted_by_host(const struct volume *volume,
			       struct host_space host)
{
	uint64_t least = MAX(host.bytes / 100, (uint64_t)HOST_FREE_BYTES_MIN);

	/* A short reserve is the only sign that a quota is used up. */
	if (space_reserve(volume)->bytes < RESERVE_BYTES)
		return least;
	return least - MIN(least, host.available_bytes);
}

static bool are_writers_back(const struct volume *volume)
{
	return space_written_ns(volume) > monotonic_ns() - IDLE_NS;
}

/* Works until nothing is left to do, or until only `goal_bytes` are dead. */
static int work(struct volume *volume, enum reclaim_level level,
		uint64_t goal_bytes)
{
	struct reclaimer *reclaimer = volume->reclaimer;
	int more = 1;

	while (more > 0 && !volume_is_stopping(volume)) {
		if (level == RECLAIM_IDLE && are_writers_back(volume))
			break;
		if (commit_last(volume)->dead_bytes < goal_bytes)
			break;
		reclaimer->state = RECLAIMER_WORKING;
		volume_leave(volume, 0);
		more = reclaim_step(volume, level);
		volume_enter(volume);
	}
	if (reclaimer->state == RECLAIMER_WORKING)
		reclaimer->state = RECLAIMER_RESTING;
	volume_note_progress(volume);
	return more;
}

/* Logs the dead space that links hold, each time that it has doubled. */
static void log_linked(struct reclaimer *reclaimer)
{
	const struct volume *volume = reclaimer->volume;
	uint64_t bytes = MIN(volume->reclaim->waste.linked_bytes,
			     commit_last(volume)->dead_bytes);

	reclaimer->logged_bytes = MIN(reclaimer->logged_bytes, bytes);
	if (bytes <
	    MAX(2 * reclaimer->logged_bytes, (uint64_t)LOGGED_BYTES_MIN))
		return;
	reclaimer->logged_bytes = bytes;
	log_line(LOG_INFO,
		 "%s: %" PRIu64
		 " MiB of dead space is skipped, since a snapshot"
		 " or another link holds its packs; it returns when that goes",
		 volume->store->path, (uint64_t)(bytes / MIB));
}

static bool would_move(struct volume *volume, enum reclaim_level level)
{
	volume_leave(volume, 0);
	bool result = reclaim_would_move(volume, level);
	volume_enter(volume);
	return result;
}

static int64_t idle_ns(const struct reclaimer *reclaimer)
{
	return MAX(space_changed_ns(reclaimer->volume), reclaimer->tidied_ns) +
	       IDLE_NS;
}

static int tidy(struct reclaimer *reclaimer)
{
	struct volume *volume = reclaimer->volume;
	int64_t changed_ns = space_changed_ns(volume);
	int more = work(volume, RECLAIM_IDLE, 0);

	reclaimer->is_untidy =
		more > 0 || more == -EBUSY ||
		(!more && space_changed_ns(volume) != changed_ns);
	/* A copy that was discarded is tried again until there is room. */
	reclaimer->is_untidy |= !volume_is_latched(volume) &&
				!meta_copy_is_current(volume->meta);
	reclaimer->tidied_ns = monotonic_ns();
	dirty_free_spares(volume);
	return more;
}

/* Tidies the volume if it is idle, and returns space if the host is full. */
static void look(struct reclaimer *reclaimer)
{
	struct volume *volume = reclaimer->volume;
	struct host_space host = waste_host_space(volume);
	uint64_t wanted = wanted_by_host(volume, host);
	bool is_idle = monotonic_ns() >= idle_ns(reclaimer);
	bool may_move = host.free_bytes >= reclaimer->awaited_free_bytes;
	int more = 0;

	if (!reclaimer->is_untidy && may_move &&
	    volume->reclaim->waste.held_bytes)
		reclaimer->is_untidy = would_move(volume, RECLAIM_IDLE);
	if (reclaimer->is_untidy && is_idle) {
		more = tidy(reclaimer);
		may_move = true;
	}
	/* A full host does not wait for writers, who may never pause. */
	if (wanted && may_move && would_move(volume, RECLAIM_DISK_FULL))
		more = work(
			volume, RECLAIM_DISK_FULL,
			commit_last(volume)->dead_bytes -
				MIN(commit_last(volume)->dead_bytes, wanted));
	if (may_move)
		reclaimer->awaited_free_bytes =
			io_is_full(more)
				? waste_host_space(volume).free_bytes + MIB
				: 0;
	log_linked(reclaimer);
	reclaimer->looked_ns = monotonic_ns();
}

/* When the next look is due, or NO_DEADLINE if none is needed. */
static int64_t due_ns(const struct reclaimer *reclaimer)
{
	const struct volume *volume = reclaimer->volume;
	int64_t watch_ns =
		reclaimer->looked_ns +
		MAX(IDLE_NS, (int64_t)volume->reclaim->waste.note_count *
				     WATCH_NS_PER_PACK);

	if (commit_last(volume)->dead_bytes < WATCHED_BYTES_MIN ||
	    volume_is_latched(volume))
		return reclaimer->is_untidy ? idle_ns(reclaimer) : 0;
	return reclaimer->is_untidy ? MIN(idle_ns(reclaimer), watch_ns)
				    : watch_ns;
}

void *reclaimer_thread(void *arg)
{
	struct volume *volume = arg;
	struct reclaimer *reclaimer = volume->reclaimer;

	volume_enter(volume);
	while (!volume_is_stopping(volume)) {
		int64_t due = due_ns(reclaimer);

		if (reclaimer->state == RECLAIMER_CALLED)
			work(volume, RECLAIM_BUSY, 0);
		else if (due == NO_DEADLINE || monotonic_ns() < due)
			volume_wait(volume, &reclaimer->wake, due);
		else
			look(reclaimer);
	}
	volume_leave(volume, 0);
	return NULL;
}
