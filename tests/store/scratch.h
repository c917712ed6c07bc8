/*
 * A directory for one cmocka test, and a say in the I/O that it does.
 * Linking this in replaces io_fault().
 */
#ifndef TESTS_STORE_SCRATCH_H
#define TESTS_STORE_SCRATCH_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>

#include "base/io.h"

#include <cmocka.h>

struct scratch {
	char path[64];
	int dir_fd;
	/* Of each enum io_op: the calls so far, and how many are to fail. */
	atomic_int calls[IO_REMOVE + 1], failures[IO_REMOVE + 1];
	int failure; /* a negative errno */
};

extern struct scratch scratch;

int scratch_setup(void **state);
int scratch_teardown(void **state);

/* Makes the next `times` calls of one kind give `err`. */
void scratch_fail(enum io_op op, int times, int err);

/* -1 if there is no such file. */
int64_t scratch_size(const char *name);

void scratch_write(const char *name, const void *bytes, size_t size,
		   uint64_t offset);
void scratch_resize(const char *name, uint64_t size);

#endif
