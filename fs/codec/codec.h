/*
 * Encodes and decodes batches of pages, and encodes batches of solid runs. Each
 * batch goes to the CPU or to a device.
 *
 * Invariants:
 *   C1  A batch always completes. If a device fails, gives a wrong result or
 *       is late, the CPU does the work again.
 *   C2  Bytes from a device are checked before the call returns.
 *   C3  On a mount, no call waits for a device past the caller's deadline.
 *
 * Threads: any number may call at once. A call blocks, and CPU work runs on
 * the caller's thread. There is no pool of threads here.
 */
#ifndef FS_CODEC_CODEC_H
#define FS_CODEC_CODEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/format.h"
#include "base/log.h"
#include "cpu_ref/page.h"
#include "cpu_ref/solid.h"

enum accel_kind { ACCEL_CPU, ACCEL_CUDA, ACCEL_WEBGPU, ACCEL_AUTO };
enum { ACCEL_COUNT = ACCEL_AUTO }; /* the kinds that do work */

struct codec_options {
	enum accel_kind accel;
	unsigned device; /* N of cuda:N */
	enum codec_set codecs;
	/*
	 * Only a mount promises to commit in time. Without this, deadlines are
	 * ignored.
	 */
	bool serves_mount;
};

/* Pages handled since codec_open(), by enum accel_kind. */
struct codec_counts {
	uint64_t encoded[ACCEL_COUNT];
	uint64_t decoded[ACCEL_COUNT];
	/*
	 * Which encoded the latest batch; before any, the one that was named.
	 */
	enum accel_kind encoder;
};

struct encode_page {
	const uint8_t *plain; /* PAGE_BYTES, zero past info.plain_bytes */
	uint64_t file;	      /* equal for pages of one file */
	/* The caller sets crc and plain_bytes; encoding sets the rest. */
	struct page_info info;
};

struct decode_page {
	const uint8_t *encoded;
	uint8_t *plain;	       /* receives PAGE_BYTES */
	struct page_info info; /* untrusted */
	int err; /* receives 0, or -EIO as the CPU decoder judges it */
};

/* Whether someone is waiting. Under ACCEL_AUTO that keeps work on the CPU. */
enum codec_urgency { CODEC_BULK, CODEC_URGENT };

struct codec;

/* Parses "auto", "cpu", "cuda[:N]" or "webgpu", in any letter case. */
int codec_parse_accel(const char *text, struct codec_options *options,
		      struct why *why);

/* "cpu", "cuda", "webgpu" or "auto". */
const char *accel_name(enum accel_kind kind);

/* Fails if a named device is unusable. ACCEL_AUTO never waits for one. */
int codec_open(const struct codec_options *options, struct codec **out,
	       struct why *why);

/* Lets page codecs use a store's incompatible features. Call it before any
 * batch. */
void codec_allow_features(struct codec *codec, uint64_t features);

/* Accepts NULL. */
void codec_close(struct codec *codec);

/* The batch size that suits what is in use now. Never blocks. */
size_t codec_batch_pages(struct codec *codec);

/*
 * How many pages may wait, if a device that the user named is to encode them
 * all within `ns`. It is SIZE_MAX if they would not go to one. Never blocks.
 */
size_t codec_backlog_pages(struct codec *codec, int64_t ns);

enum { CODEC_BATCH_PAGES_MAX = 2048 };

/*
 * Lays the encoded pages end to end in `out`, which holds `count` times
 * PAGE_BYTES, and returns their total size. Any `count` is accepted.
 */
size_t codec_encode(struct codec *codec, struct encode_page *pages,
		    size_t count, enum codec_urgency urgency, uint8_t *out);

/*
 * The same, but with the caller's own set of codecs. The CPU takes over
 * whatever a device has not finished when monotonic_ns() reaches `deadline_ns`.
 */
size_t codec_encode_by(struct codec *codec, int64_t deadline_ns,
		       enum codec_set codecs, struct encode_page *pages,
		       size_t count, enum codec_urgency urgency, uint8_t *out);

/*
 * Linux usually reads ahead by this many pages. A smaller read is not worth a
 * round trip to a device.
 */
enum { CODEC_LARGE_READ_PAGES = 32 };

/*
 * Decodes and checks each page. A device that the user named gets every
 * CODEC_BULK batch. It gets a large urgent one only if it is running and has a
 * free slot, and the CPU takes over if it does not answer in time.
 */
void codec_decode(struct codec *codec, struct decode_page *pages, size_t count,
		  enum codec_urgency urgency);

/* How a batch of solid runs is encoded. */
struct solid_options {
	int level;	   /* zstd's */
	uint64_t features; /* the incompatible features that runs may use */
	enum codec_urgency urgency;
	/* When the CPU takes over from a device, on a mount. 0 is never. */
	int64_t deadline_ns;
	bool even_shares; /* see solid_runs_encode() */
};

struct encode_run {
	const uint8_t *plain; /* its pages, unpadded and end to end */
	size_t plain_bytes;   /* 1 to RUN_BYTES */
	uint8_t *out;	      /* holds `plain_bytes` */
	unsigned pages;	      /* for the counts */

	/* Encoding sets the rest. */
	int err; /* 0, -ENOMEM, or -ENOSPC if it does not fit in `out` */
	struct solid_result result;
	int level; /* the one reached, which is at least the one asked for */
};

enum { CODEC_BATCH_RUNS_MAX = 32 };

/* How many runs to gather for one call at this level. It is 1 for the CPU. */
size_t codec_batch_runs(struct codec *codec, int level);

/*
 * Encodes any number of solid runs. If `codec` is NULL, it uses the CPU, takes
 * no lock and counts nothing.
 */
void codec_encode_runs(struct codec *codec, const struct solid_options *options,
		       struct encode_run *runs, size_t count);

/* Whether deadlines count: see struct codec_options. */
bool codec_serves_mount(const struct codec *codec);

void codec_get_counts(struct codec *codec, struct codec_counts *out);

#endif
