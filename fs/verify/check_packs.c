/* The pack table against the runs, and against the files on disk. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/store/packs.h"
#include "fs/verify/checks.h"

uint32_t verify_pages_within(const struct meta_run *run, uint64_t bytes)
{
	uint64_t end = run->offset;
	uint32_t pages = 0;

	for (unsigned i = 0; i < run->count; i++) {
		end += run->pages[i].encoded_bytes;
		if (end <= bytes && run->pages[i].codec != CODEC_ZERO)
			pages |= 1U << i;
	}
	return run->kind != RUN_PAGED && end > bytes ? 0 : pages;
}

int verify_pack_size(const struct store *store, uint64_t id, uint64_t *out)
{
	struct stat status;

	*out = 0;
	if (store->packs_fd < 0)
		return 0;
	if (fstatat(store->packs_fd, pack_name(id).text, &status, 0))
		return errno == ENOENT ? 0 : -errno;
	*out = status.st_size;
	return 0;
}

int verify_each_pack_file(const struct store *store, verify_pack_visit *visit,
			  void *arg)
{
	if (store->packs_fd < 0)
		return 0;

	int fd = io_open(store->packs_fd, ".", O_RDONLY | O_DIRECTORY);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	int err = 0;

	if (!dir && fd >= 0)
		close(fd);
	if (!dir)
		return fd < 0 ? fd : -ENOMEM;
	while (!err) {
		errno = 0;

		const struct dirent *entry = readdir(dir);
		if (!entry) {
			err = -errno;
			break;
		}

		uint64_t id = strtoull(entry->d_name, NULL, 16);
		if (id < META_ID_LIMIT / 2 &&
		    !strcmp(entry->d_name, pack_name(id).text))
			err = visit(arg, id);
	}
	closedir(dir);
	return err;
}

static int check_account(const struct check *check,
			 const struct meta_pack *pack)
{
	struct meta_run run = { 0 };
	uint64_t live_bytes = 0;
	int err;

	while (!(
		err = meta_run_next_in_pack(check->db, pack->id, run.id, &run)))
		live_bytes += meta_run_bytes(&run, run.live);
	if (err != -ENOENT)
		return err;
	if (live_bytes == pack->live_bytes)
		return 0;
	return findings_add_problem(
		check->findings, PART_TABLES,
		"pack %s has %" PRIu64 " live bytes, not %" PRIu32,
		pack_name(pack->id).text, live_bytes, pack->live_bytes);
}

/* A dead pack's file is deleted before its row. */
static int check_file(const struct check *check, const struct meta_pack *pack)
{
	uint64_t size;
	int err = verify_pack_size(check->store, pack->id, &size);

	if (err || !pack->live_bytes || size >= pack->bytes)
		return err;
	return findings_add_problem(check->findings, PART_PACKS,
				    PACKS_DIR "/%s is %s",
				    pack_name(pack->id).text,
				    size ? "cut short" : "missing or empty");
}

static int check_rows(const struct check *check, uint64_t counted_bytes)
{
	struct meta_pack pack = { 0 };
	uint64_t bytes = 0;
	int found;

	while ((found = meta_pack_list(check->db, pack.id, &pack, 1)) > 0) {
		int err = check->progress->stop ? -EINTR
						: check_account(check, &pack);

		if (!err)
			err = check_file(check, &pack);
		if (err)
			return err;
		bytes += pack.bytes;
	}
	if (found < 0 && found != -EIO)
		return found;
	if (!found && bytes == counted_bytes)
		return 0;
	return findings_add_problem(check->findings, PART_TABLES,
				    "the packs' sizes do not add up");
}

struct stray_search {
	const struct check *check;
	uint64_t open_pack;
};

/*
 * Reports a pack file that has no row. A crash can leave such files, which are
 * no problem: empty ones, and those whose id is at least the open pack's.
 */
static int check_stray(void *arg, uint64_t id)
{
	const struct stray_search *search = arg;
	const struct check *check = search->check;
	struct meta_pack pack;
	uint64_t size;

	if (id >= search->open_pack ||
	    meta_pack_get(check->db, id, &pack) != -ENOENT)
		return 0;

	int err = verify_pack_size(check->store, id, &size);
	if (err || !size)
		return err;
	return findings_add_problem(check->findings, PART_STRAY_PACKS,
				    PACKS_DIR "/%s belongs to no file",
				    pack_name(id).text);
}

int verify_packs(const struct check *check)
{
	struct meta_counters counters;
	int err = meta_counters_get(check->db, &counters);

	if (!err)
		err = check_rows(check, counters.of[COUNTER_PACK_BYTES]);
	if (err)
		return err;

	struct stray_search search = { check, counters.of[COUNTER_OPEN_PACK] };
	return verify_each_pack_file(check->store, check_stray, &search);
}
