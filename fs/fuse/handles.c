#include "fs/fuse/handles.h"

#include <fcntl.h>
#include <stdlib.h>

static struct open_file *find_or_add(struct handles *handles, uint64_t ino)
{
	struct open_file *file;

	while ((file = (struct open_file *)tree_find(&handles->files, ino,
						     0)) &&
	       file->is_being_filled)
		pthread_cond_wait(&handles->filled, &handles->lock);
	if (file)
		return file;
	file = calloc(1, sizeof(*file));
	if (file)
		tree_add(&handles->files, &file->node, ino, 0);
	return file;
}

static void attach(struct open_file *file, struct handle *handle, int access,
		   bool may_be_direct)
{
	handle->file = file;
	handle->is_direct =
		may_be_direct && access == O_WRONLY && !file->cached_handles;
	handle->is_mappable = access == O_RDWR;
	file->direct_handles += handle->is_direct;
	file->cached_handles += !handle->is_direct;
	file->mappable_handles += handle->is_mappable;
	if (file->direct_handles && file->cached_handles)
		file->is_shared = true;
}

struct handle *handle_open(struct handles *handles, uint64_t ino, int flags,
			   bool may_be_direct)
{
	struct handle *handle = calloc(1, sizeof(*handle));

	if (!handle)
		return NULL;
	pthread_mutex_lock(&handles->lock);
	struct open_file *file = find_or_add(handles, ino);
	if (file) {
		uint32_t *known =
			&handles->cached_inos[ino % HANDLES_REMEMBERED];

		attach(file, handle, flags & O_ACCMODE, may_be_direct);
		handle->is_first = *known != (uint32_t)ino;
		*known = handle->is_direct ? 0 : ino;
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

	pthread_mutex_lock(&handles->lock);
	tree_remove(&handles->handles, &handle->node);
	file->direct_handles -= handle->is_direct;
	file->cached_handles -= !handle->is_direct;
	file->mappable_handles -= handle->is_mappable;
	if (!file->direct_handles && !file->cached_handles) {
		tree_remove(&handles->files, &file->node);
		free(file);
	}
	pthread_mutex_unlock(&handles->lock);
	free(handle);
}

bool handles_may_be_mapped(struct handles *handles, uint64_t ino)
{
	pthread_mutex_lock(&handles->lock);
	const struct open_file *file =
		(struct open_file *)tree_find(&handles->files, ino, 0);
	bool may_be = file && file->mappable_handles;
	pthread_mutex_unlock(&handles->lock);
	return may_be;
}

bool handle_begin_fill(struct handles *handles, struct handle *handle)
{
	struct open_file *file = handle->file;

	pthread_mutex_lock(&handles->lock);
	bool is_alone = file->cached_handles == 1 && !file->direct_handles;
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
}
