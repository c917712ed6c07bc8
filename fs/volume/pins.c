#include "fs/volume/pins.h"

#include <assert.h>
#include <stdlib.h>

#include "base/array.h"
#include "fs/volume/commit.h"
#include "fs/volume/reclaim.h"
#include "fs/volume/reclaimer.h"

struct pack_pins {
	struct volume *volume;
	struct array packs; /* of struct meta_pack, in order of id */
	size_t given;	    /* by pins_next() */

	/* Under the volume's lock. */
	LIST_ENTRY(pack_pins) link;
	size_t unpinned; /* how many of the first packs */
};

static int list_live_packs(struct meta_db *db, struct array *out)
{
	struct meta_pack pack = { 0 };
	int found;

	while ((found = meta_pack_list(db, pack.id, &pack, 1)) > 0)
		if (pack.live_bytes && array_add(out, &pack, sizeof(pack)))
			return -ENOMEM;
	return found;
}

int pins_open(struct volume *volume, const struct volume_view *frozen,
	      struct pack_pins **out)
{
	/* The view keeps its packs from being deleted until they are pinned. */
	assert(frozen->frozen);

	struct pack_pins *pins = calloc(1, sizeof(*pins));
	if (!pins)
		return -ENOMEM;

	int err = list_live_packs(frozen->db, &pins->packs);
	if (err) {
		free(pins->packs.items);
		free(pins);
		return err;
	}
	pins->volume = volume;
	volume_enter(volume);
	LIST_INSERT_HEAD(&volume->reclaim->pins, pins, link);
	volume_leave(volume, 0);
	*out = pins;
	return 0;
}

/* Needs the lock. Tells reclaim, since a pack may have died while pinned. */
static void unpin_first(struct pack_pins *pins, size_t count)
{
	struct volume *volume = pins->volume;

	if (count == pins->unpinned)
		return;
	pins->unpinned = count;
	if (!commit_last(volume)->dead_bytes || volume->store->read_only)
		return;
	reclaimer_tidy_later(volume);
	if (count == pins->packs.count)
		reclaimer_call(volume);
}

const struct meta_pack *pins_next(struct pack_pins *pins)
{
	const struct meta_pack *packs = pins->packs.items;

	volume_enter(pins->volume);
	unpin_first(pins, pins->given);
	volume_leave(pins->volume, 0);
	return pins->given < pins->packs.count ? &packs[pins->given++] : NULL;
}

void pins_close(struct pack_pins *pins)
{
	if (!pins)
		return;
	volume_enter(pins->volume);
	unpin_first(pins, pins->packs.count);
	LIST_REMOVE(pins, link);
	volume_leave(pins->volume, 0);
	free(pins->packs.items);
	free(pins);
}

static int compare_id(const void *key, const void *item)
{
	uint64_t a = *(const uint64_t *)key;
	uint64_t b = ((const struct meta_pack *)item)->id;

	return (a > b) - (a < b);
}

bool pack_is_pinned(const struct volume *volume, uint64_t id)
{
	const struct pack_pins *pins;

	LIST_FOREACH(pins, &volume->reclaim->pins, link)
	{
		const struct meta_pack *packs = pins->packs.items;
		size_t count = pins->packs.count - pins->unpinned;

		if (count && bsearch(&id, packs + pins->unpinned, count,
				     sizeof(*packs), compare_id))
			return true;
	}
	return false;
}
