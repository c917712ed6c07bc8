/*
 * Decides whether accel=auto sends a bulk batch to the device or to the CPU. It
 * knows only the timings that it is told, and has no clock and no lock.
 *
 * A caller blocks while the device works, so the device wins only if the whole
 * round trip is shorter than the caller's own thread would need. That depends
 * on the class and the size of a batch, so each combination is judged
 * separately. Where the device loses, it gets no such batch for a while. That
 * rest doubles with each loss, and ends in another trial.
 */
#ifndef FS_CODEC_ROUTING_H
#define FS_CODEC_ROUTING_H

#include <stdbool.h>
#include <stddef.h>

#include "fs/codec/batch.h"
#include "fs/codec/tuning.h"

enum {
	ROUTING_PAGES_MIN = 64, /* a smaller batch is not bulk work */
	ROUTING_RUN_PAGES_MIN = RUN_PAGES / 2, /* the same for solid runs */
	ROUTING_SIZES = 5, /* the powers of two up to GPU_SLOT_PAGES */
};

struct routing_verdict {
	double device_page_ns; /* 0 at the start of a trial */
	uint64_t rest_pages;
	unsigned losses;
};

struct routing_class {
	double cpu_page_ns;
	unsigned batches_since_cpu;
	struct routing_verdict sizes[ROUTING_SIZES];
};

/* Starts zeroed, but for `tuning`. */
struct routing {
	const struct codec_tuning *tuning;
	uint64_t bulk_pages; /* since the last idle spell */
	int64_t last_bulk_ns;
	struct routing_class classes[BATCH_CLASSES];
};

/* Returns 0 for the CPU, or else how long to wait for the device. */
int64_t routing_choose(struct routing *routing, unsigned class, size_t count,
		       int64_t now_ns);

void routing_cpu_took(struct routing *routing, unsigned class, size_t count,
		      int64_t ns);

/* If the CPU had to redo the batch, `ns` includes that. */
void routing_device_took(struct routing *routing, unsigned class, size_t count,
			 int64_t ns);

/* Whether a full slot of that class would be offered to the device. */
bool routing_wants_full_batches(const struct routing *routing, unsigned class);

#endif
