/* Plain pages for the kernel tests. A failure here fails the running test. */
#ifndef TESTS_KERNELS_SAMPLES_H
#define TESTS_KERNELS_SAMPLES_H

#include <stddef.h>
#include <stdint.h>

#include "base/format.h"

struct sample {
	uint8_t bytes[PAGE_BYTES]; /* zero past `size` */
	uint32_t size;
};

/* Starts zeroed. */
struct samples {
	struct sample *pages;
	size_t count;
};

/* Appends `size` zeros for the caller to fill before the next append. */
struct sample *samples_add(struct samples *samples, uint32_t size);

/* Appends `count` pages, tails too, spread evenly over a tree's files. */
void samples_add_tree(struct samples *samples, const char *path, size_t count);

/*
 * Appends about `count` real pages, or $PLEATFS_SAMPLE_PAGES. They come from
 * $PLEATFS_SAMPLES, or else from the system's headers and programs.
 */
void samples_add_real(struct samples *samples, size_t count);

/*
 * Lays a tree's files end to end, and returns `*count` full runs, spread
 * evenly, for the caller to free. Lowers `*count` if the tree has fewer.
 */
uint8_t *samples_read_runs(const char *path, size_t *count);

/* C source: $PLEATFS_SAMPLES, or the Linux headers that the build needs. */
const char *samples_source_tree(void);

/* The system's programs, or NULL if $PLEATFS_SAMPLES replaces them. */
const char *samples_binary_tree(void);

/* How many real pages to use: $PLEATFS_SAMPLE_PAGES, or `usual`. */
size_t samples_wanted(size_t usual);

/* The same in runs: $PLEATFS_SAMPLE_PAGES / RUN_PAGES, or `usual`. */
size_t samples_wanted_runs(size_t usual);

void samples_free(struct samples *samples);

/* A number below `limit`, from a sequence that `*seed` fixes. */
uint32_t random_below(unsigned *seed, uint32_t limit);

void random_fill(unsigned *seed, uint8_t *bytes, size_t size);

#endif
