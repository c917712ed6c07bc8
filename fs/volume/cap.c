#include "fs/volume/cap.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "fs/store/reserve.h"
#include "fs/volume/kept.h"

/* With this much reserve, a store that had none can at least delete. */
#define FIRST_RESERVE_BYTES MIB

/*
 * A store that was left at its cap may measure a little more when it is next
 * opened. The quota has that much slack.
 */
#define TOLERATED_BYTES (QUOTA_SLACK_BYTES / 2)

struct caps {
	/* The mutex orders changes. It is taken before the baton. */
	pthread_mutex_t mutex;
	_Atomic uint64_t mount_bytes, stored_bytes;
	atomic_bool is_exceeded;
	bool has_limit; /* the quota has one */
};

struct caps *caps_new(void)
{
	struct caps *caps = malloc(sizeof(*caps));

	if (caps)
		*caps = (struct caps){ .mutex = PTHREAD_MUTEX_INITIALIZER };
	return caps;
}

void caps_free(struct caps *caps)
{
	free(caps);
}

int cap_parse(const char *text, uint64_t *bytes_out, struct why *why)
{
	uint64_t bytes = CAP_OFF;

	if (strcasecmp(text, "off") != 0 && size_parse(text, &bytes))
		return why_set(why, -EINVAL,
			       "bad size '%s'; choose off, or a size such as"
			       " 500M or 1.5T",
			       text);
	if (bytes < CAP_BYTES_MIN)
		return why_set(why, -EINVAL,
			       "the size '%s' is too small, since a store keeps"
			       " a reserve of %u MiB; choose off, or at least"
			       " %uM",
			       text, (unsigned)(RESERVE_BYTES / MIB),
			       (unsigned)(CAP_BYTES_MIN / MIB));
	*bytes_out = bytes;
	return 0;
}

struct cap volume_get_cap(struct volume *volume)
{
	uint64_t mount = volume->caps->mount_bytes;
	uint64_t stored = volume->caps->stored_bytes;

	/* A mounted backup has no packs on this machine. */
	if (mount == CAP_OFF || volume->store->pack_source)
		return (struct cap){ 0, stored, mount };
	return (struct cap){ mount ?: stored, stored, mount };
}

struct usage {
	uint64_t bytes;
	uint64_t reserve_bytes; /* which are among those */
};

static int measure(struct volume *volume, struct usage *out)
{
	out->reserve_bytes = io_disk_bytes(volume->store->dir_fd, RESERVE_FILE);
	return quota_measure(volume->quota, &out->bytes);
}

static uint64_t with_reserve(struct usage usage, uint64_t reserve_bytes)
{
	return usage.bytes + reserve_bytes -
	       MIN(reserve_bytes, usage.reserve_bytes);
}

/* Needs the mutex. Gives the quota a limit for the cap. */
static int apply(struct volume *volume)
{
	struct caps *caps = volume->caps;
	uint64_t cap = volume_get_cap(volume).bytes;
	struct usage usage = { 0 };

	/* The quota counts only under a limit, and this one refuses nothing. */
	if (cap && !caps->has_limit)
		quota_set_limit(volume->quota, INT64_MAX);
	caps->has_limit = cap;

	int err =
		cap && !volume->store->read_only ? measure(volume, &usage) : 0;
	if (err)
		return err;
	caps->is_exceeded = cap && with_reserve(usage, FIRST_RESERVE_BYTES) >
					   cap + TOLERATED_BYTES;
	quota_set_limit(volume->quota,
			caps->is_exceeded ? with_reserve(usage, RESERVE_BYTES)
					  : cap ?: QUOTA_NONE);
	return 0;
}

/* Needs the mutex. Changes nothing on failure. */
static int change(struct volume *volume, _Atomic uint64_t *cap, uint64_t bytes)
{
	uint64_t old = atomic_exchange(cap, bytes);
	int err = old == bytes ? 0 : apply(volume);

	if (err) {
		*cap = old;
		apply(volume);
	}
	return err;
}

int cap_begin(struct volume *volume, const struct bounds *mount)
{
	uint64_t stored = meta_counters(volume->meta)->of[COUNTER_CAP_BYTES];

	/* A value with no meaning here counts as not set. */
	if (stored >= CAP_BYTES_MIN && stored <= INT64_MAX)
		volume->caps->stored_bytes = stored;
	volume->caps->mount_bytes = mount->cap_bytes;
	kept_set_free_bytes(volume, mount->keep_free_bytes);
	return apply(volume);
}

struct bounds volume_get_bounds(struct volume *volume)
{
	return (struct bounds){ volume->caps->mount_bytes,
				kept_free_bytes(volume) };
}

int volume_override_bounds(struct volume *volume, const struct bounds *mount)
{
	pthread_mutex_lock(&volume->caps->mutex);
	int err = change(volume, &volume->caps->mount_bytes, mount->cap_bytes);
	if (!err)
		kept_set_free_bytes(volume, mount->keep_free_bytes);
	pthread_mutex_unlock(&volume->caps->mutex);
	return err;
}

static int write_cap(struct meta *meta, void *bytes)
{
	int err = meta_begin(meta);

	if (err)
		return err;
	meta_counters(meta)->of[COUNTER_CAP_BYTES] = *(uint64_t *)bytes;
	return meta_commit(meta, 0);
}

int volume_store_cap(struct volume *volume, uint64_t bytes)
{
	struct caps *caps = volume->caps;

	if (volume->store->read_only)
		return -EROFS;
	pthread_mutex_lock(&caps->mutex);
	uint64_t old = caps->stored_bytes;
	/* This comes first, since the commit may need the room that it adds. */
	int err = change(volume, &caps->stored_bytes, bytes);
	if (!err)
		err = volume_with_meta(volume, write_cap, &bytes);
	if (err)
		change(volume, &caps->stored_bytes, old);
	pthread_mutex_unlock(&caps->mutex);
	return err;
}

bool cap_is_exceeded(struct volume *volume)
{
	struct caps *caps = volume->caps;
	struct usage usage;

	if (!caps->is_exceeded)
		return false;
	volume_leave(volume, 0);
	pthread_mutex_lock(&caps->mutex);
	if (caps->is_exceeded && !measure(volume, &usage) &&
	    with_reserve(usage, RESERVE_BYTES) <= volume_get_cap(volume).bytes)
		apply(volume);
	pthread_mutex_unlock(&caps->mutex);
	volume_enter(volume);
	return caps->is_exceeded;
}
