/* The known-answer test that a device passes before it gets anyone's pages. */
#ifndef FS_CODEC_SELFTEST_H
#define FS_CODEC_SELFTEST_H

#include "gpu/link.h"

/*
 * Runs every kernel in slot 0 and compares with the CPU's references. Tells how
 * long a page took to encode, overheads included. -EBADMSG for a wrong answer.
 */
int selftest_run(struct gpu_link *link, int64_t deadline_ns,
		 int64_t *page_ns_out, struct why *why);

#endif
