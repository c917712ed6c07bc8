/*
 * Builds a new database from the rows that can be saved, and derives everything
 * else again.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/verify/repair_steps.h"
#include "meta/audit.h"
#include "meta/merge.h"
#include "meta/policy.h"
#include "meta/xattr_blob.h"

/*
 * This is more ids than the lost commits can have used. They are skipped, so
 * that no id is used twice.
 */
enum { ID_GAP = 1 << 24 };

struct recount {
	struct rebuild *rebuild;
	struct array inos; /* the inodes that lose something */
	struct array extents;
};

static int count_inode(void *arg, struct meta_inode *inode)
{
	struct recount *recount = arg;

	meta_inode_count(inode, 1, recount->rebuild->counters);
	if (xattr_blob_is_valid(&inode->xattrs))
		return 0;
	return array_add(&recount->inos, &inode->ino, sizeof(inode->ino));
}

/*
 * Removes malformed xattrs. An ACL among them may have denied access, so the
 * mode loses its group and other bits.
 */
static int drop_xattrs(struct meta_db *db, const struct array *inos)
{
	int err = 0;

	for (size_t i = 0; !err && i < inos->count; i++) {
		struct meta_inode inode;

		err = meta_inode_get(db, ((uint64_t *)inos->items)[i], &inode);
		if (err)
			break;

		struct meta_inode bare = inode;
		bare.xattrs = (struct blob){ 0 };
		bare.mode &= ~(S_IRWXG | S_IRWXO);
		err = meta_inode_put(db, &bare);
		meta_inode_release(&inode);
	}
	return err;
}

static int collect_extent(void *extents, const struct meta_extent *extent)
{
	return array_add(extents, extent, sizeof(*extent));
}

/*
 * Cuts an extent into pieces, and marks those that are not `present` as lost.
 * None becomes a hole (R3).
 */
static int split_extent(struct meta_db *db, struct meta_extent rest,
			uint32_t present)
{
	int err = 0;

	while (!err && rest.count) {
		struct meta_extent piece = rest;
		unsigned is_present = present >> rest.index & 1;

		for (piece.count = 0;
		     rest.count && (present >> rest.index & 1) == is_present;
		     rest.count--, rest.index++, rest.page++)
			piece.count++;
		if (!is_present) {
			piece.run = RUN_LOST;
			piece.index = 0;
		}
		err = meta_extent_put(db, &piece);
	}
	return err;
}

static int lose_pages(struct recount *recount, uint64_t run, uint32_t present)
{
	struct meta_db *db = recount->rebuild->check.db;

	recount->extents.count = 0;

	int err = meta_each_extent_of_run(db, run, collect_extent,
					  &recount->extents);
	const struct meta_extent *extents = recount->extents.items;

	for (size_t i = 0; !err && i < recount->extents.count; i++) {
		const struct meta_extent *extent = &extents[i];

		if (!(run_mask(extent->index, extent->count) & ~present))
			continue;
		err = split_extent(db, *extent, present);
		if (!err)
			err = array_add(&recount->inos, &extent->ino,
					sizeof(extent->ino));
	}
	return err;
}

/* A pack's row takes the size of its file, so no mount will cut it (R2). */
static int count_run(struct recount *recount, const struct meta_run *run)
{
	const struct check *check = &recount->rebuild->check;
	uint32_t live = 0, shared;
	uint64_t size;
	int err = verify_pack_size(check->store, run->pack, &size);
	uint32_t present = verify_pages_within(run, size);

	if (!err)
		err = meta_extent_usage(check->db, run->id, &live, &shared);
	if (!err && (live & ~present))
		err = lose_pages(recount, run->id, present);
	if (!err && (live & present))
		err = meta_pack_grow(check->db, run->pack,
				     MIN(size, (uint64_t)PACK_BYTES));
	return err ? err : meta_run_put(check->db, NULL, run);
}

static int note_losses(struct recount *recount, const char *action)
{
	int err = repair_note(recount->rebuild, &recount->inos, action);

	recount->rebuild->lossy |= recount->inos.count != 0;
	recount->inos.count = 0;
	return err;
}

static int recount_all(struct recount *recount)
{
	struct meta_db *db = recount->rebuild->check.db;
	uint64_t *counters = recount->rebuild->counters->of;
	struct meta_run run = { 0 };

	memset(counters + COUNTER_INODES, 0,
	       (COUNTER_COUNT - COUNTER_INODES) * sizeof(*counters));

	int err = meta_each_inode(db, count_inode, recount);
	if (!err)
		err = drop_xattrs(db, &recount->inos);
	if (!err)
		err = note_losses(recount, "removed malformed extended"
					   " attributes, and others' access");
	while (!err && !(err = meta_run_next(db, run.id, &run)))
		err = count_run(recount, &run);
	if (err != -ENOENT)
		return err;
	return note_losses(recount,
			   "marked as lost the pages that no pack holds");
}

static int skip_pack_id(void *arg, uint64_t id)
{
	uint64_t *next_pack = arg;

	*next_pack = MAX(*next_pack, id + 1);
	return 0;
}

static int collect_ino(void *inos, uint64_t ino)
{
	return array_add(inos, &ino, sizeof(ino));
}

/*
 * Merges one candidate's rows into the new database. If it may be older than
 * the newest candidate, this adds to `taken` the inodes that got rows from it.
 */
static int merge_candidate(struct rebuild *rebuild, const struct source *source,
			   size_t place, struct array *taken)
{
	const struct candidate *candidate = source->order[place];
	struct meta_db *newer[CANDIDATES_MAX];
	struct meta_merge merge = {
		.from = meta_writer(candidate->meta),
		.to = rebuild->check.db,
		.newer = newer,
		.newer_count = place,
		.free_ino = rebuild->counters->of[COUNTER_NEXT_INO],
	};
	bool is_earlier = !candidate->commit ||
			  candidate->commit != source->order[0]->commit;

	for (size_t i = 0; i < place; i++) {
		const struct candidate *other = source->order[i];

		newer[i] = meta_writer(other->meta);
		merge.distrusts_absence |=
			other->may_be_mixed && other->remains.bad_pages;
		merge.is_foreign |= other->remains.is_foreign !=
				    candidate->remains.is_foreign;
	}

	int err = meta_merge(&merge);
	for (int take = 0; !err && is_earlier && take < TAKE_COUNT; take++)
		err = meta_merge_each(merge.to, take, collect_ino,
				      &taken[take]);
	/*
	 * The merge may have given numbers to files that have no inode row yet.
	 */
	rebuild->counters->of[COUNTER_NEXT_INO] += taken[TAKE_CONTENTS].count;
	return err ? err : meta_raise_next_ids(merge.to, rebuild->counters);
}

static int make_tree(struct rebuild *rebuild, const struct source *source)
{
	static const char *const actions[TAKE_COUNT] = {
		[TAKE_ATTRIBUTES] =
			"took its attributes from an earlier moment",
		[TAKE_NAME] = "took its name from an earlier moment",
		[TAKE_CONTENTS] = ("put back an earlier version; any rest of"
				   " the later one is in lost+found"),
	};
	struct array taken[TAKE_COUNT] = { 0 };
	int err = 0;

	for (size_t place = 1; !err && place < source->count; place++)
		err = merge_candidate(rebuild, source, place, taken);
	if (!err)
		err = repair_tree(rebuild);
	for (int take = 0; take < TAKE_COUNT; take++) {
		rebuild->check.findings->rolled_back |= taken[take].count != 0;
		if (!err)
			err = repair_note(rebuild, &taken[take], actions[take]);
		free(taken[take].items);
	}
	return err;
}

static int skip_used_ids(struct rebuild *rebuild, const struct source *source)
{
	const uint64_t *newest = meta_counters(source->order[0]->meta)->of;
	uint64_t *counters = rebuild->counters->of;
	int err = meta_raise_next_ids(rebuild->check.db, rebuild->counters);

	counters[COUNTER_COMMIT] = MAX(source->last_commit, 1U);
	for (size_t place = 0; place < source->count; place++) {
		const uint64_t *old =
			meta_counters(source->order[place]->meta)->of;

		for (int i = COUNTER_NEXT_INO; i <= COUNTER_NEXT_PACK; i++)
			counters[i] = MAX(counters[i], old[i]);
	}
	if (source->rolled_back || newest[COUNTER_IN_USE] ||
	    !newest[COUNTER_COMMIT])
		for (int i = COUNTER_NEXT_INO; i <= COUNTER_NEXT_RUN; i++)
			counters[i] += ID_GAP;
	return err;
}

/* Takes the default policy from the newest source whose counters survive. */
static void keep_policy(struct rebuild *rebuild, const struct source *source)
{
	struct meta_counters newest = { 0 };

	for (size_t at = 0; at < source->count && !newest.of[COUNTER_COMMIT];
	     at++)
		newest = *meta_counters(source->order[at]->meta);

	struct policy policy = policy_from_counters(&newest);
	policy_to_counters(&policy, rebuild->counters);
	rebuild->counters->of[COUNTER_POLICY_CHANGES] =
		newest.of[COUNTER_POLICY_CHANGES];
	rebuild->counters->of[COUNTER_CAP_BYTES] = newest.of[COUNTER_CAP_BYTES];
}

static int fill(struct rebuild *rebuild, const struct source *source)
{
	struct findings *findings = rebuild->check.findings;
	uint64_t *counters = rebuild->counters->of;
	struct recount recount = { .rebuild = rebuild };
	struct meta_db *db = rebuild->check.db;
	bool whole = false;
	int err = meta_salvage(meta_writer(source->order[0]->meta), db, &whole);

	findings->rolled_back = source->rolled_back;
	rebuild->lossy = !whole;
	keep_policy(rebuild, source);
	if (!err)
		err = skip_used_ids(rebuild, source);
	if (!err && !whole)
		err = findings_add_change(findings, "/",
					  "left out unreadable rows; what only"
					  " they knew of is gone");
	if (!err)
		err = make_tree(rebuild, source);
	if (!err)
		err = recount_all(&recount);
	if (!err)
		err = verify_each_pack_file(rebuild->check.store, skip_pack_id,
					    &counters[COUNTER_NEXT_PACK]);
	if (!err)
		err = meta_raise_next_ids(db, rebuild->counters);
	counters[COUNTER_OPEN_PACK] = counters[COUNTER_NEXT_PACK];
	if (!err && !whole && counters[COUNTER_INODES] == 1)
		err = -EUCLEAN;
	free(recount.inos.items);
	free(recount.extents.items);
	return err;
}

/*
 * The new database gets a private root directory, which the real root replaces
 * if that survived.
 */
int repair_create(const struct store *store, int dir_fd)
{
	const struct meta_options options =
		verify_meta_options(store, dir_fd, false);
	struct stat owner;

	if (fstat(store->dir_fd, &owner))
		return -errno;

	const struct meta_inode root = { .ino = ROOT_INO,
					 .mode = S_IFDIR | 0700,
					 .nlink = 2,
					 .uid = owner.st_uid,
					 .gid = owner.st_gid,
					 .parent = ROOT_INO,
					 .atime = owner.st_mtim,
					 .mtime = owner.st_mtim,
					 .ctime = owner.st_mtim };
	return meta_create(&options, &root);
}

int repair_rebuild(const struct check *check, const struct source *source,
		   int dir_fd)
{
	const struct meta_options options =
		verify_meta_options(check->store, dir_fd, false);
	struct meta *meta;
	int err = meta_open(&options, &meta);

	if (err)
		return err == -EUCLEAN ? -EIO : err;

	struct rebuild rebuild = { *check, meta_counters(meta), false };
	rebuild.check.db = meta_writer(meta);
	err = meta_begin(meta);
	meta_stop_on(rebuild.check.db, &check->progress->stop);
	if (!err)
		err = fill(&rebuild, source);
	meta_stop_on(rebuild.check.db, NULL);
	err = meta_commit(meta, err);
	if (!err)
		err = meta_checkpoint(meta, CHECKPOINT_TIDY);
	meta_close(meta);
	check->findings->gives_up =
		rebuild.lossy || check->findings->rolled_back;
	return err;
}
