/* The pages that a benchmark times, and its arithmetic. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc.h"
#include "fs/bench/timing.h"

enum {
	/* Neighbouring pages are sampled together, as a mount sees them. */
	STRETCH_PAGES = 256,
	STRETCHES_MIN = 16,
	CACHE_MULTIPLE = 8,
	PASSES_MIN = 3,
};

#define ENOUGH_NS (300 * MS_NS)

/*
 * Treats the pages of all files as one sequence, and takes evenly spaced
 * stretches of it.
 */
struct sampler {
	struct bench_data *data; /* NULL while counting */
	size_t wanted, stretch;
	uint64_t total, position, file;
	size_t unreadable;
};

/* Returns the position in that sequence of the sample's next page. */
static uint64_t next_position(const struct sampler *sampler, size_t taken)
{
	size_t within = taken % sampler->stretch;
	double spacing = (double)sampler->total / (double)sampler->wanted;

	return (uint64_t)((double)(taken - within) * spacing) + within;
}

static void sample_file(struct sampler *sampler, const char *path,
			uint64_t pages)
{
	struct bench_data *data = sampler->data;
	int fd = -1;

	while (data->count < sampler->wanted) {
		uint64_t at =
			next_position(sampler, data->count) - sampler->position;
		uint8_t *plain = data->plain + data->count * PAGE_BYTES;

		if (at >= pages)
			break;
		if (fd < 0)
			fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		ssize_t size = fd < 0 ? -1
				      : pread(fd, plain, PAGE_BYTES,
					      (off_t)at * PAGE_BYTES);
		if (size <= 0) {
			/*
			 * The file counts as ending here, so the next one fills
			 * the gap.
			 */
			sampler->unreadable++;
			pages = at;
			break;
		}
		data->pages[data->count++] = (struct encode_page){
			.plain = plain,
			.file = sampler->file,
			.info.crc = crc32c(0, plain, PAGE_BYTES),
			.info.plain_bytes = size,
		};
	}
	if (fd >= 0)
		close(fd);
	sampler->position += pages;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int walk(const char *path, struct sampler *sampler)
{
	char *roots[] = { (char *)path, NULL };
	FTS *tree = fts_open(
		roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV,
		by_name);

	if (!tree)
		return -errno;
	sampler->position = sampler->unreadable = 0;
	for (FTSENT *entry; (entry = fts_read(tree)); sampler->file++) {
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS)
			sampler->unreadable++;
		if (entry->fts_info != FTS_F)
			continue;

		uint64_t pages = howmany((uint64_t)entry->fts_statp->st_size,
					 PAGE_BYTES);
		if (sampler->data)
			sample_file(sampler, entry->fts_accpath, pages);
		else
			sampler->position += pages;
	}
	fts_close(tree);
	return 0;
}

static int allocate(struct bench_data *data, size_t count)
{
	data->pages = calloc(count, sizeof(*data->pages));
	data->plain = aligned_alloc(PAGE_BYTES, 3 * count * PAGE_BYTES);
	if (!data->pages || !data->plain)
		return -ENOMEM;
	/* Touching the memory now keeps page faults out of the first pass. */
	memset(data->plain, 0, 3 * count * PAGE_BYTES);
	data->encoded = data->plain + count * PAGE_BYTES;
	data->decoded = data->encoded + count * PAGE_BYTES;
	return 0;
}

static void repeat(struct bench_data *data, size_t fewest)
{
	data->distinct = data->count;
	for (; data->count < fewest; data->count++) {
		struct encode_page *page = &data->pages[data->count];

		*page = data->pages[data->count - data->distinct];
		page->plain = memcpy(data->plain + data->count * PAGE_BYTES,
				     page->plain, PAGE_BYTES);
	}
}

static int fill(const char *path, size_t most, size_t fewest,
		struct bench_data *data)
{
	struct sampler sampler = { 0 };
	int err = access(path, R_OK) ? -errno : walk(path, &sampler);

	if (err || !sampler.position)
		return err ?: -ENODATA;
	sampler.data = data;
	sampler.total = sampler.position;
	sampler.wanted = MIN(sampler.total, most);
	sampler.stretch = MAX(MIN(most / STRETCHES_MIN, STRETCH_PAGES), 1);
	err = allocate(data, MAX(sampler.wanted, fewest));
	err = err ?: walk(path, &sampler);
	if (err || !data->count)
		return err ?: -ENODATA;
	data->unreadable = sampler.unreadable;
	repeat(data, fewest);
	return 0;
}

int bench_data_load(const char *path, size_t most, size_t fewest,
		    struct bench_data *out, struct why *why)
{
	struct bench_data data = { 0 };
	int err = fill(path, most, fewest, &data);

	if (!err) {
		*out = data;
		return 0;
	}
	bench_data_free(&data);
	if (err == -ENODATA)
		return why_set(why, err,
			       "'%s' has no bytes to read; name a regular file "
			       "or a directory with files in it",
			       path);
	return why_set(why, err, "cannot read '%s': %s", path, strerror(-err));
}

void bench_data_free(struct bench_data *data)
{
	free(data->pages);
	free(data->plain);
}

size_t bench_pages_for(const struct gpu_info *info)
{
	return MAX(CACHE_MULTIPLE * info->cache_bytes / PAGE_BYTES,
		   BENCH_SAMPLE_PAGES);
}

bool bench_again(struct bench_passes *passes, int64_t ns)
{
	int64_t total_ns = 0;

	passes->ns[passes->count++] = MAX(ns, 1);
	for (unsigned i = 0; i < passes->count; i++)
		total_ns += passes->ns[i];
	return passes->count <
	       (total_ns < ENOUGH_NS ? BENCH_PASSES_MAX : PASSES_MIN);
}

static int by_time(const void *a, const void *b)
{
	int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;

	return (left > right) - (left < right);
}

double bench_rate(double plain_bytes, struct bench_passes *passes)
{
	size_t middle = (passes->count - 1) / 2;

	qsort(passes->ns, passes->count, sizeof(*passes->ns), by_time);
	return plain_bytes / (double)passes->ns[middle];
}

int bench_conclude(const struct bench_data *data, uint64_t encoded_bytes,
		   struct bench_passes *encode, struct bench_passes *decode,
		   struct bench_result *out, struct why *why)
{
	double plain_bytes = 0;

	for (size_t i = 0; i < data->count; i++) {
		const struct encode_page *page = &data->pages[i];

		if (memcmp(data->decoded + i * PAGE_BYTES, page->plain,
			   page->info.plain_bytes) != 0)
			return why_set(
				why, -EBADMSG,
				"page %zu did not survive the round trip", i);
		plain_bytes += page->info.plain_bytes;
	}
	*out = (struct bench_result){
		.pages = data->count,
		.ratio =
			encoded_bytes ? plain_bytes / (double)encoded_bytes : 0,
		.encode_gb_per_s = bench_rate(plain_bytes, encode),
		.decode_gb_per_s = bench_rate(plain_bytes, decode),
	};
	return 0;
}
