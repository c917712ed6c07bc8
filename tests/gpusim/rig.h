/* Runs a few lines of PTX on the simulator, for the simulator's own tests. */
#ifndef TESTS_GPUSIM_RIG_H
#define TESTS_GPUSIM_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "tests/gpusim/cuda_api.h"
#include "tests/gpusim/gpusim.h"

enum { RIG_WORDS = 256 };

/* Resets the simulator, initialises it and makes a context current. */
void rig_start(void);

/*
 * Makes a kernel of `body`. It starts with %tid.x in %t, the address of a
 * buffer in %out and that of the thread's own word of it in %mine, and the
 * shared variables `page` and `table` (256 bytes each) in %page and %table.
 * %r0-%r7, %d0-%d3 and %p0-%p3 are free. It ends by storing %r0, at first 0,
 * in the thread's own word if %keep is still true.
 */
enum result rig_load(const char *body, struct module **module_out,
		     struct function **function_out);

/* Starts afresh and runs `body` on an uninitialised buffer of RIG_WORDS. */
enum result rig_run(const char *body, unsigned blocks, unsigned threads,
		    uint32_t out[RIG_WORDS]);

#endif
