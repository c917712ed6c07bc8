/* A scratch store with its metadata open, for tests of meta/ and fs/store/. */
#ifndef TESTS_UNIT_META_RIG_H
#define TESTS_UNIT_META_RIG_H

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fs/store/store.h"
#include "meta/meta.h"

#define OK(call) assert_int_equal(call, 0)
#define RIG_TEST(test)                                                         \
	cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

struct rig {
	char path[PATH_MAX];
	struct store *store;
	struct meta_options options;
	struct meta *meta;
	struct meta_db *db; /* the writer */
};

int rig_setup(void **state);
/* Only the scratch directory, with no store in it. */
int rig_setup_empty(void **state);
int rig_teardown(void **state);

/* Closes the metadata as a crash would, with no checkpoint. */
void rig_close(struct rig *rig);
int rig_reopen(struct rig *rig, bool read_only);

/* Commits `count` more empty files in the root, each named by its number. */
int rig_add_files(struct rig *rig, int count);

/* How many of those files `db` shows, all intact, or a negative errno. */
int rig_count_files(struct meta_db *db);

uint64_t rig_size(struct rig *rig, const char *name);
void rig_flip(struct rig *rig, const char *name, uint64_t offset);
void rig_truncate(struct rig *rig, const char *name, uint64_t size);

/* Covers the names and bytes of the files at the top of the store. */
uint32_t rig_digest(struct rig *rig);

#endif
