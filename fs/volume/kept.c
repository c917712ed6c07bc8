#include "fs/volume/kept.h"

#include <stdlib.h>
#include <unistd.h>

#include "fs/volume/backing.h"
#include "fs/volume/budget.h"
#include "fs/volume/commit.h"

/* Users stop this early, which leaves room for the commits of deleting. */
#define MARGIN_BYTES MIB

/*
 * As on a full disk, a rename or a chown is still admitted when data is not,
 * until such changes have added this much.
 */
#define OVERDRAFT_BYTES (2 * MIB)

/* With this much room, the host is asked again only after so long. */
#define AMPLE_BYTES (64 * MIB)
#define TRUSTED_NS (20 * MS_NS)

struct kept {
	bool is_root; /* so the host would give the daemon root's blocks */
	_Atomic uint64_t free_bytes;

	/* The volume's lock guards these. */
	int64_t ample_until_ns;
	uint64_t growing_bytes; /* admitted, and maybe not yet allocated */
	/*
	 * The database's size when users last had room, and their pages since.
	 */
	uint64_t database_bytes, overdrawn_bytes;
};

static _Thread_local bool acts_for_user;

void bounds_act_for_user(bool is_user)
{
	acts_for_user = is_user;
}

bool bounds_acts_for_user(void)
{
	return acts_for_user;
}

struct kept *kept_new(void)
{
	struct kept *kept = malloc(sizeof(*kept));

	if (kept)
		*kept = (struct kept){ .is_root = !geteuid(),
				       .database_bytes = UINT64_MAX };
	return kept;
}

void kept_free(struct kept *kept)
{
	free(kept);
}

uint64_t kept_free_bytes(struct volume *volume)
{
	return volume->kept->free_bytes;
}

void kept_set_free_bytes(struct volume *volume, uint64_t bytes)
{
	volume->kept->free_bytes = bytes;
}

/* Otherwise the host stops the daemon just where users should stop. */
static bool is_needed(const struct kept *kept)
{
	return kept->is_root || kept->free_bytes;
}

static int ask_host(struct volume *volume, bool is_root, struct host_space *out)
{
	struct statvfs host;

	*out = (struct host_space){ 0, INT64_MAX, INT64_MAX };
	if (fstatvfs(volume->store->dir_fd, &host))
		return -errno;
	if (!host.f_blocks)
		return 0;

	uint64_t available = host.f_bavail * host.f_frsize;
	uint64_t kept = volume->kept->free_bytes;

	if (kept || (volume->kept->is_root && host.f_bfree > host.f_bavail))
		kept += MARGIN_BYTES;
	*out = (struct host_space){
		.bytes = host.f_blocks * host.f_frsize,
		.free_bytes =
			is_root ? host.f_bfree * host.f_frsize : available,
		.available_bytes = available - MIN(available, kept),
	};
	return 0;
}

int kept_host_space(struct volume *volume, struct host_space *out)
{
	return ask_host(volume, true, out);
}

struct host_space kept_usable_space(struct volume *volume)
{
	struct host_space host;

	ask_host(volume, volume->kept->is_root, &host);
	return host;
}

uint64_t kept_shortfall(struct volume *volume, uint64_t bytes)
{
	if (!is_needed(volume->kept))
		return 0;

	uint64_t available = kept_usable_space(volume).available_bytes;
	return bytes - MIN(bytes, available);
}

/* What the changes that were admitted will still take from the host. */
static uint64_t pending_bytes(struct volume *volume, enum need need)
{
	uint64_t reserve = budget_needed_bytes(volume, need);

	/* The budget leaves out what the WAL will add to the metadata copy. */
	return volume->kept->growing_bytes + budget_metadata_bytes(volume) +
	       commit_last(volume)->wal_bytes + backing_lack(volume) + reserve -
	       MIN(reserve, space_reserve(volume)->bytes);
}

/* Drops the lock. `bytes` must be counted as pending already. */
static bool has_room(struct volume *volume, enum need need, uint64_t bytes)
{
	struct kept *kept = volume->kept;
	/* Growth that ends while the host is asked may or may not be seen. */
	uint64_t pending = pending_bytes(volume, need);

	volume_leave(volume, 0);
	struct host_space host = kept_usable_space(volume);
	volume_enter(volume);
	kept->ample_until_ns = host.available_bytes > pending + AMPLE_BYTES
				       ? monotonic_ns() + TRUSTED_NS
				       : 0;

	uint64_t database = commit_last(volume)->database_bytes;
	if (host.available_bytes > pending) {
		kept->database_bytes = database;
		kept->overdrawn_bytes = 0;
		return true;
	}
	kept->database_bytes = MIN(kept->database_bytes, database);
	if (need != NEED_TO_ALTER ||
	    database - kept->database_bytes + kept->overdrawn_bytes +
			    budget_metadata_bytes(volume) >
		    OVERDRAFT_BYTES)
		return false;
	kept->overdrawn_bytes += bytes;
	return true;
}

static bool is_bound(const struct volume *volume, enum need need)
{
	return acts_for_user && is_needed(volume->kept) &&
	       (need == NEED_TO_GROW || need == NEED_TO_ALTER);
}

bool kept_admits(struct volume *volume, enum need need)
{
	return !is_bound(volume, need) ||
	       monotonic_ns() < volume->kept->ample_until_ns ||
	       has_room(volume, need, 0);
}

bool kept_begin_growth(struct volume *volume, enum need need, uint64_t bytes)
{
	volume->kept->growing_bytes += bytes;
	if (!is_bound(volume, need) || has_room(volume, need, bytes))
		return true;
	kept_end_growth(volume, bytes);
	return false;
}

void kept_end_growth(struct volume *volume, uint64_t bytes)
{
	volume->kept->growing_bytes -= bytes;
}
