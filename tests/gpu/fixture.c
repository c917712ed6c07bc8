#include "tests/gpu/fixture.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/crc.h"
#include "tests/unit/sample_pages.h"

static size_t make_page(size_t index, uint64_t *seed, uint8_t *plain)
{
	if (index > 3)
		return sample_any_page(seed, plain);
	if (index != 1)
		sample_page(seed, index == 2 ? SAMPLE_NOISE : SAMPLE_TEXT,
			    plain);
	return PAGE_BYTES;
}

struct work work_make(size_t count, uint64_t seed)
{
	struct work work = { .count = count,
			     .pages = calloc(count, sizeof(*work.pages)),
			     .back = calloc(count, sizeof(*work.back)),
			     .plain = calloc(3 * count, PAGE_BYTES) };

	if (!work.pages || !work.back || !work.plain)
		abort();
	work.encoded = work.plain + count * PAGE_BYTES;
	work.decoded = work.encoded + count * PAGE_BYTES;
	for (size_t i = 0; i < count; i++) {
		uint8_t *plain = work.plain + i * PAGE_BYTES;

		work.pages[i].plain = plain;
		work.pages[i].file = i / 3;
		work.pages[i].info.plain_bytes = make_page(i, &seed, plain);
		work.pages[i].info.crc = crc32c(0, plain, PAGE_BYTES);
	}
	return work;
}

void work_free(struct work *work)
{
	free(work->pages);
	free(work->back);
	free(work->plain);
}

void work_encode(struct work *work, struct codec *codec,
		 enum codec_urgency urgency)
{
	size_t at = 0;

	memset(work->encoded, 0xa5, work->count * PAGE_BYTES);
	size_t size = codec_encode(codec, work->pages, work->count, urgency,
				   work->encoded);
	for (size_t i = 0; i < work->count; i++) {
		struct decode_page *page = &work->back[i];

		*page = (struct decode_page){
			.info = work->pages[i].info,
			.encoded = work->encoded + at,
			.plain = work->decoded + i * PAGE_BYTES,
			.err = 1,
		};
		assert_int_equal(
			page_decode(&page->info, page->encoded, page->plain),
			0);
		assert_true(
			!memcmp(page->plain, work->pages[i].plain, PAGE_BYTES));
		at += page->info.encoded_bytes;
	}
	assert_int_equal(size, at);
}

size_t work_decode(struct work *work, struct codec *codec,
		   enum codec_urgency urgency)
{
	size_t refused = 0;

	memset(work->decoded, 0xa5, work->count * PAGE_BYTES);
	for (size_t i = 0; i < work->count; i++)
		work->back[i].err = 1;
	codec_decode(codec, work->back, work->count, urgency);
	for (size_t i = 0; i < work->count; i++) {
		if (work->back[i].err == -EIO) {
			refused++;
			continue;
		}
		assert_int_equal(work->back[i].err, 0);
		assert_true(!memcmp(work->back[i].plain, work->pages[i].plain,
				    PAGE_BYTES));
	}
	return refused;
}

struct codec_tuning calm_tuning(enum accel_kind accel)
{
	struct codec_tuning tuning =
		codec_default_tuning(&(struct codec_options){ .accel = accel });

	tuning.slots = 2;
	tuning.start_ns = tuning.watchdog_ns = tuning.idle_ns =
		3600 * SECOND_NS;
	tuning.job_ns = tuning.read_ns = 3600 * SECOND_NS;
	tuning.backoff_ns = tuning.backoff_max_ns = 3600 * SECOND_NS;
	tuning.warm_up_pages = 0;
	return tuning;
}

struct codec *must_open(enum accel_kind accel,
			const struct codec_tuning *tuning)
{
	struct codec_options options = { .accel = accel };
	struct codec *codec = NULL;
	struct why why;

	if (codec_open_tuned(&options, tuning, &codec, &why))
		fail_msg("%s", why.text);
	return codec;
}

struct codec_counts counts_of(struct codec *codec)
{
	struct codec_counts counts;

	codec_get_counts(codec, &counts);
	return counts;
}

static struct {
	pthread_mutex_t mutex;
	unsigned count;
	struct why last;
} logged = { .mutex = PTHREAD_MUTEX_INITIALIZER };

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's --wrap */
PRINTF_LIKE(2, 3) void __wrap_log_line(int priority, const char *format, ...)
{
	va_list args;

	(void)priority;
	va_start(args, format);
	pthread_mutex_lock(&logged.mutex);
	vsnprintf(logged.last.text, sizeof(logged.last.text), format, args);
	logged.count++;
	pthread_mutex_unlock(&logged.mutex);
	va_end(args);
}

unsigned log_take_count(void)
{
	pthread_mutex_lock(&logged.mutex);
	unsigned count = logged.count;
	logged.count = 0;
	pthread_mutex_unlock(&logged.mutex);
	return count;
}

void assert_logged_once(const char *words)
{
	unsigned count;

	WAIT_UNTIL((count = log_take_count()));
	assert_contains(logged.last.text, words);
	assert_int_equal(count, 1);
}

void assert_contains(const char *text, const char *words)
{
	if (!strstr(text, words))
		fail_msg("\"%s\" lacks \"%s\"", text, words);
}

void pause_briefly(void)
{
	nanosleep(&(struct timespec){ 0, MS_NS }, NULL);
}
