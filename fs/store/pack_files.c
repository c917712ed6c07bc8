#include "fs/store/pack_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/store/packs.h"

void pack_files_init(struct pack_files *files, int dir_fd)
{
	*files = (struct pack_files){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .dir_fd = dir_fd };
}

static void drop(struct pack_file **link)
{
	struct pack_file *file = *link;

	*link = file->next;
	pack_file_unpin(file);
}

/* A pinned file stays, or a read that alternates would open it many times. */
static void drop_idle(struct pack_file **link)
{
	while (*link)
		if ((*link)->pins == 1)
			drop(link);
		else
			link = &(*link)->next;
}

static void drop_all_idle(struct pack_files *files)
{
	for (size_t i = 0; i < PACK_FILES_KEPT; i++)
		drop_idle(&files->kept[i]);
}

void pack_files_destroy(struct pack_files *files)
{
	drop_all_idle(files);
}

static struct pack_file **find(struct pack_files *files, uint64_t id)
{
	struct pack_file **link = &files->kept[id % PACK_FILES_KEPT];

	while (*link && (*link)->id != id)
		link = &(*link)->next;
	return link;
}

static int keep(struct pack_files *files, uint64_t id)
{
	struct pack_file **place = &files->kept[id % PACK_FILES_KEPT];

	drop_idle(place);

	int fd = io_open(files->dir_fd, pack_name(id).text, O_RDONLY);
	if (fd == -EMFILE) {
		drop_all_idle(files);
		fd = io_open(files->dir_fd, pack_name(id).text, O_RDONLY);
	}
	if (fd < 0)
		return fd;

	struct pack_file *file = malloc(sizeof(*file));
	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	*file = (struct pack_file){
		.id = id, .fd = fd, .pins = 1, .next = *place
	};
	*place = file;
	return 0;
}

struct pack_file *pack_files_pin(struct pack_files *files, uint64_t id)
{
	pthread_mutex_lock(&files->lock);
	int err = *find(files, id) ? 0 : keep(files, id);
	struct pack_file *file = *find(files, id);

	if (file)
		file->pins++;
	pthread_mutex_unlock(&files->lock);
	errno = -err;
	return file;
}

void pack_file_unpin(struct pack_file *file)
{
	if (!file || --file->pins)
		return;
	close(file->fd);
	free(file);
}

int pack_files_delete(struct pack_files *files, uint64_t id)
{
	/* Freeing the blocks is slow, so the last close is outside the lock. */
	int err = io_remove(files->dir_fd, pack_name(id).text);

	pthread_mutex_lock(&files->lock);
	struct pack_file **link = find(files, id);
	struct pack_file *file = *link;

	if (file)
		*link = file->next;
	pthread_mutex_unlock(&files->lock);
	pack_file_unpin(file);
	return err;
}
