#include "fs/scan/page_map.h"

static uint64_t end_of(const struct meta_extent *extent)
{
	return extent->page + extent->count;
}

/*
 * Loads the extents from the start of the slot's segment. No extent crosses a
 * segment boundary, and the array can hold all those of one segment.
 */
static int load_extents(struct page_map *map, struct page_slot slot)
{
	uint64_t first_page = slot.page - slot.page % SEGMENT_PAGES;
	int count = meta_extent_list(map->db, slot.ino, first_page, UINT64_MAX,
				     map->extents, SEGMENT_PAGES);

	map->ino = count < 0 ? 0 : slot.ino;
	map->first_page = first_page;
	map->end_page = count < SEGMENT_PAGES
				? UINT64_MAX
				: end_of(&map->extents[count - 1]);
	map->count = count;
	map->at = 0;
	return MIN(count, 0);
}

/*
 * Moves `at` to the first extent that ends after `slot`. Returns 0 if there is
 * none.
 */
static int seek_extent(struct page_map *map, struct page_slot slot)
{
	if (slot.ino != map->ino || slot.page < map->first_page ||
	    slot.page >= map->end_page) {
		int err = load_extents(map, slot);

		if (err)
			return err;
	}
	while (map->at && end_of(&map->extents[map->at - 1]) > slot.page)
		map->at--;
	while (map->at < map->count &&
	       end_of(&map->extents[map->at]) <= slot.page)
		map->at++;
	return map->at < map->count;
}

/* Returns 0 for a run that is lost, or that died after its extent was read. */
static int load_run(struct page_map *map, uint64_t id)
{
	if (id == RUN_LOST || id == map->run.id)
		return id != RUN_LOST;

	int err = meta_run_get(map->db, id, &map->run);
	if (!err)
		return 1;
	map->run.id = RUN_LOST;
	return err == -ENOENT ? 0 : err;
}

struct mapped_page mapped_page_of(const struct meta_run *run, unsigned index,
				  struct page_slot slot)
{
	return (struct mapped_page){ .slot = slot,
				     .ref = { run->id, index },
				     .info = run->pages[index],
				     .pack = run->pack,
				     .effort = run->effort,
				     .shared = run->shared >> index & 1 };
}

int page_map_find(struct page_map *map, struct page_slot slot,
		  uint64_t end_page, struct mapped_page *out)
{
	const struct meta_run *run = &map->run;

	for (; slot.page < end_page; slot.page++) {
		int found = seek_extent(map, slot);

		if (found <= 0)
			return found;

		const struct meta_extent *extent = &map->extents[map->at];
		slot.page = MAX(slot.page, extent->page);
		found = slot.page < end_page ? load_run(map, extent->run) : 0;
		if (found < 0)
			return found;
		if (!found) {
			slot.page = end_of(extent) - 1;
			continue;
		}

		unsigned index = extent->index + (slot.page - extent->page);
		if (run->pages[index].codec == CODEC_ZERO)
			continue;
		*out = mapped_page_of(run, index, slot);
		return 1;
	}
	return 0;
}
