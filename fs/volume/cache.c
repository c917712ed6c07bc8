#include "fs/volume/cache.h"

#include <stdlib.h>
#include <string.h>

#include "fs/volume/commit.h"
#include "fs/volume/readers.h"

#define CLEAN_BYTES_MAX (40 * MIB)

static int compare_names(const struct entry *a, const struct entry *b)
{
	uint64_t left = a->cached.node.major, right = b->cached.node.major;

	if (left != right)
		return left < right ? -1 : 1;
	return strcmp(a->name, b->name);
}

RB_GENERATE_INTERNAL(entry_names, entry, by_name, compare_names, /* NOLINT */
		     __attribute__((unused)) static)

void *cache_find(struct cache *cache, enum cached_kind kind, uint64_t major,
		 uint64_t minor)
{
	struct cached *object =
		(struct cached *)tree_find(&cache->trees[kind], major, minor);

	if (!object)
		return NULL;
	object->turn = cache->turn;
	if (!object->epoch) {
		TAILQ_REMOVE(&cache->clean, object, link);
		TAILQ_INSERT_TAIL(&cache->clean, object, link);
	}
	return object;
}

struct entry *cache_find_name(struct cache *cache, uint64_t parent,
			      const char *name)
{
	struct entry key;

	key.cached.node.major = parent;
	*(char *)mempcpy(key.name, name, strnlen(name, NAME_BYTES_MAX)) = '\0';

	struct entry *entry = RB_FIND(entry_names, &cache->names, &key);
	if (entry)
		entry->cached.turn = cache->turn;
	return entry;
}

static void make_clean(struct cache *cache, struct cached *object)
{
	object->epoch = NULL;
	TAILQ_INSERT_TAIL(&cache->clean, object, link);
	cache->clean_bytes += object->bytes;
}

static void unlist_clean(struct cache *cache, struct cached *object)
{
	TAILQ_REMOVE(&cache->clean, object, link);
	cache->clean_bytes -= object->bytes;
}

void cache_add(struct cache *cache, struct cached *object, uint64_t major,
	       uint64_t minor)
{
	object->turn = cache->turn;
	tree_add(&cache->trees[object->kind], &object->node, major, minor);
	if (object->kind == CACHED_ENTRY)
		RB_INSERT(entry_names, &cache->names, (struct entry *)object);
	make_clean(cache, object);
}

static void cached_free(struct cached *object)
{
	if (object->kind == CACHED_INODE)
		meta_inode_release(&((struct inode *)object)->row);
	free(object);
}

void cache_drop(struct cache *cache, struct cached *object)
{
	assert(!object->epoch); /* V1 */
	if (object->kind == CACHED_INODE)
		meta_inode_count(&((struct inode *)object)->row, -1,
				 &cache->committed);
	unlist_clean(cache, object);
	tree_remove(&cache->trees[object->kind], &object->node);
	if (object->kind == CACHED_ENTRY)
		RB_REMOVE(entry_names, &cache->names, (struct entry *)object);
	cached_free(object);
}

void cache_hand_over(struct volume *volume, struct cached *object,
		     struct epoch *epoch, struct cached_list *list)
{
	if (object->epoch)
		TAILQ_REMOVE(&object->epoch->changed, object, link);
	else
		unlist_clean(&volume->cache, object);
	object->epoch = epoch;
	TAILQ_INSERT_TAIL(list, object, link);
	commit_count(volume, epoch, object->bytes);
}

void cache_change(struct volume *volume, struct cached *object)
{
	assert(volume_is_locked(volume));
	/* V2 and V3: the lock has been held since the operation began. */
	assert(volume->cache.admitted_turn == volume->cache.turn);
	assert(object->turn == volume->cache.turn);
	if (object->epoch != volume->epochs.open)
		cache_hand_over(volume, object, volume->epochs.open,
				&volume->epochs.open->changed);
}

static bool is_worth_keeping(const struct cached *object)
{
	/*
	 * Entries are not kept, because the kernel caches names. New runs are
	 * not kept, because the commit leaves out those that nothing maps any
	 * more.
	 */
	if (object->kind == CACHED_INODE)
		return !((const struct inode *)object)->removed;
	return object->kind == CACHED_SEGMENT;
}

static void settle_list(struct volume *volume, struct cached_list *list)
{
	for (struct cached *object = TAILQ_FIRST(list), *next; object;
	     object = next) {
		bool is_entry = object->kind == CACHED_ENTRY;

		next = TAILQ_NEXT(object, link);
		queries_note_change(volume, object->kind, &object->node,
				    is_entry ? ((struct entry *)object)->name
					     : NULL);
		make_clean(&volume->cache, object);
		if (!is_worth_keeping(object))
			cache_drop(&volume->cache, object);
	}
	TAILQ_INIT(list);
}

void cache_settle(struct volume *volume, struct epoch *epoch)
{
	settle_list(volume, &epoch->changed);
	settle_list(volume, &epoch->runs);
}

void cache_resize(struct cache *cache, struct cached *object, uint32_t bytes)
{
	if (object->epoch)
		object->epoch->bytes += bytes - MIN(bytes, object->bytes);
	else
		cache->clean_bytes += (int64_t)bytes - object->bytes;
	object->bytes = bytes;
}

static void evict_to(struct cache *cache, uint64_t bytes)
{
	for (struct cached *object = TAILQ_FIRST(&cache->clean), *next;
	     cache->clean_bytes > bytes; object = next) {
		next = TAILQ_NEXT(object, link);
		cache_drop(cache, object);
	}
}

void cache_evict(struct cache *cache)
{
	evict_to(cache, CLEAN_BYTES_MAX);
}

void cache_clear(struct cache *cache)
{
	evict_to(cache, 0);
}

struct cached *cached_copy(const struct cached *object)
{
	bool is_inode = object->kind == CACHED_INODE;
	size_t size = is_inode ? sizeof(struct inode) : object->bytes;
	struct cached *copy = malloc(size);

	if (!copy)
		return NULL;
	memcpy(copy, object, size);
	if (is_inode && meta_inode_copy(&((struct inode *)copy)->row,
					&((const struct inode *)object)->row)) {
		free(copy);
		return NULL;
	}
	return copy;
}

void cached_list_free(struct cached_list *list)
{
	for (struct cached *object = TAILQ_FIRST(list), *next; object;
	     object = next) {
		next = TAILQ_NEXT(object, link);
		cached_free(object);
	}
	TAILQ_INIT(list);
}
