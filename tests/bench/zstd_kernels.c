/*
 * Times our zstd kernels alone on the first GPU, beside libzstd on all cores.
 * Given PTX modules that were built with other constants, it times each of
 * those at level 3 instead.
 *
 * usage: [BENCH_RUNS=N] zstd_kernels FILE [MODULE...]
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/helper.h"
#include "tests/bench/zstd_trial.h"

enum { NAME_BYTES = 64, BATCH_RUNS_MIN = 32 };

static void compare_level(struct trial *trial, int level)
{
	char name[NAME_BYTES];
	struct bench_result ours = trial_kernels(trial, level);

	snprintf(name, sizeof(name), "kernels, level %d", level);
	trial_print(name, ours);

	struct bench_result theirs = trial_libzstd(trial, level);

	snprintf(name, sizeof(name), "libzstd, level %d", level);
	trial_print(name, theirs);
	trial_compare("kernels / libzstd", ours, theirs);
}

static void time_smaller_batches(struct trial *trial)
{
	char name[NAME_BYTES];

	while (trial->count / 2 >= BATCH_RUNS_MIN) {
		trial->count /= 2;
		snprintf(name, sizeof(name), "kernels, level 3, %u runs",
			 trial->count);
		trial_print(name, trial_kernels(trial, 3));
	}
}

static void time_module(struct trial *trial, const char *path)
{
	FILE *file = fopen(path, "re");
	char *ptx = NULL;
	size_t size = 0;

	if (!file || getdelim(&ptx, &size, '\0', file) < 0)
		err(1, "%s", path);
	fclose(file);
	trial_load(trial, ptx);
	free(ptx);
	trial_print(basename(path), trial_kernels(trial, 3));
}

int main(int argc, char **argv)
{
	static struct trial trial;
	struct survey survey;

	gpu_helper_enter(argc, argv);
	if (argc < 2)
		errx(2, "usage: [BENCH_RUNS=N] zstd_kernels FILE [MODULE...]");
	trial_open(&trial, card_find(&survey), argv[1]);
	if (argc > 2) {
		trial_print("as built", trial_kernels(&trial, 3));
		for (int i = 2; i < argc; i++)
			time_module(&trial, argv[i]);
		return 0;
	}
	compare_level(&trial, 3);
	trial_profile(&trial);
	compare_level(&trial, 6);
	compare_level(&trial, 9);
	time_smaller_batches(&trial);
	return 0;
}
