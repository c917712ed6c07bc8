/* Between batch.c and the file that drives one kind of device. */
#ifndef TESTS_KERNELS_DEVICE_H
#define TESTS_KERNELS_DEVICE_H

#include <stdio.h>

#include "tests/kernels/runs.h"

enum { EXIT_SKIPPED = 77 };

/* Runs all three stages, and fetches `pages` and `packed`. */
void device_encode(struct batch *batch, enum codec_set codecs);

/* Decodes over the batch's own `plain`, and fetches that and `pages`. */
void device_decode(struct batch *batch);

void *runs_buffer(const struct runs *runs, enum kernel_buffer buffer);

/* A module of one kernel, for the caller to free. */
char *emit_module(const struct ir *k, void (*write_header)(FILE *out),
		  int (*write_kernel)(FILE *out, const struct ir *k));

/* Checks the layout, and works out the packed size from it. */
void measure_packed(struct batch *batch);

static inline size_t table_bytes(const struct batch *batch)
{
	return batch->count * sizeof(struct kernel_page);
}

static inline size_t plain_bytes(const struct batch *batch)
{
	return (size_t)batch->count * PAGE_BYTES;
}

#endif
