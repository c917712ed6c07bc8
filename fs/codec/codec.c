#include "fs/codec/codec.h"

#include <assert.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/checks.h"
#include "base/crc.h"
#include "base/thread.h"
#include "fs/codec/device.h"
#include "fs/codec/routing.h"

enum { CPU_BATCH_PAGES = 128 };

static_assert((int)GPU_SLOT_PAGES <= CODEC_BATCH_PAGES_MAX,
	      "a slot is a batch");
static_assert((int)GPU_SLOT_RUNS <= CODEC_BATCH_RUNS_MAX, "of runs too");

struct codec {
	enum accel_kind accel;
	bool serves_mount;
	uint64_t features;
	struct codec_tuning tuning;
	struct device *device; /* NULL under ACCEL_CPU */
	pthread_mutex_t routing_mutex;
	struct routing routing;
	atomic_bool is_level_too_high; /* for a device, in the last encoding */
	_Atomic enum accel_kind encoder; /* of the latest batch */
	_Atomic uint64_t pages[GPU_DIRECTION_COUNT][ACCEL_COUNT];
};

/*
 * Under ACCEL_AUTO there are fewer slots than cores. The callers that find none
 * use the CPU, so that both work at once.
 */
static unsigned slot_count(enum accel_kind accel)
{
	unsigned callers = MAX(thread_cpu_count(), 2);

	return MIN(accel == ACCEL_AUTO ? callers * 3 / 4 : callers,
		   GPU_SLOTS_MAX);
}

static uint32_t codec_bits(enum codec_set codecs)
{
	return codecs == CODECS_LZ4 ? GPU_CODEC_BIT(CODEC_LZ4) : GPU_CODECS_ALL;
}

struct codec_tuning codec_default_tuning(const struct codec_options *options)
{
	return (struct codec_tuning){
		.codecs = codec_bits(options->codecs),
		.slots = slot_count(options->accel),
		/* A software adapter is slow to compile the shaders. */
		.start_ns =
			(options->accel == ACCEL_WEBGPU ? 300 : 60) * SECOND_NS,
		.watchdog_ns = 2 * SECOND_NS,
		.job_ns = 250 * MS_NS,
		.read_ns = 2 * SECOND_NS,
		.idle_ns = 10 * SECOND_NS,
		.backoff_ns = SECOND_NS,
		.backoff_max_ns = 600 * SECOND_NS,
		.warm_up_pages = 64 * MIB / PAGE_BYTES,
	};
}

int codec_open_tuned(const struct codec_options *options,
		     const struct codec_tuning *tuning, struct codec **out,
		     struct why *why)
{
	struct codec *codec = calloc(1, sizeof(*codec));
	int err = 0;

	if (!codec)
		return why_set(why, -ENOMEM, "out of memory");
	codec->accel = options->accel;
	codec->encoder =
		options->accel == ACCEL_AUTO ? ACCEL_CPU : options->accel;
	codec->serves_mount = options->serves_mount;
	codec->tuning = *tuning;
	codec->routing.tuning = &codec->tuning;
	pthread_mutex_init(&codec->routing_mutex, NULL);
	if (options->accel != ACCEL_CPU)
		err = device_open(options, tuning, &codec->device, why);
	if (err)
		codec_close(codec);
	else
		*out = codec;
	return err;
}

int codec_open(const struct codec_options *options, struct codec **out,
	       struct why *why)
{
	struct codec_tuning tuning = codec_default_tuning(options);

	return codec_open_tuned(options, &tuning, out, why);
}

void codec_allow_features(struct codec *codec, uint64_t features)
{
	codec->features = features;
}

void codec_close(struct codec *codec)
{
	if (!codec)
		return;
	device_close(codec->device);
	pthread_mutex_destroy(&codec->routing_mutex);
	free(codec);
}

static bool wants_full_batches(struct codec *codec, unsigned class)
{
	if (codec->accel != ACCEL_AUTO)
		return codec->accel != ACCEL_CPU;
	pthread_mutex_lock(&codec->routing_mutex);
	bool may_win = routing_wants_full_batches(&codec->routing, class);
	pthread_mutex_unlock(&codec->routing_mutex);
	return may_win && device_is_ready(codec->device);
}

static bool has_named_device(const struct codec *codec)
{
	return codec->accel == ACCEL_CUDA || codec->accel == ACCEL_WEBGPU;
}

size_t codec_backlog_pages(struct codec *codec, int64_t ns)
{
	if (!has_named_device(codec) || !codec->serves_mount ||
	    codec->is_level_too_high)
		return SIZE_MAX;
	return device_pages_within(codec->device, ns);
}

size_t codec_batch_pages(struct codec *codec)
{
	static const struct batch pages = { .direction = GPU_ENCODE };

	if (!wants_full_batches(codec, GPU_ENCODE))
		return CPU_BATCH_PAGES;
	if (codec->accel == ACCEL_AUTO || !codec->serves_mount)
		return GPU_SLOT_PAGES;

	/*
	 * A slow device must start on the pages soon after they are written, or
	 * the commit's deadline will leave most of them to the CPU.
	 */
	size_t count = device_job_count(codec->device, &pages);
	return MAX(count / CPU_BATCH_PAGES, 1) * CPU_BATCH_PAGES;
}

size_t codec_batch_runs(struct codec *codec, int level)
{
	bool full = codec && batch_level_suits_device(level) &&
		    wants_full_batches(codec, batch_class_of_level(level));

	if (!full)
		return 1;
	if (codec->accel == ACCEL_AUTO || !codec->serves_mount)
		return GPU_SLOT_RUNS;

	/* A slow device could not finish a full slot before the deadline. */
	const struct batch runs = { .direction = GPU_ENCODE_RUNS,
				    .level = level };
	return MAX(device_job_count(codec->device, &runs), (size_t)2);
}

static size_t count_pages(const struct batch *batch)
{
	size_t pages = 0;

	if (batch->direction != GPU_ENCODE_RUNS)
		return batch->count;
	for (size_t i = 0; i < batch->count; i++)
		pages += batch->runs[i].pages;
	return pages;
}

static void run_on_cpu(struct codec *codec, struct batch *batch)
{
	batch_run_on_cpu(batch);
	codec->pages[batch->direction][ACCEL_CPU] += count_pages(batch);
	if (batch->direction != GPU_DECODE)
		codec->encoder = ACCEL_CPU;
}

static int run_on_device(struct codec *codec, struct batch *batch,
			 struct device_patience patience)
{
	_Atomic uint64_t *pages = codec->pages[batch->direction];
	enum accel_kind kind;
	int err = device_run(codec->device, batch, patience, &kind);

	if (!err) {
		pages[kind] += count_pages(batch) - batch->damaged;
		pages[ACCEL_CPU] += batch->damaged;
	}
	if (!err && batch->direction != GPU_DECODE)
		codec->encoder = kind;
	return err;
}

static void run_where_it_wins(struct codec *codec, struct batch *batch,
			      int64_t deadline_ns)
{
	struct routing *routing = &codec->routing;
	unsigned class = batch_class(batch);
	size_t pages = batch_size_in_pages(batch);
	int64_t start_ns = monotonic_ns();

	pthread_mutex_lock(&codec->routing_mutex);
	int64_t patience_ns = routing_choose(routing, class, pages, start_ns);
	pthread_mutex_unlock(&codec->routing_mutex);

	struct device_patience patience = {
		.deadline_ns = MIN(deadline_ns, start_ns + patience_ns),
	};
	int err = patience_ns ? run_on_device(codec, batch, patience) : -EAGAIN;
	int64_t cpu_start_ns = monotonic_ns();
	if (err)
		run_on_cpu(codec, batch);
	int64_t end_ns = monotonic_ns();

	pthread_mutex_lock(&codec->routing_mutex);
	if (err)
		routing_cpu_took(routing, class, pages, end_ns - cpu_start_ns);
	if (err != -EAGAIN)
		routing_device_took(routing, class, pages, end_ns - start_ns);
	pthread_mutex_unlock(&codec->routing_mutex);
}

/*
 * Returns the part of `batch` from item `first` on. Its output goes after what
 * the batch has produced so far.
 */
static struct batch rest_of(const struct batch *batch, size_t first)
{
	struct batch rest = *batch;

	rest.count -= first;
	rest.out_bytes = 0;
	if (batch->direction == GPU_DECODE) {
		rest.decode += first;
	} else if (batch->direction == GPU_ENCODE_RUNS) {
		rest.runs += first;
	} else {
		rest.encode += first;
		rest.out += batch->out_bytes;
	}
	return rest;
}

/*
 * Runs a batch on the device that the user named. Solid runs, and on a mount
 * pages too, are cut into jobs that the device can finish quickly. A slow
 * device then still does some of the work before the deadline, and the watchdog
 * can be short. Once a job fails or is late, the CPU does all the rest.
 */
static void run_on_named(struct codec *codec, struct batch *batch,
			 struct device_patience patience)
{
	for (size_t done = 0; done < batch->count;) {
		struct batch job = rest_of(batch, done);

		if (codec->serves_mount || batch->direction == GPU_ENCODE_RUNS)
			job.count = MIN(job.count,
					device_job_count(codec->device, batch));
		if (run_on_device(codec, &job, patience)) {
			job = rest_of(batch, done);
			run_on_cpu(codec, &job);
		}
		batch->out_bytes += job.out_bytes;
		done += job.count;
	}
}

/*
 * Asserts C1 and C2 for a batch that has run: each page has a result, and
 * nothing that a device made up has got through.
 */
static void assert_is_complete(const struct batch *batch)
{
	size_t out_bytes = 0;

	for (size_t i = 0; batch->encode && i < batch->count; i++) {
		const struct page_info *info = &batch->encode[i].info;

		assert(info->encoded_bytes <= info->plain_bytes);
		out_bytes += info->encoded_bytes;
	}
	assert(out_bytes == batch->out_bytes);
	for (size_t i = 0; batch->decode && i < batch->count; i++) {
		const struct decode_page *page = &batch->decode[i];

		assert(page->err <= 0);
		assert(page->err || !is_test_build() ||
		       crc32c(0, page->plain, PAGE_BYTES) == page->info.crc);
	}
}

static void run(struct codec *codec, struct batch *batch,
		enum codec_urgency urgency, int64_t deadline_ns)
{
	bool is_named = has_named_device(codec);
	bool is_read =
		urgency == CODEC_URGENT && batch->direction == GPU_DECODE;
	/*
	 * A read never waits for the helper to start. The helper may be loading
	 * its driver from this very mount, and would then wait for itself.
	 */
	struct device_patience patience = {
		.deadline_ns =
			codec->serves_mount ? deadline_ns : DEVICE_NO_DEADLINE,
		.queues = !is_read,
	};

	if (batch->direction != GPU_DECODE)
		codec->is_level_too_high = false;
	if (is_named && (!is_read || batch->count >= CODEC_LARGE_READ_PAGES))
		run_on_named(codec, batch, patience);
	else if (codec->accel == ACCEL_AUTO && urgency == CODEC_BULK)
		run_where_it_wins(codec, batch, patience.deadline_ns);
	else
		run_on_cpu(codec, batch);
	assert_is_complete(batch);
}

static size_t encode(struct codec *codec, int64_t deadline_ns, uint32_t codecs,
		     struct encode_page *pages, size_t count,
		     enum codec_urgency urgency, uint8_t *out)
{
	size_t size = 0;

	for (size_t first = 0; first < count; first += GPU_SLOT_PAGES) {
		struct batch batch = {
			.direction = GPU_ENCODE,
			.count = MIN(count - first, GPU_SLOT_PAGES),
			.encode = pages + first,
			.features = codec->features,
			.codecs = codecs,
			.out = out + size,
		};

		run(codec, &batch, urgency, deadline_ns);
		size += batch.out_bytes;
	}
	return size;
}

size_t codec_encode(struct codec *codec, struct encode_page *pages,
		    size_t count, enum codec_urgency urgency, uint8_t *out)
{
	return encode(codec, DEVICE_NO_DEADLINE, codec->tuning.codecs, pages,
		      count, urgency, out);
}

size_t codec_encode_by(struct codec *codec, int64_t deadline_ns,
		       enum codec_set codecs, struct encode_page *pages,
		       size_t count, enum codec_urgency urgency, uint8_t *out)
{
	return encode(codec, deadline_ns, codec_bits(codecs), pages, count,
		      urgency, out);
}

bool codec_serves_mount(const struct codec *codec)
{
	return codec->serves_mount;
}

void codec_decode(struct codec *codec, struct decode_page *pages, size_t count,
		  enum codec_urgency urgency)
{
	int64_t deadline_ns = DEVICE_NO_DEADLINE;

	for (size_t i = 0; i < count; i++)
		pages[i].err = 1; /* no result yet */
	if (urgency == CODEC_URGENT && count >= CODEC_LARGE_READ_PAGES)
		deadline_ns = monotonic_ns() + codec->tuning.read_ns;
	for (size_t first = 0; first < count; first += GPU_SLOT_PAGES) {
		struct batch batch = {
			.direction = GPU_DECODE,
			.count = MIN(count - first, GPU_SLOT_PAGES),
			.decode = pages + first,
		};

		run(codec, &batch, urgency, deadline_ns);
	}
}

void codec_encode_runs(struct codec *codec, const struct solid_options *options,
		       struct encode_run *runs, size_t count)
{
	for (size_t first = 0; first < count; first += GPU_SLOT_RUNS) {
		struct batch batch = {
			.direction = GPU_ENCODE_RUNS,
			.count = MIN(count - first, GPU_SLOT_RUNS),
			.runs = runs + first,
			.level = options->level,
			.features = options->features,
		};

		if (!codec) {
			batch_run_on_cpu(&batch);
		} else if (!batch_level_suits_device(options->level)) {
			codec->is_level_too_high = true;
			run_on_cpu(codec, &batch);
		} else {
			run(codec, &batch, options->urgency,
			    options->deadline_ns ?: DEVICE_NO_DEADLINE);
		}
	}
}

void codec_get_counts(struct codec *codec, struct codec_counts *out)
{
	out->encoder = codec->encoder;
	for (int kind = 0; kind < ACCEL_COUNT; kind++) {
		out->encoded[kind] = codec->pages[GPU_ENCODE][kind] +
				     codec->pages[GPU_ENCODE_RUNS][kind];
		out->decoded[kind] = codec->pages[GPU_DECODE][kind];
	}
}
