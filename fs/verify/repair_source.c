/*
 * What the database, its copy and the WAL each still hold, and which is the
 * newest. Each is read once, into scratch files, and only those are opened.
 */
#include <fcntl.h>
#include <unistd.h>

#include "fs/verify/repair_files.h"
#include "fs/verify/repair_steps.h"
#include "meta/copy.h"

struct gathering {
	const struct check *check;
	const uint8_t *uuid;
	int scratch_fd;
	struct source *source;
};

static uint64_t counter(const struct candidate *candidate, enum counter which)
{
	return candidate->meta ? meta_counters(candidate->meta)->of[which] : 0;
}

static int copy_to_scratch(struct gathering *gathering, int to_fd,
			   const char *name)
{
	int result =
		repair_copy_file(gathering->check->store->dir_fd, to_fd, name);

	if (result > 0 && !gathering->source->unreadable)
		gathering->source->unreadable = name;
	return MIN(result, 0);
}

static int open_image(struct candidate *candidate)
{
	candidate->remains.fd =
		io_open(candidate->dir_fd, DATABASE_FILE, O_RDWR | O_CREAT);
	return MIN(candidate->remains.fd, 0);
}

/* A copy that was put back from a snapshot has a UUID of its own. */
static int find_copy_identity(const struct store *store,
			      struct meta_options *options)
{
	struct label label;
	int fd = io_open(options->dir_fd, COPY_FILE, O_RDONLY);

	if (fd < 0)
		return fd == -ENOENT ? -EUCLEAN : fd;

	int err = label_read(fd, 0, &label);
	if (!err)
		options->identity = label.identity;
	else if ((err == -EUCLEAN || err == -EMEDIUMTYPE) &&
		 __builtin_popcount(store->bad_slots) > 1)
		err = label_guess_uuid(fd, 0, options->identity.uuid);
	close(fd);
	return err == -EUCLEAN || err == -EMEDIUMTYPE ? 0 : err;
}

static int replay_copy(struct gathering *gathering)
{
	struct candidate *candidates = gathering->source->candidates;
	struct candidate *last = &candidates[CANDIDATE_COPY];
	struct candidate *early = &candidates[CANDIDATE_EARLY_COPY];
	struct meta_options options = verify_meta_options(
		gathering->check->store, gathering->scratch_fd, true);
	struct copy_replay replay = { 0 };
	int err = find_copy_identity(gathering->check->store, &options);

	last->is_copy = early->is_copy = true;
	if (!err)
		err = copy_replay(&options, early->remains.fd, &replay);
	early->commit = replay.commit;
	if ((!err && !replay.whole) || err == -EUCLEAN)
		err = copy_salvage(&options, last->remains.fd, &last->commit);
	return err == -EUCLEAN ? 0 : err;
}

static int make_images(struct gathering *gathering)
{
	static const char *const names[] = { "database", "copy", "early" };
	struct candidate *candidates = gathering->source->candidates;
	int err = copy_to_scratch(gathering, gathering->scratch_fd, WAL_FILE);

	if (!err)
		err = copy_to_scratch(gathering, gathering->scratch_fd,
				      COPY_FILE);
	for (int i = 0; !err && i < CANDIDATES_MAX; i++) {
		candidates[i].dir_fd =
			io_make_dir(gathering->scratch_fd, names[i]);
		err = MIN(candidates[i].dir_fd, 0);
		if (!err && i == CANDIDATE_DATABASE)
			err = copy_to_scratch(gathering, candidates[i].dir_fd,
					      DATABASE_FILE);
		if (!err)
			err = open_image(&candidates[i]);
	}
	if (!err)
		err = replay_copy(gathering);
	for (int i = 0; !err && i < CANDIDATES_MAX; i++)
		err = remains_adopt(&candidates[i].remains, gathering->uuid);
	return err;
}

/*
 * If the copy is of the same commit as the database, its pages replace the
 * database's damaged ones. The copy is then no longer a candidate.
 */
static int combine_with_database(struct gathering *gathering,
				 struct candidate *copy)
{
	struct candidate *database =
		&gathering->source->candidates[CANDIDATE_DATABASE];

	if (!database->remains.sound_pages || !copy->remains.sound_pages)
		return 0;

	int agree = remains_pool(&database->remains, &copy->remains,
				 gathering->uuid);
	if (agree > 0)
		copy->remains.sound_pages = 0;
	return MIN(agree, 0);
}

/* Leaves `meta` NULL if nothing can be read. */
static int reopen(const struct gathering *gathering,
		  struct candidate *candidate)
{
	const struct meta_options options = verify_meta_options(
		gathering->check->store, candidate->dir_fd, true);

	meta_close(candidate->meta);
	candidate->meta = NULL;

	int err = meta_open_remains(&options, &candidate->meta);
	return err == -EUCLEAN ? 0 : err;
}

/*
 * Returns 1 if every page has a valid checksum but the database as a whole is
 * inconsistent, and otherwise 0.
 */
static int is_incoherent(const struct gathering *gathering,
			 const struct candidate *candidate)
{
	struct check check = *gathering->check;
	struct findings findings;

	if (candidate->remains.bad_pages)
		return 0;

	int err = findings_init(&findings);
	check.db = meta_writer(candidate->meta);
	check.findings = &findings;
	if (!err)
		err = verify_metadata(&check, false);
	findings_release(&findings);
	if (err)
		return err;
	return findings.counts[PART_DATABASE] || findings.counts[PART_TABLES];
}

/*
 * Returns 1 if the WAL starts at or before commit `base`, and continues from
 * it.
 */
static int wal_applies(const struct gathering *gathering,
		       struct candidate *candidate, uint64_t base)
{
	uint64_t start = counter(candidate, COUNTER_COPIED);

	if (!candidate->meta || counter(candidate, COUNTER_COMMIT) < base)
		return 0;
	if (candidate->is_copy)
		return start && start <= base;
	if (!base || start <= base)
		return 1;

	/* It may be a database that was put back from a backup. */
	int incoherent = is_incoherent(gathering, candidate);
	candidate->may_be_mixed = !incoherent;
	return incoherent < 0 ? incoherent : !incoherent;
}

static int open_candidate(struct gathering *gathering,
			  struct candidate *candidate)
{
	struct source *source = gathering->source;
	int err = reopen(gathering, candidate);
	uint64_t base =
		MAX(candidate->commit, counter(candidate, COUNTER_COMMIT));

	if (!err)
		err = repair_copy_file(gathering->scratch_fd, candidate->dir_fd,
				       WAL_FILE);
	if (!err)
		err = reopen(gathering, candidate);
	if (err)
		return err < 0 ? err : -EIO;
	if (candidate->meta)
		source->last_commit = MAX(source->last_commit,
					  meta_lost_commit(candidate->meta));
	source->last_commit =
		MAX(source->last_commit,
		    MAX(base, counter(candidate, COUNTER_COMMIT)));

	int applies = wal_applies(gathering, candidate, base);
	/*
	 * The WAL has no UUID to check, but it never belongs to a copy that was
	 * taken from a snapshot.
	 */
	if (applies > 0 && candidate->is_copy && candidate->remains.is_foreign)
		applies = 0;
	err = MIN(applies, 0);
	if (!applies)
		err = io_remove(candidate->dir_fd, WAL_FILE);
	if (!applies && !err)
		err = reopen(gathering, candidate);
	candidate->commit = MAX(base, counter(candidate, COUNTER_COMMIT));
	return err;
}

struct pack_search {
	const struct store *store;
	struct candidate *candidate;
	bool has_later; /* some pack is newer than the candidate */
};

static int match_pack(void *arg, uint64_t id)
{
	struct pack_search *search = arg;
	struct candidate *candidate = search->candidate;
	uint64_t size, next = counter(candidate, COUNTER_NEXT_PACK);
	struct meta_pack pack;
	int err = verify_pack_size(search->store, id, &size);

	if (err || !size)
		return err;
	search->has_later |= next && id >= next;
	err = meta_pack_get(meta_writer(candidate->meta), id, &pack);
	/* If the pack's row is unreadable, assume that it matches the file. */
	if (err == -EIO || (!err && pack.bytes <= size &&
			    (size - pack.bytes < PAGE_BYTES ||
			     id >= counter(candidate, COUNTER_OPEN_PACK))))
		candidate->newest_pack = MAX(candidate->newest_pack, id);
	return err == -EIO || err == -ENOENT ? 0 : err;
}

/*
 * Returns 1 if some pack was made after the candidate's commit, and otherwise
 * 0.
 */
static int match_packs(const struct store *store, struct candidate *candidate)
{
	struct pack_search search = { store, candidate, false };
	int err = verify_each_pack_file(store, match_pack, &search);

	return err ? err : search.has_later;
}

/*
 * Candidates are ranked in the order of the enum, so `a` comes after `b` there.
 * The database wins a tie unless the copy is free of damage.
 */
static bool is_newer(const struct store *store, const struct candidate *a,
		     const struct candidate *b)
{
	/* A snapshot that was written to has counted commits of its own. */
	if (a->remains.is_foreign != b->remains.is_foreign &&
	    a->newest_pack != b->newest_pack)
		return a->newest_pack > b->newest_pack;
	if (!b->commit)
		return store->label.commit && a->commit >= store->label.commit;
	if (a->commit != b->commit)
		return a->commit > b->commit;
	return !a->remains.bad_pages;
}

static void rank(const struct store *store, struct source *source,
		 struct candidate *candidate)
{
	size_t at = source->count++;

	for (; at && is_newer(store, candidate, source->order[at - 1]); at--)
		source->order[at] = source->order[at - 1];
	source->order[at] = candidate;
}

/*
 * A checkpoint that was cut short and then lost its WAL leaves the database
 * a mix of two moments, one checkpoint ahead of the copy. The copy then leads.
 */
static int prefer_copy_if_mixed(struct gathering *gathering)
{
	struct source *source = gathering->source;
	struct candidate *database = source->order[0], *copy = source->order[1];
	uint64_t start = counter(database, COUNTER_COPIED);

	if (source->count < 2 || database->is_copy ||
	    !counter(database, COUNTER_IN_USE) || !start ||
	    start > copy->commit ||
	    (meta_wal_bytes(database->meta) &&
	     database->commit >= source->last_commit))
		return 0;

	int incoherent = is_incoherent(gathering, database);
	database->may_be_mixed = true;
	if (incoherent > 0 && !copy->remains.bad_pages) {
		source->order[0] = copy;
		source->order[1] = database;
	}
	return MIN(incoherent, 0);
}

static int detect_rollback(const struct check *check, struct source *source)
{
	struct candidate *newest = source->order[0];
	bool has_crashed = counter(newest, COUNTER_IN_USE);
	int has_later_pack = match_packs(check->store, newest);

	bool lacks_commits =
		newest->commit && newest->commit < source->last_commit;
	bool is_from_snapshot = newest->remains.is_foreign && newest->commit &&
				newest->commit <= check->store->label.commit;
	/* Only a crash leaves packs that no commit knows of. */
	bool lacks_packs = has_later_pack && !has_crashed;
	/* After a crash, nothing says what an empty WAL once held. */
	bool may_have_lost_wal = has_crashed && !meta_wal_bytes(newest->meta) &&
				 check->findings->counts[PART_DATABASE];

	source->rolled_back = lacks_commits || is_from_snapshot ||
			      lacks_packs || may_have_lost_wal;
	return MIN(has_later_pack, 0);
}

static int examine_candidate(struct gathering *gathering,
			     struct candidate *candidate, int model_fd)
{
	const struct store *store = gathering->check->store;

	if (!candidate->remains.sound_pages)
		return 0;

	int err = remains_mend_schema(&candidate->remains, model_fd,
				      gathering->uuid);
	if (!err)
		err = open_candidate(gathering, candidate);
	if (err || !candidate->meta)
		return err;
	err = match_packs(store, candidate);
	rank(store, gathering->source, candidate);
	return MIN(err, 0);
}

int repair_find_source(const struct check *check, int scratch_fd, int new_fd,
		       struct source *out)
{
	struct gathering gathering = { check, check->store->label.identity.uuid,
				       scratch_fd, out };

	*out = (struct source){ .last_commit = check->store->label.commit };
	for (int i = 0; i < CANDIDATES_MAX; i++)
		out->candidates[i].dir_fd = out->candidates[i].remains.fd = -1;

	int model_fd = io_open(new_fd, DATABASE_FILE, O_RDONLY);
	if (model_fd < 0)
		return model_fd;

	int err = make_images(&gathering);
	for (int i = CANDIDATE_COPY; !err && i < CANDIDATES_MAX; i++)
		err = combine_with_database(&gathering, &out->candidates[i]);
	for (int i = 0; !err && i < CANDIDATES_MAX; i++)
		err = examine_candidate(&gathering, &out->candidates[i],
					model_fd);
	close(model_fd);
	if (err || !out->count)
		return err ? err : -EUCLEAN;
	err = prefer_copy_if_mixed(&gathering);
	return err ? err : detect_rollback(check, out);
}

void repair_close_source(struct source *source)
{
	for (int i = 0; i < CANDIDATES_MAX; i++) {
		struct candidate *candidate = &source->candidates[i];

		meta_close(candidate->meta);
		if (candidate->remains.fd >= 0)
			close(candidate->remains.fd);
		if (candidate->dir_fd >= 0)
			close(candidate->dir_fd);
	}
}
