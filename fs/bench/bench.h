/*
 * Times the codecs on a sample of someone's files. A rate is plain bytes over
 * the median of several passes, and is reported only if the last pass gave back
 * every page: -EBADMSG otherwise.
 */
#ifndef FS_BENCH_BENCH_H
#define FS_BENCH_BENCH_H

#include "fs/codec/survey.h"

enum { BENCH_SAMPLE_PAGES = 256 * MIB / PAGE_BYTES, BENCH_PASSES_MAX = 9 };

struct bench_data {
	size_t count;
	size_t distinct;   /* the pages after these repeat them */
	size_t unreadable; /* files and directories that were left out */
	struct encode_page *pages;
	uint8_t *plain, *encoded, *decoded; /* each `count` times PAGE_BYTES */
};

struct bench_result {
	size_t pages;
	double ratio; /* plain over encoded bytes; 0 if all pages are zeros */
	double encode_gb_per_s, decode_gb_per_s;
};

/* The times of the passes so far. Starts zeroed. */
struct bench_passes {
	unsigned count;
	int64_t ns[BENCH_PASSES_MAX];
};

/*
 * Reads the files at or below `path`: all, or `most` pages spread over them.
 * Then repeats those until there are `fewest`.
 */
int bench_data_load(const char *path, size_t most, size_t fewest,
		    struct bench_data *out, struct why *why);

void bench_data_free(struct bench_data *data);

/* How many pages to time, so that few of them fit in the device's cache. */
size_t bench_pages_for(const struct gpu_info *info);

/* Records a pass, and says whether another is wanted. */
bool bench_again(struct bench_passes *passes, int64_t ns);

/* Compares `decoded` with `plain`, and then works out the figures. */
int bench_conclude(const struct bench_data *data, uint64_t encoded_bytes,
		   struct bench_passes *encode, struct bench_passes *decode,
		   struct bench_result *out, struct why *why);

/* Bare liblz4, with no checksum and no test for zeros. */
int bench_liblz4(const struct bench_data *data, unsigned threads,
		 struct bench_result *out, struct why *why);

/*
 * From host memory to host memory through codec.h, checks included. `codecs` is
 * as in struct batch. Fails if the CPU had to step in for a device.
 */
int bench_host(const struct bench_data *data,
	       const struct codec_options *options, uint32_t codecs,
	       unsigned threads, struct bench_result *out, struct why *why);

/*
 * Times the kernels alone, on pages that are already on the device. It loads
 * the driver into this process.
 */
struct bench_device;

int bench_device_open(const struct survey_entry *entry, size_t pages,
		      struct bench_device **out, struct why *why);

int bench_kernels(struct bench_device *device, const struct bench_data *data,
		  uint32_t codecs, struct bench_result *out, struct why *why);

/*
 * The same two for solid runs at a zstd level. They time up to 16 MiB of the
 * sample, repeated to keep every thread or the whole device busy. The CPU
 * decodes in both.
 */
int bench_runs_host(const struct bench_data *data,
		    const struct codec_options *options, int level,
		    unsigned threads, struct bench_result *out,
		    struct why *why);
int bench_runs_kernels(struct bench_device *device,
		       const struct bench_data *data, int level,
		       struct bench_result *out, struct why *why);

void bench_device_close(struct bench_device *device);

#endif
