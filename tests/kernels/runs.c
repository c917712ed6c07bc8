#include "tests/kernels/runs.h"

#include <string.h>

#include "tests/kernels/check.h"
#include "tests/kernels/device.h"

enum { JUNK = 0xa5 };

void *runs_buffer(const struct runs *runs, enum kernel_buffer buffer)
{
	void *buffers[KERNEL_BUFFER_COUNT] = { runs->table, runs->plain,
					       runs->scratch, runs->packed };

	return buffers[buffer];
}

/* Returns the buffer with room for one more run, which is full of junk. */
static void *grown(const struct runs *runs, enum kernel_buffer buffer)
{
	size_t old = kernel_run_buffer_bytes(buffer, runs->count);
	size_t more = kernel_run_buffer_bytes(buffer, 1);
	uint8_t *bytes =
		allocated(realloc(runs_buffer(runs, buffer), old + more));

	memset(bytes + old, JUNK, more);
	return bytes;
}

void runs_add(struct runs *runs, const uint8_t *plain,
	      const struct zstd_plan *plan)
{
	runs->table = grown(runs, KERNEL_BUFFER_PAGES);
	runs->plain = grown(runs, KERNEL_BUFFER_PLAIN);
	runs->scratch = grown(runs, KERNEL_BUFFER_SLOTS);
	runs->packed = grown(runs, KERNEL_BUFFER_PACKED);
	runs->table[runs->count] = (struct kernel_run){ .plan = *plan };
	memcpy(runs_plain(runs, runs->count), plain, zstd_plan_bytes(plan));
	runs->count++;
}

void runs_add_tree(struct runs *runs, const char *path, size_t count,
		   uint32_t depth)
{
	struct zstd_plan plan = { depth, 1, { RUN_BYTES } };
	uint8_t *plain = samples_read_runs(path, &count);

	for (size_t i = 0; i < count; i++)
		runs_add(runs, plain + i * RUN_BYTES, &plan);
	free(plain);
}

void runs_free(struct runs *runs)
{
	for (int b = 0; b < KERNEL_BUFFER_COUNT; b++)
		free(runs_buffer(runs, b));
	*runs = (struct runs){ 0 };
}
