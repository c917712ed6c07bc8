#include "fs/store/pack_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "fs/store/packs.h"

/* Of the limit on descriptors. Some fifty threads may be reading at once. */
enum { KEPT_SHARE = 8, READER_SHARE = 128 };

void pack_files_init(struct pack_files *files, int dir_fd)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);

	unsigned most = MIN(limit.rlim_cur, (rlim_t)1 << 20);
	*files = (struct pack_files){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.dir_fd = dir_fd,
		.pins_max = MAX(most / READER_SHARE, 2U),
		.count_max = MIN(most / KEPT_SHARE, (unsigned)PACK_FILES_KEPT),
	};
}

static struct pack_file *take_out(struct pack_files *files,
				  struct pack_file **link)
{
	struct pack_file *file = *link;

	*link = file->next;
	files->count--;
	return file;
}

/* A pinned file stays, or a read that alternates would open it many times. */
static void drop_idle(struct pack_files *files, struct pack_file **link)
{
	while (*link)
		if ((*link)->pins == 1)
			pack_file_unpin(take_out(files, link));
		else
			link = &(*link)->next;
}

/* Until fewer than `count` files are kept, or all are pinned. */
static void drop_below(struct pack_files *files, unsigned count)
{
	for (size_t i = 0; i < PACK_FILES_KEPT && files->count >= count; i++)
		drop_idle(files, &files->kept[files->hand++ % PACK_FILES_KEPT]);
}

void pack_files_destroy(struct pack_files *files)
{
	drop_below(files, 0);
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

	drop_below(files, files->count_max);

	int fd = io_open(files->dir_fd, pack_name(id).text, O_RDONLY);
	if (fd == -EMFILE || fd == -ENFILE) {
		drop_below(files, 0);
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
	files->count++;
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
	struct pack_file *file = *link ? take_out(files, link) : NULL;

	pthread_mutex_unlock(&files->lock);
	pack_file_unpin(file);
	return err;
}
