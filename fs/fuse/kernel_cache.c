#include "fs/fuse/kernel_cache.h"

#include <string.h>

/*
 * Once this many ranges are tracked, a file that needs another one is marked as
 * cached from start to end. That bounds the memory used.
 */
enum { RANGES_MAX = 1 << 18 };

static bool has_any(struct cached *cached, uint64_t ino)
{
	struct range found;

	return ranges_find(&cached->pages, ino, RANGE_ALL, &found);
}

static void add(struct cached *cached, uint64_t ino, struct range pages)
{
	pthread_mutex_lock(&cached->lock);
	if (cached->pages.count >= RANGES_MAX && has_any(cached, ino))
		pages = (struct range){ 0, FILE_BYTES_MAX / PAGE_BYTES };
	if (ranges_add(&cached->pages, ino, pages))
		cached->is_everything = true;
	pthread_mutex_unlock(&cached->lock);
}

void cached_note_bytes(struct cached *cached, uint64_t ino, uint64_t offset,
		       const void *bytes, size_t size)
{
	static const uint8_t zeros[PAGE_BYTES];
	struct range holes = { offset / PAGE_BYTES, offset / PAGE_BYTES };

	for (size_t done = 0, part; done < size; done += part) {
		part = MIN(size - done,
			   PAGE_BYTES - (offset + done) % PAGE_BYTES);
		if (memcmp((const uint8_t *)bytes + done, zeros, part) != 0) {
			if (holes.first < holes.end)
				add(cached, ino, holes);
			holes.first = holes.end + 1;
		}
		holes.end++;
	}
	if (holes.first < holes.end)
		add(cached, ino, holes);
}

static void add_edge(struct cached *cached, uint64_t ino, uint64_t offset)
{
	uint64_t page = offset / PAGE_BYTES;

	if (offset % PAGE_BYTES)
		add(cached, ino, (struct range){ page, page + 1 });
}

void cached_note_zeroing(struct cached *cached, uint64_t ino,
			 struct range bytes)
{
	add_edge(cached, ino, bytes.first);
	add_edge(cached, ino, bytes.end);
}

void cached_note_zeroed(struct cached *cached, uint64_t ino, struct range bytes)
{
	pthread_mutex_lock(&cached->lock);
	ranges_remove(&cached->pages, ino,
		      (struct range){ howmany(bytes.first, PAGE_BYTES),
				      bytes.end / PAGE_BYTES });
	pthread_mutex_unlock(&cached->lock);
}

bool cached_find_holes(struct cached *cached, uint64_t ino, struct range *pages)
{
	struct range found = *pages;

	pthread_mutex_lock(&cached->lock);
	bool has_found = cached->is_everything ||
			 ranges_find(&cached->pages, ino, *pages, &found);
	pthread_mutex_unlock(&cached->lock);
	pages->first = MAX(pages->first, found.first);
	pages->end = MIN(pages->end, found.end);
	return has_found;
}

void cached_note_move(struct cached *cached, uint64_t directory)
{
	add(cached, directory, (struct range){ 0, 1 });
}

bool cached_take_move(struct cached *cached, uint64_t directory)
{
	pthread_mutex_lock(&cached->lock);
	bool has_moved = cached->is_everything || has_any(cached, directory);
	ranges_remove(&cached->pages, directory, RANGE_ALL);
	pthread_mutex_unlock(&cached->lock);
	return has_moved;
}

void cached_forget(struct cached *cached, struct volume *volume, uint64_t ino)
{
	pthread_mutex_lock(&cached->lock);
	if (has_any(cached, ino) && !files_is_held(volume, ino))
		ranges_remove(&cached->pages, ino, RANGE_ALL);
	pthread_mutex_unlock(&cached->lock);
}
