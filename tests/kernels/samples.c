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

/* Takes `count` of the tree's `total` pages, and returns the true total. */
static size_t walk(struct samples *samples, const char *path, size_t count,
		   size_t total)
{
	FTS *tree = allocated(
		fts_open((char *[]){ (char *)path, NULL },
			 FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name));
	size_t seen = 0, taken = 0;

	for (FTSENT *file; (file = fts_read(tree));) {
		if (file->fts_info != FTS_F || access(file->fts_path, R_OK))
			continue;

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

const char *samples_source_tree(void)
{
	const char *path = getenv("PLEATFS_SAMPLES");

	return path ? path : "/usr/include/linux";
}

size_t samples_wanted(size_t usual)
{
	const char *text = getenv("PLEATFS_SAMPLE_PAGES");
	size_t count = text ? strtoul(text, NULL, 10) : usual;

	if (!count)
		FAIL("PLEATFS_SAMPLE_PAGES must be a positive number");
	return count;
}

void samples_add_real(struct samples *samples, size_t count)
{
	count = samples_wanted(count);
	if (!getenv("PLEATFS_SAMPLES")) {
		samples_add_tree(samples, "/usr/bin", count / 2);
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
