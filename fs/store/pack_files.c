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

void pack_files_destroy(struct pack_files *files)
{
	for (size_t i = 0; i < PACK_FILES_KEPT; i++)
		pack_file_unpin(files->kept[i]);
}

static struct pack_file *open_pack(int dir_fd, uint64_t id)
{
	struct pack_file *file = malloc(sizeof(*file));

	if (!file)
		return NULL;
	*file = (struct pack_file){
		.id = id,
		.fd = io_open(dir_fd, pack_name(id).text, O_RDONLY),
		.pins = 1,
	};
	if (file->fd >= 0)
		return file;
	free(file);
	return NULL;
}

struct pack_file *pack_files_pin(struct pack_files *files, uint64_t id)
{
	struct pack_file **kept = &files->kept[id % PACK_FILES_KEPT];

	pthread_mutex_lock(&files->lock);
	if (!*kept || (*kept)->id != id) {
		pack_file_unpin(*kept);
		*kept = open_pack(files->dir_fd, id);
	}
	struct pack_file *file = *kept;
	if (file)
		file->pins++;
	pthread_mutex_unlock(&files->lock);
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
	struct pack_file **kept = &files->kept[id % PACK_FILES_KEPT];
	struct pack_file *file = NULL;
	int err = io_remove(files->dir_fd, pack_name(id).text);

	pthread_mutex_lock(&files->lock);
	if (*kept && (*kept)->id == id) {
		file = *kept;
		*kept = NULL;
	}
	pthread_mutex_unlock(&files->lock);
	pack_file_unpin(file);
	return err;
}
