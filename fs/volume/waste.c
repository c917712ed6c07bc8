#include "fs/volume/waste.h"

#include <stdlib.h>
#include <string.h>

#include "base/sharing.h"
#include "fs/volume/pins.h"
#include "fs/volume/readers.h"
#include "fs/volume/reclaim.h"

/*
 * Whether a pack is linked is remembered for this long times the number of
 * notes. So probing takes a small share of the time, however large the store.
 */
#define PROBE_KEPT_NS MS_NS

enum { LIST_PACKS = 256 };

static struct pack_note *find_note(struct waste *waste, uint64_t id)
{
	struct tree_node *node = tree_find(&waste->notes, id, 0);

	return node ? CONTAINER_OF(node, struct pack_note, node) : NULL;
}

struct pack_note *waste_note(struct waste *waste, uint64_t id)
{
	struct pack_note *note = find_note(waste, id);

	if (!note && (note = calloc(1, sizeof(*note)))) {
		tree_add(&waste->notes, &note->node, id, 0);
		waste->note_count++;
	}
	return note;
}

void waste_forget(struct waste *waste, uint64_t id)
{
	struct pack_note *note = find_note(waste, id);

	if (!note)
		return;
	waste->held_bytes -= note->held_bytes;
	waste->note_count--;
	tree_remove(&waste->notes, &note->node);
	free(note);
}

void waste_clear(struct waste *waste)
{
	for (struct tree_node *node; (node = tree_any(&waste->notes));)
		waste_forget(waste, node->major);
}

int waste_each_pack(struct volume *volume,
		    int (*visit)(struct volume *volume,
				 const struct meta_pack *pack, void *arg),
		    void *arg)
{
	struct meta_pack packs[LIST_PACKS];

	for (uint64_t after_id = 0;; after_id = packs[LIST_PACKS - 1].id) {
		struct meta_db *db = reader_begin(volume);
		int count = meta_pack_list(db, after_id, packs, LIST_PACKS);
		int result = MIN(count, 0);

		reader_end(volume, db);
		for (int i = 0; !result && i < count; i++)
			result = visit(volume, &packs[i], arg);
		if (result || count < LIST_PACKS)
			return result;
	}
}

static uint32_t linked_bytes(struct volume *volume, uint64_t id)
{
	volume_leave(volume, 0);
	uint64_t bytes =
		sharing_bytes(volume->store->packs_fd, pack_name(id).text);
	volume_enter(volume);
	return MIN(bytes, (uint64_t)PACK_BYTES);
}

/*
 * Moving a linked pack frees nothing on the host, but it does make room under
 * the cap. That is worth a copy once the cap is near and the host has room.
 */
static bool is_cap_nearer(struct volume *volume)
{
	if (!volume_get_cap(volume).bytes)
		return false;
	volume_leave(volume, 0);
	bool is_nearer = quota_room(volume->quota) < PACK_BYTES &&
			 kept_usable_space(volume).available_bytes >
				 (uint64_t)RESERVE_BYTES + PACK_BYTES;
	volume_enter(volume);
	return is_nearer;
}

void waste_probe(struct volume *volume, struct pack_note *note)
{
	note->linked_bytes = linked_bytes(volume, note->node.major);
	if (note->linked_bytes && is_cap_nearer(volume))
		note->linked_bytes = 0;
	note->probed_ns = monotonic_ns();
}

static uint32_t dead_bytes(const struct meta_pack *pack)
{
	return pack->bytes - MIN(pack->bytes, pack->live_bytes);
}

/* What the host would gain if the pack were moved and deleted. */
static uint32_t gain_bytes(const struct volume *volume,
			   const struct meta_pack *pack,
			   const struct pack_note *note, bool ignore_links)
{
	uint32_t dead = dead_bytes(pack);

	if (note->is_stuck || pack_is_pinned(volume, pack->id))
		return 0;
	return ignore_links ? dead : dead - MIN(dead, note->linked_bytes);
}

bool waste_is_worth_moving(const struct volume *volume,
			   const struct meta_pack *pack,
			   const struct pack_note *note,
			   const struct waste_rules *rules)
{
	uint64_t gain = gain_bytes(volume, pack, note, rules->ignore_links);

	return gain &&
	       100 * gain >= (uint64_t)pack->bytes * rules->pack_percent;
}

static bool is_more_wasteful(const struct meta_pack *a,
			     const struct meta_pack *b)
{
	return (uint64_t)a->live_bytes * b->bytes <
	       (uint64_t)b->live_bytes * a->bytes;
}

static void add_to_plan(struct waste_plan *plan, const struct meta_pack *pack)
{
	int at = plan->count;

	while (at && is_more_wasteful(pack, &plan->packs[at - 1]))
		at--;
	if (at == PLAN_PACKS)
		return;
	plan->count = MIN(plan->count + 1, PLAN_PACKS);
	memmove(&plan->packs[at + 1], &plan->packs[at],
		(plan->count - at - 1) * sizeof(*pack));
	plan->packs[at] = *pack;
}

struct survey {
	const struct waste_rules *rules;
	struct waste_plan *plan;
	int64_t stale_ns; /* a probe from before then is repeated */
	uint64_t linked_bytes;
};

static int survey_pack(struct volume *volume, const struct meta_pack *pack,
		       void *arg)
{
	struct waste *waste = &volume->reclaim->waste;
	struct survey *survey = arg;

	if (!dead_bytes(pack))
		return 0;

	struct pack_note *note = waste_note(waste, pack->id);
	if (!note)
		return -ENOMEM;
	if (!note->probed_ns || note->probed_ns < survey->stale_ns)
		waste_probe(volume, note);
	waste->held_bytes -= note->held_bytes;
	note->held_bytes =
		dead_bytes(pack) - gain_bytes(volume, pack, note, false);
	waste->held_bytes += note->held_bytes;
	if (pack->live_bytes)
		survey->linked_bytes +=
			MIN(note->linked_bytes, dead_bytes(pack));

	if (!pack->live_bytes ||
	    !waste_is_worth_moving(volume, pack, note, survey->rules))
		return 0;
	if (packs_is_active(volume->packs, pack->id))
		survey->plan->should_seal = true;
	else
		add_to_plan(survey->plan, pack);
	return 0;
}

int waste_survey(struct volume *volume, const struct waste_rules *rules,
		 struct waste_plan *out)
{
	struct waste *waste = &volume->reclaim->waste;

	assert(reclaim_is_mine(volume));
	waste->surveyed_ns = monotonic_ns();
	*out = (struct waste_plan){ 0 };

	struct survey survey = {
		.rules = rules,
		.plan = out,
		.stale_ns = waste->surveyed_ns -
			    (int64_t)waste->note_count * PROBE_KEPT_NS,
	};
	int err = waste_each_pack(volume, survey_pack, &survey);

	if (!err)
		waste->linked_bytes = survey.linked_bytes;
	return err;
}

struct host_space waste_host_space(struct volume *volume)
{
	uint64_t cap = volume_get_cap(volume).bytes;

	volume_leave(volume, 0);
	uint64_t room = quota_room(volume->quota);
	struct host_space host = kept_usable_space(volume);
	volume_enter(volume);

	return (struct host_space){
		.bytes = cap ? MIN(cap, host.bytes ?: cap) : host.bytes,
		.free_bytes = MIN(room, host.free_bytes),
		.available_bytes = MIN(room, host.available_bytes),
	};
}

static int count_linked(struct volume *volume, const struct meta_pack *pack,
			void *arg)
{
	struct linked_space *sums = arg;
	uint32_t linked = linked_bytes(volume, pack->id);

	sums->bytes += MIN(linked, pack->bytes);
	sums->dead_bytes += MIN(linked, dead_bytes(pack));
	return 0;
}

int volume_get_linked_space(struct volume *volume, struct linked_space *out)
{
	*out = (struct linked_space){ 0 };
	volume_enter(volume);
	return volume_leave(volume, waste_each_pack(volume, count_linked, out));
}
