/*
 * The first NVIDIA card, for benchmarks that launch kernels themselves. Any
 * error ends the program with a message.
 */
#ifndef TESTS_BENCH_CARD_H
#define TESTS_BENCH_CARD_H

#include "fs/bench/bench.h"
#include "gpu/cuda_api.h"

struct card {
	struct cuda_api cuda;
	cuda_queue queue;
	cuda_event started, stopped;
};

/* Chunks at a fixed stride on the card, with the arrays that nvCOMP takes. */
struct chunks {
	void *bytes;
	void **starts;
	size_t *sizes;
};

/* For a call of the driver or of nvCOMP, where 0 is success. */
#define CHECK(call) card_check((int)(call), #call)
void card_check(int status, const char *call);

/* Zeroed memory on the host. */
void *host_allocate(size_t size);

/* Returns the card's survey entry, once it has passed the self-test. */
const struct survey_entry *card_find(struct survey *survey);

void card_open(struct card *card);
void *card_allocate(struct card *card, size_t size);

/* These two wait for the copy. */
void card_upload(struct card *card, void *to, const void *from, size_t size);
void card_download(struct card *card, void *to, const void *from, size_t size);

/* Chunk i has the size sizes[i], or with no `sizes`, the whole stride. */
struct chunks card_make_chunks(struct card *card, size_t count, size_t stride,
			       const size_t *sizes);

/* Times what `step` puts on the queue, in nanoseconds of the card's clock. */
int64_t card_time_once(struct card *card, void (*step)(void *), void *arg);

/*
 * Times several passes, after one that is not timed since it may load kernels.
 */
struct bench_passes card_time(struct card *card, void (*step)(void *),
			      void *arg);

#endif
