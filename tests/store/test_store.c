/* A store's directory and its superblock. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/unit/meta_rig.h"

enum { SECOND_SLOT = 4096 };

/* Frees the store, and leaves the rig a descriptor that holds no lock. */
static struct rig *unlocked(void **state)
{
	struct rig *rig = *state;

	rig_close(rig);
	store_close(rig->store);
	rig->store = NULL;
	rig->options.dir_fd = open(rig->path, O_RDONLY | O_DIRECTORY);
	return rig;
}

static int reopen(struct rig *rig, bool salvage, struct why *why)
{
	struct store_options options = { .purpose = "test",
					 .salvage = salvage };

	store_close(rig->store);
	rig->store = NULL;
	return store_open(rig->path, &options, &rig->store, why);
}

static void must_reopen(struct rig *rig, bool salvage)
{
	OK(reopen(rig, salvage, NULL));
	if (!rig->store)
		abort();
}

static void creating_refuses_what_is_there(void **state)
{
	struct rig *rig = unlocked(state);
	struct store *other = NULL;
	struct why why;

	assert_int_equal(store_create(rig->path, &other, &why), -EEXIST);
	assert_non_null(strstr(why.text, "already a store"));
	OK(io_remove(rig->options.dir_fd, SUPERBLOCK_FILE));
	assert_int_equal(store_create(rig->path, &other, &why), -ENOTEMPTY);
}

static void one_bad_slot_leaves_the_other(void **state)
{
	struct rig *rig = unlocked(state);

	must_reopen(rig, false);
	OK(store_mark_durable(rig->store, 5));
	must_reopen(rig, false);
	OK(store_mark_durable(rig->store, 6));
	must_reopen(rig, false);
	assert_int_equal(rig->store->label.commit, 6);

	uint64_t commits = 0;
	for (unsigned slot = 0; slot < 2; slot++) {
		for (unsigned at = 0; at < LABEL_BYTES; at++) {
			rig_flip(rig, SUPERBLOCK_FILE, slot * SECOND_SLOT + at);
			must_reopen(rig, false);
			assert_int_equal(rig->store->bad_slots, 1 << slot);
			rig_flip(rig, SUPERBLOCK_FILE, slot * SECOND_SLOT + at);
		}
		commits += rig->store->label.commit;
	}
	assert_int_equal(commits, 5 + 6);
}

static void a_lost_superblock_is_salvaged_from_the_copy(void **state)
{
	struct rig *rig = unlocked(state);
	struct why why;

	OK(io_remove(rig->options.dir_fd, SUPERBLOCK_FILE));
	assert_int_equal(reopen(rig, false, &why), -EUCLEAN);
	assert_non_null(strstr(why.text, "verify --repair"));
	must_reopen(rig, true);
	OK(store_write_superblock(rig->store));
	must_reopen(rig, false);
	assert_int_equal(rig->store->bad_slots, 0);
	assert_memory_equal(rig->store->label.identity.uuid,
			    rig->options.identity.uuid, UUID_BYTES);
}

static void a_newer_store_is_refused_untouched(void **state)
{
	struct rig *rig = unlocked(state);
	struct label label = { .identity = rig->options.identity };
	int fd = io_open(rig->options.dir_fd, SUPERBLOCK_FILE, O_RDWR);

	label.identity.compatible = 1;
	OK(label_write(fd, 0, &label));
	must_reopen(rig, false);
	label.identity.incompatible = 1ULL << 63;
	OK(label_write(fd, SECOND_SLOT, &label));
	close(fd);

	uint32_t digest = rig_digest(rig);
	assert_int_equal(reopen(rig, true, NULL), -EPROTONOSUPPORT);
	assert_int_equal(rig_digest(rig), digest);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(creating_refuses_what_is_there),
		RIG_TEST(one_bad_slot_leaves_the_other),
		RIG_TEST(a_lost_superblock_is_salvaged_from_the_copy),
		RIG_TEST(a_newer_store_is_refused_untouched),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
