/* The settings behind codec_open(), which benchmarks and tests change. */
#ifndef FS_CODEC_TUNING_H
#define FS_CODEC_TUNING_H

#include "fs/codec/codec.h"

struct codec_tuning {
	uint32_t codecs;     /* as in struct batch */
	unsigned slots;	     /* batches on the device at once */
	int64_t start_ns;    /* to load the driver, compile and test */
	int64_t watchdog_ns; /* for a batch, beyond what its size explains */
	int64_t job_ns;	     /* the longest job for a named device */
	int64_t read_ns;     /* how long a read waits for one */
	int64_t idle_ns;     /* without work before the device is let go */
	int64_t backoff_ns;  /* after a first failure; doubles with each */
	int64_t backoff_max_ns;
	uint64_t warm_up_pages; /* of bulk work before ACCEL_AUTO looks */
};

struct codec_tuning codec_default_tuning(const struct codec_options *options);

int codec_open_tuned(const struct codec_options *options,
		     const struct codec_tuning *tuning, struct codec **out,
		     struct why *why);

#endif
