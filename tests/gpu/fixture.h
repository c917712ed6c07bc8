/* Pages, and round trips of them through codec.h, for the tests here. */
#ifndef TESTS_GPU_FIXTURE_H
#define TESTS_GPU_FIXTURE_H

/* cmocka.h needs these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fs/codec/tuning.h"

/* Page 0 is text, 1 zeros, 2 noise and 3 text again. The rest are anything. */
struct work {
	size_t count;
	struct encode_page *pages;
	struct decode_page *back;
	uint8_t *plain, *encoded, *decoded;
};

struct work work_make(size_t count, uint64_t seed);
void work_free(struct work *work);

/* Encodes, and asserts that the CPU's decoder gives every page back. */
void work_encode(struct work *work, struct codec *codec,
		 enum codec_urgency urgency);

/* Decodes what work_encode() left, and counts the pages that are refused. */
size_t work_decode(struct work *work, struct codec *codec,
		   enum codec_urgency urgency);

/* With timeouts so long that only those a test shortens can fire. */
struct codec_tuning calm_tuning(enum accel_kind accel);

struct codec *must_open(enum accel_kind accel,
			const struct codec_tuning *tuning);

struct codec_counts counts_of(struct codec *codec);

/* log_line() is wrapped. These tell what it got since the last call. */
unsigned log_take_count(void);
void assert_logged_once(const char *words);

void assert_contains(const char *text, const char *words);

void pause_briefly(void);

/* No clock decides a result: a test that waits in vain hits meson's timeout. */
#define WAIT_UNTIL(condition)                                                  \
	while (!(condition))                                                   \
	pause_briefly()

#endif
