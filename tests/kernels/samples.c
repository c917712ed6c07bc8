#include "tests/kernels/samples.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/kernels/check.h"

struct sample *samples_add(struct samples *samples, uint32_t size)
{
	samples->pages = allocated(reallocarray(
		samples->pages, samples->count + 1, sizeof(struct sample)));
	samples->pages[samples->count] = (struct sample){ .size = size };
	return &samples->pages[samples->count++];
}

void samples_free(struct samples *samples)
{
	free(samples->pages);
	*samples = (struct samples){ 0 };
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void add_page(struct samples *samples, const char *path, size_t page)
{
	struct sample *sample = samples_add(samples, 0);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size =
		pread(fd, sample->bytes, PAGE_BYTES, (off_t)page * PAGE_BYTES);

	if (size <= 0)
		FAIL("cannot read %s", path);
	sample->size = (uint32_t)size;
	close(fd);
}

static FTS *open_tree(const char *path)
{
	return allocated(fts_open((char *[]){ (char *)path, NULL },
				  FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
				  by_name));
}

/* Returns the next regular file that can be read, or NULL. */
static FTSENT *next_file(FTS *tree)
{
	FTSENT *file;

	do
		file = fts_read(tree);
	while (file &&
	       (file->fts_info != FTS_F || access(file->fts_path, R_OK)));
	return file;
}

/* Takes `count` of the tree's `total` pages, and returns the true total. */
static size_t walk(struct samples *samples, const char *path, size_t count,
		   size_t total)
{
	FTS *tree = open_tree(path);
	size_t seen = 0, taken = 0;

	for (FTSENT *file; (file = next_file(tree));) {
		size_t first = seen;

		seen += howmany((size_t)file->fts_statp->st_size, PAGE_BYTES);
		for (; taken < count && taken * total / count < seen; taken++)
			add_page(samples, file->fts_path,
				 taken * total / count - first);
	}
	fts_close(tree);
	return seen;
}

void samples_add_tree(struct samples *samples, const char *path, size_t count)
{
	size_t total = walk(samples, path, 0, 0);

	if (!total)
		FAIL("no files in %s; set PLEATFS_SAMPLES to a folder", path);
	walk(samples, path, count, total);
}

static size_t tree_bytes(const char *path)
{
	FTS *tree = open_tree(path);
	size_t bytes = 0;

	for (FTSENT *file; (file = next_file(tree));)
		bytes += (size_t)file->fts_statp->st_size;
	fts_close(tree);
	return bytes;
}

static void read_exactly(const char *path, uint8_t *to, size_t size, size_t at)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (pread(fd, to, size, (off_t)at) != (ssize_t)size)
		FAIL("cannot read %s", path);
	close(fd);
}

uint8_t *samples_read_runs(const char *path, size_t *count)
{
	size_t total = tree_bytes(path) / RUN_BYTES;

	if (!total)
		FAIL("%s has less than one run of data", path);
	*count = MIN(*count, total);

	uint8_t *runs = allocated(calloc(*count, RUN_BYTES));
	FTS *tree = open_tree(path);
	size_t filled = 0, end = 0;

	for (FTSENT *file; (file = next_file(tree));) {
		size_t start = end;

		end += (size_t)file->fts_statp->st_size;
		while (filled < *count * RUN_BYTES) {
			size_t run = (2 * (filled / RUN_BYTES) + 1) * total /
				     (2 * *count);
			size_t at = run * RUN_BYTES + filled % RUN_BYTES;

			if (at >= end)
				break;

			size_t size = MIN(end, (run + 1) * RUN_BYTES) - at;

			read_exactly(file->fts_path, runs + filled, size,
				     at - start);
			filled += size;
		}
	}
	fts_close(tree);
	return runs;
}

const char *samples_source_tree(void)
{
	const char *path = getenv("PLEATFS_SAMPLES");

	return path ? path : "/usr/include/linux";
}

const char *samples_binary_tree(void)
{
	return getenv("PLEATFS_SAMPLES") ? NULL : "/usr/bin";
}

size_t samples_wanted(size_t usual)
{
	const char *text = getenv("PLEATFS_SAMPLE_PAGES");
	size_t count = text ? strtoul(text, NULL, 10) : usual;

	if (!count)
		FAIL("PLEATFS_SAMPLE_PAGES must be a positive number");
	return count;
}

size_t samples_wanted_runs(size_t usual)
{
	return howmany(samples_wanted(usual * RUN_PAGES), RUN_PAGES);
}

void samples_add_real(struct samples *samples, size_t count)
{
	count = samples_wanted(count);
	if (samples_binary_tree()) {
		samples_add_tree(samples, samples_binary_tree(), count / 2);
		count -= count / 2;
	}
	samples_add_tree(samples, samples_source_tree(), count);
}

uint32_t random_below(unsigned *seed, uint32_t limit)
{
	return (uint32_t)rand_r(seed) % limit;
}

void random_fill(unsigned *seed, uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)(rand_r(seed) >> 16);
}
