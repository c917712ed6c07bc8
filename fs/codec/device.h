/*
 * Manages the helper process for one GPU. It is started when wanted, tested,
 * watched, stopped when idle, and restarted with back-off after a failure. A
 * supervisor thread does whatever can take long, so that callers wait only when
 * they choose to.
 *
 * Invariants:
 *   D1  Only a helper that passed the self-test gets batches.
 *   D2  Any failure ends the helper, and is logged once.
 *   D3  A slot is reused only after its reply has come.
 *   D4  With no helper running, the supervisor sleeps with no timeout.
 *
 * Threads: any number.
 */
#ifndef FS_CODEC_DEVICE_H
#define FS_CODEC_DEVICE_H

#include "fs/codec/batch.h"
#include "fs/codec/tuning.h"

#define DEVICE_NO_DEADLINE INT64_MAX

/* How long a caller will wait. The watchdog may end the wait sooner. */
struct device_patience {
	int64_t deadline_ns;
	bool queues; /* waits for a start and a slot, not only for the answer */
};

struct device;

/* A named device has passed its test on return. ACCEL_AUTO starts nothing. */
int device_open(const struct codec_options *options,
		const struct codec_tuning *tuning, struct device **out,
		struct why *why);

/* No batch may be running. Accepts NULL. */
void device_close(struct device *device);

bool device_is_ready(struct device *device);

/*
 * How many pages or runs like those of `batch` the device should finish in
 * `job_ns` of the tuning, at the rate that it last showed, up to a full slot.
 */
size_t device_job_count(struct device *device, const struct batch *batch);

/*
 * How many pages the device should encode in `ns`, at the rate of its last
 * full-sized job. It is SIZE_MAX while the device rests after a failure.
 */
size_t device_pages_within(struct device *device, int64_t ns);

/*
 * Does `batch` on the device, and tells its kind. A batch that is given up at
 * the caller's deadline is no failure of the device, unless the watchdog fires
 * later.
 *
 * -EAGAIN if the batch was not tried, which also asks for a start if one is
 * due. After any error the caller does the batch itself.
 */
int device_run(struct device *device, struct batch *batch,
	       struct device_patience patience, enum accel_kind *kind_out);

#endif
