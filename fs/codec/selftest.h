/* The known-answer test that a device passes before it gets anyone's pages. */
#ifndef FS_CODEC_SELFTEST_H
#define FS_CODEC_SELFTEST_H

#include "gpu/link.h"

/* How long the test took to encode a page's worth, overheads included. */
struct selftest_rates {
	int64_t page_ns;
	int64_t run_page_ns; /* in a solid run, at the kernels' lowest level */
};

/*
 * Runs every kernel in slot 0 and compares with the CPU's references. Returns
 * -EBADMSG for a wrong answer.
 */
int selftest_run(struct gpu_link *link, int64_t deadline_ns,
		 struct selftest_rates *rates_out, struct why *why);

#endif
