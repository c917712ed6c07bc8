/* The tables against one another, and the counters against them all. */
#include <inttypes.h>
#include <string.h>

#include "fs/verify/checks.h"
#include "meta/audit.h"
#include "meta/rules.h"
#include "meta/xattr_blob.h"

struct offenders {
	uint64_t count, first;
};

static int count_offender(void *arg, uint64_t ino)
{
	struct offenders *offenders = arg;

	if (!offenders->count++)
		offenders->first = ino;
	return 0;
}

static int report(const struct check *check, const char *fault,
		  const char *noun, const struct offenders *offenders)
{
	if (offenders->count > 1)
		return findings_add_problem(
			check->findings, PART_TABLES,
			"%s (%s %" PRIu64 " and %" PRIu64 " more)", fault, noun,
			offenders->first, offenders->count - 1);
	if (offenders->count)
		return findings_add_problem(check->findings, PART_TABLES,
					    "%s (%s %" PRIu64 ")", fault, noun,
					    offenders->first);
	return 0;
}

static int check_rules(const struct check *check)
{
	int err = 0;

	for (int rule = 0; !err && rule < RULE_COUNT; rule++) {
		struct offenders offenders = { 0 };

		err = meta_rule_find(check->db, rule, count_offender,
				     &offenders);
		if (!err)
			err = report(check, meta_rules[rule].fault, "inode",
				     &offenders);
	}
	return err;
}

struct tally {
	struct meta_counters sums;
	struct offenders xattrs, masks, unplaced;
};

static int tally_inode(void *arg, struct meta_inode *inode)
{
	struct tally *tally = arg;

	meta_inode_count(inode, 1, &tally->sums);
	if (!xattr_blob_is_valid(&inode->xattrs))
		count_offender(&tally->xattrs, inode->ino);
	return 0;
}

static int tally_run(struct meta_db *db, const struct meta_run *run,
		     struct tally *tally)
{
	struct meta_pack pack;
	uint32_t live, shared;
	int err = meta_extent_usage(db, run->id, &live, &shared);

	if (!err)
		err = meta_pack_get(db, run->pack, &pack);
	if (err && err != -ENOENT && err != -EIO)
		return err;
	if (err || (live & ~verify_pages_within(run, pack.bytes)))
		count_offender(&tally->unplaced, run->id);
	else if (!live || live != run->live || shared != run->shared)
		count_offender(&tally->masks, run->id);
	meta_run_count(run, 1, &tally->sums);
	return 0;
}

static int tally_runs(const struct check *check, struct tally *tally)
{
	struct meta_run run = { 0 };
	int err;

	while (!(err = meta_run_next(check->db, run.id, &run))) {
		err = check->progress->stop ? -EINTR
					    : tally_run(check->db, &run, tally);
		if (err)
			return err;
	}
	return err == -ENOENT ? 0 : err;
}

static int check_counters(const struct check *check, struct meta_counters *sums)
{
	struct meta_counters stored;
	int err = meta_counters_get(check->db, &stored);

	if (err)
		return err;
	memcpy(sums->of, stored.of, COUNTER_INODES * sizeof(*stored.of));
	/* verify_packs() checks this counter. */
	sums->of[COUNTER_PACK_BYTES] = stored.of[COUNTER_PACK_BYTES];
	sums->of[COUNTER_NEXT_PACK] =
		MAX(stored.of[COUNTER_NEXT_PACK], stored.of[COUNTER_OPEN_PACK]);
	err = meta_raise_next_ids(check->db, sums);
	for (int i = 0; !err && i < COUNTER_COUNT; i++)
		if (sums->of[i] != stored.of[i])
			err = findings_add_problem(check->findings, PART_TABLES,
						   "counter %s is %" PRIu64
						   ", not %" PRIu64,
						   meta_counter_name(i),
						   stored.of[i], sums->of[i]);
	return err;
}

int verify_tables(const struct check *check)
{
	struct tally tally = { 0 };
	int err = check_rules(check);

	if (!err)
		err = meta_each_inode(check->db, tally_inode, &tally);
	if (!err)
		err = tally_runs(check, &tally);
	if (!err)
		err = report(check, "extended attributes are malformed",
			     "inode", &tally.xattrs);
	if (!err)
		err = report(check, "a page in use has no place in a pack",
			     "run", &tally.unplaced);
	if (!err)
		err = report(check, "a run is wrong about its pages' use",
			     "run", &tally.masks);
	return err ? err : check_counters(check, &tally.sums);
}
