#include "fs/fuse/kernel_cache.h"

#include <string.h>

/*
 * Once this many ranges are tracked, a file that needs another one is marked as
 * cached from start to end. That bounds the memory used.
 */
enum { RANGES_MAX = 1 << 18 };

static bool has_any(struct kernel_cache *cache, uint64_t ino)
{
	struct range found;

	return ranges_find(&cache->pages, ino, RANGE_ALL, &found);
}

static void add(struct kernel_cache *cache, uint64_t ino, struct range pages)
{
	pthread_mutex_lock(&cache->lock);
	if (cache->pages.count >= RANGES_MAX && has_any(cache, ino))
		pages = (struct range){ 0, FILE_BYTES_MAX / PAGE_BYTES };
	if (ranges_add(&cache->pages, ino, pages))
		cache->is_everything = true;
	pthread_mutex_unlock(&cache->lock);
}

void kernel_cache_note_bytes(struct kernel_cache *cache, uint64_t ino,
			     uint64_t offset, const void *bytes, size_t size)
{
	static const uint8_t zeros[PAGE_BYTES];
	struct range holes = { offset / PAGE_BYTES, offset / PAGE_BYTES };

	for (size_t done = 0, part; done < size; done += part) {
		part = MIN(size - done,
			   PAGE_BYTES - (offset + done) % PAGE_BYTES);
		if (memcmp((const uint8_t *)bytes + done, zeros, part) != 0) {
			if (holes.first < holes.end)
				add(cache, ino, holes);
			holes.first = holes.end + 1;
		}
		holes.end++;
	}
	if (holes.first < holes.end)
		add(cache, ino, holes);
}

static void add_edge(struct kernel_cache *cache, uint64_t ino, uint64_t offset)
{
	uint64_t page = offset / PAGE_BYTES;

	if (offset % PAGE_BYTES)
		add(cache, ino, (struct range){ page, page + 1 });
}

void kernel_cache_note_zeroing(struct kernel_cache *cache, uint64_t ino,
			       struct range bytes)
{
	add_edge(cache, ino, bytes.first);
	add_edge(cache, ino, bytes.end);
}

void kernel_cache_note_zeroed(struct kernel_cache *cache, uint64_t ino,
			      struct range bytes)
{
	pthread_mutex_lock(&cache->lock);
	ranges_remove(&cache->pages, ino,
		      (struct range){ howmany(bytes.first, PAGE_BYTES),
				      bytes.end / PAGE_BYTES });
	pthread_mutex_unlock(&cache->lock);
}

bool kernel_cache_find_holes(struct kernel_cache *cache, uint64_t ino,
			     struct range *pages)
{
	struct range found = *pages;

	pthread_mutex_lock(&cache->lock);
	bool has_found = cache->is_everything ||
			 ranges_find(&cache->pages, ino, *pages, &found);
	pthread_mutex_unlock(&cache->lock);
	pages->first = MAX(pages->first, found.first);
	pages->end = MIN(pages->end, found.end);
	return has_found;
}

void kernel_cache_note_move(struct kernel_cache *cache, uint64_t directory)
{
	add(cache, directory, (struct range){ 0, 1 });
}

bool kernel_cache_take_move(struct kernel_cache *cache, uint64_t directory)
{
	pthread_mutex_lock(&cache->lock);
	bool has_moved = cache->is_everything || has_any(cache, directory);
	ranges_remove(&cache->pages, directory, RANGE_ALL);
	pthread_mutex_unlock(&cache->lock);
	return has_moved;
}

void kernel_cache_forget(struct kernel_cache *cache, struct volume *volume,
			 uint64_t ino)
{
	pthread_mutex_lock(&cache->lock);
	if (has_any(cache, ino) && !files_is_held(volume, ino))
		ranges_remove(&cache->pages, ino, RANGE_ALL);
	pthread_mutex_unlock(&cache->lock);
}
