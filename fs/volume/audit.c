#include "fs/volume/audit.h"

#include "base/checks.h"
#include "fs/volume/segments.h"

/* These depend on the inodes alone. */
static const enum counter inode_counters[] = { COUNTER_INODES, COUNTER_FILES,
					       COUNTER_LOGICAL_BYTES,
					       COUNTER_PAGES + CODEC_ZERO };

static void count_inodes(const struct cached_list *list,
			 struct meta_counters *sums)
{
	const struct cached *object;

	TAILQ_FOREACH (object, list, link)
		if (object->kind == CACHED_INODE)
			meta_inode_count(&((const struct inode *)object)->row,
					 1, sums);
}

/* Clean inodes count too, so one that was changed behind V1's back shows. */
void audit_swap(struct volume *volume)
{
	struct cache *cache = &volume->cache;
	struct meta_counters now = { 0 };

	if (!is_test_build())
		return;
	count_inodes(&cache->clean, &now);
	count_inodes(&volume->epochs.closing->changed, &now);
	for (int i = 0; i < COUNTER_COUNT; i++)
		cache->closing.of[i] = now.of[i] - cache->committed.of[i];
}

/* Returns how many of its slots hold dirty pages. */
static size_t check_slots(const struct segment *segment)
{
	size_t dirty_pages = 0;

	for (size_t i = 0; i < SEGMENT_PAGES; i++) {
		const struct dirty_page *page = slot_dirty(segment->slots[i]);

		if (!page)
			continue;
		assert(segment->cached.epoch); /* V1 */
		assert(page->slot == &segment->slots[i] && !page->closing_slot);
		dirty_pages++;
	}
	return dirty_pages;
}

static void check_clean(const struct cache *cache)
{
	const struct cached *object;
	uint64_t bytes = 0;

	TAILQ_FOREACH (object, &cache->clean, link) {
		assert(!object->epoch);
		if (object->kind == CACHED_SEGMENT)
			check_slots((const struct segment *)object);
		bytes += object->bytes;
	}
	assert(bytes == cache->clean_bytes);
}

static void check_open(const struct epoch *epoch)
{
	const struct cached *object;
	const struct dirty_page *page;
	size_t objects = 0, mapped_pages = 0, queued_pages = 0;

	TAILQ_FOREACH (object, &epoch->changed, link) {
		assert(object->epoch == epoch);
		if (object->kind == CACHED_SEGMENT)
			mapped_pages +=
				check_slots((const struct segment *)object);
		objects++;
	}
	TAILQ_FOREACH (object, &epoch->runs, link)
		objects++;
	TAILQ_FOREACH (object, &epoch->moves, link)
		objects++;
	TAILQ_FOREACH (page, &epoch->queue, link)
		queued_pages++;
	assert(queued_pages == epoch->queued_pages - epoch->deferred_pages);
	TAILQ_FOREACH (page, &epoch->deferred_queue, link)
		queued_pages++;
	/* A change of the store's policy counts, but is on no list. */
	assert(objects == epoch->objects ||
	       (epoch->changes_policy && objects < epoch->objects));
	assert(queued_pages == epoch->queued_pages);
	assert(mapped_pages <= epoch->unencoded_pages);
}

void audit_commit(struct volume *volume, const struct meta_counters *before,
		  const struct meta_counters *after)
{
	struct cache *cache = &volume->cache;

	if (!is_test_build())
		return;
	for (size_t i = 0; i < ARRAY_COUNT(inode_counters); i++) {
		enum counter at = inode_counters[i];

		assert(after->of[at] - before->of[at] == cache->closing.of[at]);
		cache->committed.of[at] += cache->closing.of[at];
	}
	check_clean(cache);
	check_open(volume->epochs.open);
}
