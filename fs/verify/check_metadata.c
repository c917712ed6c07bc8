/* The superblock, the database and the copy, each as a file. */
#include <inttypes.h>

#include "fs/verify/checks.h"
#include "meta/audit.h"
#include "meta/copy.h"
#include "meta/search.h"

struct meta_options verify_meta_options(const struct store *store, int dir_fd,
					bool read_only)
{
	return (struct meta_options){ .dir_fd = dir_fd,
				      .identity = store->label.identity,
				      .read_only = read_only,
				      .quiet = true };
}

int verify_superblock(const struct check *check, unsigned bad_slots)
{
	if (!bad_slots)
		return 0;
	return findings_add_problem(
		check->findings, PART_SUPERBLOCK, "%s is damaged or missing",
		__builtin_popcount(bad_slots) == 1
			? "one of the superblock's two slots"
			: "the superblock");
}

static int check_copy(const struct check *check, uint64_t least_commit)
{
	const struct meta_options options =
		verify_meta_options(check->store, check->store->dir_fd, true);
	struct copy_replay replay;
	int err = copy_replay(&options, -1, &replay);

	if (err == -EIO)
		err = copy_replay(&options, -1, &replay);

	int is_discarded = err == -EUCLEAN ? copy_is_discarded(&options) : 0;
	check->findings->copy_discarded = is_discarded > 0;
	if (is_discarded)
		return MIN(is_discarded, 0);
	if (err == -EIO)
		return findings_add_problem(
			check->findings, PART_COPY,
			"the host cannot read all of the metadata copy");
	if (err && err != -EUCLEAN)
		return err;
	if (!err && replay.whole && replay.commit >= least_commit)
		return 0;
	return findings_add_problem(
		check->findings, PART_COPY, "the metadata copy is %s",
		!err && replay.whole ? "out of date" : "damaged or missing");
}

/*
 * Checks that the superblock declares every feature that some run needs.
 * Otherwise an older program would open the store and take those runs for
 * damage.
 */
static int check_features(const struct check *check)
{
	uint64_t declared = check->store->label.identity.incompatible, missing;
	int err = meta_find_features(check->db, ~declared, &missing);

	if (err || !missing)
		return err;
	return findings_add_problem(
		check->findings, PART_SUPERBLOCK,
		"the superblock lacks a feature that some runs need");
}

static int check_database(const struct check *check)
{
	struct why why;
	int err = meta_audit(check->db, &why);

	if (err == -EUCLEAN)
		return findings_add_problem(check->findings, PART_DATABASE,
					    "the database is damaged: %s",
					    why.text);
	if (!err)
		err = verify_tables(check);
	if (!err)
		err = check_features(check);
	return err ? err : verify_packs(check);
}

int verify_metadata(const struct check *check, bool copy_is_current)
{
	struct meta_counters counters = { 0 };

	job_begin_step(check->progress, "checking metadata", 0);
	meta_stop_on(check->db, &check->progress->stop);

	int err = check_database(check);
	meta_stop_on(check->db, NULL);
	if (!err && !check->findings->counts[PART_DATABASE])
		err = meta_counters_get(check->db, &counters);
	if (err)
		return err;
	check->findings->files = counters.of[COUNTER_FILES];
	return check_copy(check, copy_is_current ? counters.of[COUNTER_COPIED]
						 : UINT64_MAX);
}

static int look_at_structures(struct check *check, struct meta **meta_out)
{
	const struct store *store = check->store;
	const struct meta_options options =
		verify_meta_options(store, store->dir_fd, true);
	int err = verify_superblock(check, store->bad_slots);

	*meta_out = NULL;
	if (!err)
		err = meta_open(&options, meta_out);
	if (err == -EUCLEAN) {
		err = findings_add_problem(
			check->findings, PART_DATABASE,
			meta_has_lost_commits(&options)
				? "the WAL is damaged, and synced commits are "
				  "lost"
				: "the database is damaged, missing, or out of "
				  "step with"
				  " its copy");
		return err ? err : check_copy(check, 0);
	}
	if (err)
		return err;

	uint64_t commit = meta_counters(*meta_out)->of[COUNTER_COMMIT];
	check->db = meta_writer(*meta_out);
	if (commit >= store->label.commit)
		return verify_metadata(check, meta_copy_is_current(*meta_out));
	return findings_add_problem(check->findings, PART_DATABASE,
				    "the database has lost commits: it ends at"
				    " %" PRIu64
				    ", before the superblock's %" PRIu64,
				    commit, store->label.commit);
}

/* A read may fail only once, so a fault counts when a second look finds it. */
int verify_structures(struct check *check, struct meta **meta_out)
{
	const unsigned *counts = check->findings->counts;
	int err = look_at_structures(check, meta_out);

	bool found_fault = counts[PART_DATABASE] || counts[PART_TABLES];
	bool needs_second_look = err == -EIO || (!err && found_fault);
	if (!needs_second_look)
		return err;
	meta_close(*meta_out);
	findings_forget_problems(check->findings);
	err = look_at_structures(check, meta_out);
	if (err != -EIO)
		return err;
	return findings_add_problem(check->findings, PART_DATABASE,
				    "the host cannot read all of the database");
}
