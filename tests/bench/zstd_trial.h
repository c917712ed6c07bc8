/*
 * Times zstd encoders on the same full runs. A result counts only once libzstd
 * has decoded every frame, on all cores, and that speed is its decoding speed.
 * Any error ends the program with a message.
 */
#ifndef TESTS_BENCH_ZSTD_TRIAL_H
#define TESTS_BENCH_ZSTD_TRIAL_H

#include "ptxgen/abi.h"
#include "tests/bench/card.h"

struct trial {
	struct card card;
	struct bench_data data;
	uint32_t count; /* of runs */
	/* An encoder leaves frame i at frames + offsets[i]. */
	uint8_t *frames;
	size_t *offsets, *sizes;

	void *buffers[KERNEL_BUFFER_COUNT];
	cuda_function kernels[KERNEL_COUNT];
};

/*
 * Takes $BENCH_RUNS runs from a file, repeating it if it is short, and loads
 * the built-in kernels. Prints the card's name and the heading of a table.
 */
void trial_open(struct trial *trial, const struct survey_entry *gpu,
		const char *path);

/* Replaces the kernels with those of another PTX module. */
void trial_load(struct trial *trial, const char *ptx);

/* Times all our kernels, on runs that are already on the card. */
struct bench_result trial_kernels(struct trial *trial, int level);

/* Prints each kernel's time, at the level of the last trial_kernels(). */
void trial_profile(struct trial *trial);

/* Times libzstd on all cores. */
struct bench_result trial_libzstd(struct trial *trial, int level);

/* Checks the frames, and works out the figures. */
struct bench_result trial_conclude(struct trial *trial,
				   struct bench_passes *encoding);

void trial_print(const char *name, struct bench_result result);

/* Prints the first result's ratio and speed as multiples of the second's. */
void trial_compare(const char *name, struct bench_result ours,
		   struct bench_result theirs);

#endif
