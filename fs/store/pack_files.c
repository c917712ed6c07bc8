#include "fs/store/pack_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/blocking.h"
#include "base/util.h"
#include "fs/store/packs.h"

/*
 * The limit on descriptors is divided by these, to give how many packs stay
 * open and how many one reader may pin. Some fifty threads may read at once.
 */
enum { KEPT_SHARE = 8, READER_SHARE = 128 };

#define DENSE_NS (250 * MS_NS)
enum { DENSE_READS = 32, WINDOW_BYTES = PACK_BYTES / 64 };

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
 * Moves the files in one bucket that no reader has pinned to `*dropped`. Pinned
 * ones stay in the table, or a read that alternates between packs would open
 * them repeatedly.
 */
static void drop_idle(struct pack_files *files, struct pack_file **link,
		      struct pack_file **dropped)
{
	while (*link) {
		if ((*link)->pins > 1) {
			link = &(*link)->next;
			continue;
		}

		struct pack_file *file = take_out(files, link);
		file->next = *dropped;
		*dropped = file;
	}
}

/* Closes files until at most `count` are left, or all are pinned. */
static void drop_to(struct pack_files *files, unsigned count)
{
	struct pack_file *dropped = NULL;

	brief_lock(&files->lock);
	for (size_t i = 0; i < PACK_FILES_KEPT && files->count > count; i++)
		drop_idle(files, &files->kept[files->hand++ % PACK_FILES_KEPT],
			  &dropped);
	brief_unlock(&files->lock);
	for (struct pack_file *next; dropped; dropped = next) {
		next = dropped->next;
		pack_file_unpin(dropped);
	}
}

void pack_files_destroy(struct pack_files *files)
{
	drop_to(files, 0);
}

static struct pack_file **find(struct pack_files *files, uint64_t id)
{
	struct pack_file **link = &files->kept[id % PACK_FILES_KEPT];

	while (*link && (*link)->id != id)
		link = &(*link)->next;
	return link;
}

struct pack_file *pack_files_pin_unopened(struct pack_files *files, uint64_t id)
{
	brief_lock(&files->lock);
	struct pack_file **link = find(files, id);

	if (!*link && (*link = malloc(sizeof(**link)))) {
		**link = (struct pack_file){
			.id = id, .fd = -1, .source = files->source, .pins = 1
		};
		files->count++;
	}

	struct pack_file *file = *link;
	if (file)
		file->pins++;
	brief_unlock(&files->lock);
	return file;
}

static int open_pack(struct pack_files *files, uint64_t id)
{
	int fd = io_open(files->dir_fd, pack_name(id).text, O_RDONLY);

	if (fd == -EMFILE || fd == -ENFILE) {
		drop_to(files, 0);
		fd = io_open(files->dir_fd, pack_name(id).text, O_RDONLY);
	}
	return fd;
}

int pack_files_open(struct pack_files *files, struct pack_file *file)
{
	int none = -1;

	if (file->fd >= 0)
		return 0;
	if (files->count > files->count_max)
		drop_to(files, files->count_max);
	if (file->source)
		return 0;

	/* Another thread may open it meanwhile, and may then delete it. */
	int fd = open_pack(files, file->id);
	if (fd >= 0 && !atomic_compare_exchange_strong(&file->fd, &none, fd))
		close(fd);
	return file->fd >= 0 ? 0 : fd;
}

struct pack_file *pack_files_pin(struct pack_files *files, uint64_t id)
{
	struct pack_file *file = pack_files_pin_unopened(files, id);
	int err = file ? pack_files_open(files, file) : -ENOMEM;

	if (err)
		pack_file_unpin(file);
	errno = -err;
	return err ? NULL : file;
}

void pack_file_unpin(struct pack_file *file)
{
	if (!file || --file->pins)
		return;
	if (file->fd >= 0)
		close(file->fd);
	free(file);
}

/*
 * A disk reads a window almost as quickly as a page. That is wasted on data far
 * larger than memory, but there no single pack gets many reads in a short time.
 * So only a pack that does has the window around each small read fetched, once.
 */
static void read_around_if_dense(struct pack_file *file, uint64_t offset)
{
	int64_t now = monotonic_ns();
	uint64_t window = offset / WINDOW_BYTES;

	if (now - file->counted_since_ns > DENSE_NS) {
		file->counted_since_ns = now;
		file->small_reads = 0;
	}
	if (++file->small_reads < DENSE_READS ||
	    window >= PACK_BYTES / WINDOW_BYTES)
		return;

	uint64_t bit = 1ULL << window;
	if (!(atomic_fetch_or(&file->hinted_windows, bit) & bit))
		io_start_read(file->fd, window * WINDOW_BYTES, WINDOW_BYTES);
}

int pack_file_read(struct pack_file *file, void *bytes, size_t size,
		   uint64_t offset)
{
	if (file->source)
		return file->source->read(file->source, file->id, bytes, size,
					  offset);
	if (size <= PAGE_BYTES)
		read_around_if_dense(file, offset);
	return io_read(file->fd, bytes, size, offset);
}

void pack_file_reject(const struct pack_file *file, uint64_t offset,
		      uint64_t size)
{
	if (file->source && file->source->reject)
		file->source->reject(file->source, file->id, offset, size);
}

void pack_files_prefetch(struct pack_files *files, uint64_t id, uint64_t offset,
			 uint64_t size)
{
	if (files->source) {
		if (files->source->prefetch)
			files->source->prefetch(files->source, id, offset,
						size);
		return;
	}

	struct pack_file *file = pack_files_pin(files, id);
	if (file)
		io_start_read(file->fd, offset, size);
	pack_file_unpin(file);
}

/* A reader that has pinned the pack could not open it once it is deleted. */
static int open_for_readers(struct pack_files *files, uint64_t id)
{
	brief_lock(&files->lock);
	struct pack_file *file = *find(files, id);

	if (file && file->pins > 1)
		file->pins++;
	else
		file = NULL;
	brief_unlock(&files->lock);

	int err = file ? pack_files_open(files, file) : 0;
	pack_file_unpin(file);
	return pack_error_is_starvation(err) ? err : 0;
}

int pack_files_delete(struct pack_files *files, uint64_t id,
		      struct quota *quota)
{
	int err = open_for_readers(files, id);

	if (err)
		return err;
	err = quota_remove_pack(quota, files->dir_fd, pack_name(id).text);

	brief_lock(&files->lock);
	struct pack_file **link = find(files, id);
	struct pack_file *file = *link ? take_out(files, link) : NULL;

	brief_unlock(&files->lock);
	/* Freeing the blocks is slow, so the last close is outside the lock. */
	pack_file_unpin(file);
	return err;
}
