#include "fs/store/pack_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "fs/store/packs.h"

/*
 * The limit on descriptors is divided by these, to give how many packs stay
 * open and how many one reader may pin. Some fifty threads may read at once.
 */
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

void pack_files_init_for(struct pack_files *files, const struct store *store)
{
	pack_files_init(files, store->packs_fd);
	files->source = store->pack_source;
}

static struct pack_file *take_out(struct pack_files *files,
				  struct pack_file **link)
{
	struct pack_file *file = *link;

	*link = file->next;
	files->count--;
	return file;
}

/*
 * Closes the files in one bucket that no reader has pinned. Pinned ones stay in
 * the table, or a read that alternates between packs would open them
 * repeatedly.
 */
static void drop_idle(struct pack_files *files, struct pack_file **link)
{
	while (*link)
		if ((*link)->pins == 1)
			pack_file_unpin(take_out(files, link));
		else
			link = &(*link)->next;
}

/* Closes files until fewer than `count` are open, or all are pinned. */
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

static int open_pack(struct pack_files *files, uint64_t id)
{
	int fd = io_open(files->dir_fd, pack_name(id).text, O_RDONLY);
	if (fd == -EMFILE || fd == -ENFILE) {
		drop_below(files, 0);
		fd = io_open(files->dir_fd, pack_name(id).text, O_RDONLY);
	}
	return fd;
}

static int keep(struct pack_files *files, uint64_t id)
{
	struct pack_file **bucket = &files->kept[id % PACK_FILES_KEPT];
	struct pack_file *file = malloc(sizeof(*file));

	if (!file)
		return -ENOMEM;
	drop_below(files, files->count_max);

	int fd = files->source ? -1 : open_pack(files, id);
	if (fd < 0 && !files->source) {
		free(file);
		return fd;
	}
	*file = (struct pack_file){ .id = id,
				    .fd = fd,
				    .source = files->source,
				    .pins = 1,
				    .next = *bucket };
	*bucket = file;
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
	if (!file->source)
		close(file->fd);
	free(file);
}

int pack_file_read(const struct pack_file *file, void *bytes, size_t size,
		   uint64_t offset)
{
	if (file->source)
		return file->source->read(file->source, file->id, bytes, size,
					  offset);
	return io_read(file->fd, bytes, size, offset);
}

void pack_files_prefetch(struct pack_files *files, uint64_t id, uint64_t offset,
			 uint64_t size)
{
	if (files->source) {
		files->source->prefetch(files->source, id, offset, size);
		return;
	}

	struct pack_file *file = pack_files_pin(files, id);
	if (file)
		io_start_read(file->fd, offset, size);
	pack_file_unpin(file);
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
