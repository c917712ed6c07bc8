#include "fs/fuse/handles.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/blocking.h"
#include "fs/volume/bounds.h"

static struct open_file *find_or_add(struct handles *handles, uint64_t ino)
{
	struct open_file *file;

	while ((file = (struct open_file *)tree_find(&handles->files, ino,
						     0)) &&
	       file->is_being_filled) {
		blocking_before_wait();
		pthread_cond_wait(&handles->filled, &handles->lock);
	}
	if (file)
		return file;
	file = calloc(1, sizeof(*file));
	if (file)
		tree_add(&handles->files, &file->node, ino, 0);
	return file;
}

/* `step` is 1 for a handle that opens, and -1 for one that closes. */
static void count(struct handles *handles, const struct handle *handle,
		  int step)
{
	struct handle_counts *counts = &handle->file->counts;

	counts->all += step;
	counts->writable += step * handle->is_writable;
	counts->mappable += step * handle->is_mappable;
	handles->mappable += step * handle->is_mappable;
}

struct handle *handle_open(struct handles *handles, uint64_t ino, int flags)
{
	struct handle *handle = calloc(1, sizeof(*handle));
	bool is_write_only = (flags & O_ACCMODE) == O_WRONLY;

	if (!handle)
		return NULL;
	readahead_init(&handle->readahead, &handles->readahead_windows);
	handle->is_writable = (flags & O_ACCMODE) != O_RDONLY;
	handle->is_mappable = (flags & O_ACCMODE) == O_RDWR;
	pthread_mutex_lock(&handles->lock);
	struct open_file *file = find_or_add(handles, ino);
	if (file) {
		uint32_t *known =
			&handles->cached_inos[ino % HANDLES_REMEMBERED];

		handle->file = file;
		handle->losses_before = file->losses;
		count(handles, handle, 1);
		file->writable_opens += handle->is_writable;
		if (handle->is_mappable && bounds_acts_for_user())
			file->is_mapped_by_user = true;
		handle->is_first = *known != (uint32_t)ino;
		/*
		 * The kernel does not cache a partly written page, so the next
		 * reader of this file should fill the cache again.
		 */
		*known = is_write_only ? 0 : ino;
		tree_add(&handles->handles, &handle->node, (uintptr_t)handle,
			 0);
	}
	pthread_mutex_unlock(&handles->lock);
	if (file)
		return handle;
	free(handle);
	return NULL;
}

void handle_close(struct handles *handles, struct handle *handle)
{
	struct open_file *file = handle->file;

	readahead_destroy(&handle->readahead);
	pthread_mutex_lock(&handles->lock);
	tree_remove(&handles->handles, &handle->node);
	count(handles, handle, -1);
	if (!file->counts.all) {
		tree_remove(&handles->files, &file->node);
		ranges_clear(&file->promised);
		free(file);
	}
	pthread_mutex_unlock(&handles->lock);
	free(handle);
}

struct handle_counts handles_of(struct handles *handles, uint64_t ino)
{
	pthread_mutex_lock(&handles->lock);
	const struct open_file *file =
		(struct open_file *)tree_find(&handles->files, ino, 0);
	struct handle_counts counts =
		file ? file->counts : (struct handle_counts){ 0 };
	pthread_mutex_unlock(&handles->lock);
	return counts;
}

bool handles_is_one_open(struct handles *handles)
{
	pthread_mutex_lock(&handles->lock);
	const struct tree_node *root = RB_ROOT(&handles->handles);
	bool is_one = root && !RB_LEFT(root, links) && !RB_RIGHT(root, links);
	pthread_mutex_unlock(&handles->lock);
	return is_one;
}

uint64_t handle_file_version(struct handles *handles,
			     const struct handle *handle)
{
	const struct open_file *file = handle->file;

	pthread_mutex_lock(&handles->lock);
	uint64_t version = file->counts.writable ? 0 : file->writable_opens + 1;
	pthread_mutex_unlock(&handles->lock);
	return version;
}

void handles_note_promised(struct handles *handles, struct open_file *file,
			   struct range pages)
{
	pthread_mutex_lock(&handles->lock);
	ranges_add(&file->promised, 0, pages);
	pthread_mutex_unlock(&handles->lock);
}

bool handles_was_promised(struct handles *handles, struct open_file *file,
			  uint64_t page)
{
	struct range found = { page, page + 1 };

	pthread_mutex_lock(&handles->lock);
	bool was_promised = ranges_find(&file->promised, 0, found, &found);
	pthread_mutex_unlock(&handles->lock);
	return was_promised;
}

bool handles_note_loss(struct handles *handles, uint64_t ino)
{
	struct range range = { ino, ino + 1 }, found;

	pthread_mutex_lock(&handles->lock);
	bool is_first = !ranges_find(&handles->lost, 0, range, &found);
	ranges_add(&handles->lost, 0, range);
	pthread_mutex_unlock(&handles->lock);
	return is_first;
}

bool handle_begin_fill(struct handles *handles, struct handle *handle)
{
	struct open_file *file = handle->file;

	pthread_mutex_lock(&handles->lock);
	bool is_alone = file->counts.all == 1;
	file->is_being_filled |= is_alone;
	pthread_mutex_unlock(&handles->lock);
	return is_alone;
}

void handle_end_fill(struct handles *handles, struct handle *handle)
{
	pthread_mutex_lock(&handles->lock);
	handle->file->is_being_filled = false;
	pthread_cond_broadcast(&handles->filled);
	pthread_mutex_unlock(&handles->lock);
}

void handles_close_all(struct handles *handles)
{
	struct handle *handle;

	while ((handle = (struct handle *)tree_any(&handles->handles)))
		handle_close(handles, handle);
	ranges_clear(&handles->lost);
}
