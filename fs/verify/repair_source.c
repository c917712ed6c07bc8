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

static uint64_t counter(const struct witness *witness, enum counter which)
{
	return witness->meta ? meta_counters(witness->meta)->of[which] : 0;
}

static int bring(struct gathering *gathering, int to_fd, const char *name)
{
	int result =
		repair_copy_file(gathering->check->store->dir_fd, to_fd, name);

	if (result > 0 && !gathering->source->unreadable)
		gathering->source->unreadable = name;
	return MIN(result, 0);
}

static int open_image(struct witness *witness)
{
	witness->remains.fd =
		io_open(witness->dir_fd, DATABASE_FILE, O_RDWR | O_CREAT);
	return MIN(witness->remains.fd, 0);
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
	struct witness *witnesses = gathering->source->witnesses;
	struct witness *last = &witnesses[WITNESS_COPY];
	struct witness *early = &witnesses[WITNESS_EARLY_COPY];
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
	struct witness *witnesses = gathering->source->witnesses;
	int err = bring(gathering, gathering->scratch_fd, WAL_FILE);

	if (!err)
		err = bring(gathering, gathering->scratch_fd, COPY_FILE);
	for (int i = 0; !err && i < WITNESSES_MAX; i++) {
		witnesses[i].dir_fd =
			io_make_dir(gathering->scratch_fd, names[i]);
		err = MIN(witnesses[i].dir_fd, 0);
		if (!err && i == WITNESS_DATABASE)
			err = bring(gathering, witnesses[i].dir_fd,
				    DATABASE_FILE);
		if (!err)
			err = open_image(&witnesses[i]);
	}
	if (!err)
		err = replay_copy(gathering);
	for (int i = 0; !err && i < WITNESSES_MAX; i++)
		err = remains_adopt(&witnesses[i].remains, gathering->uuid);
	return err;
}

/* A copy of the same moment mends the database, and has no more to say. */
static int pool(struct gathering *gathering, struct witness *copy)
{
	struct witness *database =
		&gathering->source->witnesses[WITNESS_DATABASE];

	if (!database->remains.sound_pages || !copy->remains.sound_pages)
		return 0;

	int agree = remains_pool(&database->remains, &copy->remains,
				 gathering->uuid);
	if (agree > 0)
		copy->remains.sound_pages = 0;
	return MIN(agree, 0);
}

/* Leaves `meta` NULL if nothing can be read. */
static int reopen(const struct gathering *gathering, struct witness *witness)
{
	const struct meta_options options = verify_meta_options(
		gathering->check->store, witness->dir_fd, true);

	meta_close(witness->meta);
	witness->meta = NULL;

	int err = meta_open_remains(&options, &witness->meta);
	return err == -EUCLEAN ? 0 : err;
}

/* Returns 1 if every page is sound and yet they do not fit, and 0 if not. */
static int is_incoherent(const struct gathering *gathering,
			 const struct witness *witness)
{
	struct check check = *gathering->check;
	struct findings findings;

	if (witness->remains.bad_pages)
		return 0;

	int err = findings_init(&findings);
	check.db = meta_writer(witness->meta);
	check.findings = &findings;
	if (!err)
		err = verify_metadata(&check, false);
	findings_release(&findings);
	if (err)
		return err;
	return findings.counts[PART_DATABASE] || findings.counts[PART_TABLES];
}

/* Returns 1 if the WAL takes up at `base`, or before, and goes on from it. */
static int wal_applies(const struct gathering *gathering,
		       struct witness *witness, uint64_t base)
{
	uint64_t start = counter(witness, COUNTER_COPIED);

	if (!witness->meta || counter(witness, COUNTER_COMMIT) < base)
		return 0;
	if (witness->is_copy)
		return start && start <= base;
	if (!base || start <= base)
		return 1;

	/* It may be a database that was put back from a backup. */
	int incoherent = is_incoherent(gathering, witness);
	witness->may_be_mixed = !incoherent;
	return incoherent < 0 ? incoherent : !incoherent;
}

static int open_witness(struct gathering *gathering, struct witness *witness)
{
	struct source *source = gathering->source;
	int err = reopen(gathering, witness);
	uint64_t base = MAX(witness->commit, counter(witness, COUNTER_COMMIT));

	if (!err)
		err = repair_copy_file(gathering->scratch_fd, witness->dir_fd,
				       WAL_FILE);
	if (!err)
		err = reopen(gathering, witness);
	if (err)
		return err < 0 ? err : -EIO;
	if (witness->meta)
		source->last_commit = MAX(source->last_commit,
					  meta_lost_commit(witness->meta));
	source->last_commit = MAX(source->last_commit,
				  MAX(base, counter(witness, COUNTER_COMMIT)));

	int applies = wal_applies(gathering, witness, base);
	/* The WAL has no UUID, and is never that of a snapshot's copy. */
	if (applies > 0 && witness->is_copy && witness->remains.is_foreign)
		applies = 0;
	err = applies ? MIN(applies, 0) : io_remove(witness->dir_fd, WAL_FILE);
	if (!err && !applies)
		err = reopen(gathering, witness);
	witness->commit = MAX(base, counter(witness, COUNTER_COMMIT));
	return err;
}

struct pack_search {
	const struct store *store;
	struct witness *witness;
	bool has_later; /* a pack that was made after its moment */
};

static int match_pack(void *arg, uint64_t id)
{
	struct pack_search *search = arg;
	struct witness *witness = search->witness;
	uint64_t size, next = counter(witness, COUNTER_NEXT_PACK);
	struct meta_pack pack;
	int err = verify_pack_size(search->store, id, &size);

	if (err || !size)
		return err;
	search->has_later |= next && id >= next;
	err = meta_pack_get(meta_writer(witness->meta), id, &pack);
	/* One that cannot say has the benefit of the doubt. */
	if (err == -EIO || (!err && pack.bytes <= size &&
			    (size - pack.bytes < PAGE_BYTES ||
			     id >= counter(witness, COUNTER_OPEN_PACK))))
		witness->newest_pack = MAX(witness->newest_pack, id);
	return err == -EIO || err == -ENOENT ? 0 : err;
}

/* Returns 1 if some pack is later than the witness, and 0 if not. */
static int match_packs(const struct store *store, struct witness *witness)
{
	struct pack_search search = { store, witness, false };
	int err = verify_each_pack_file(store, match_pack, &search);

	return err ? err : search.has_later;
}

/* `a` comes after `b` in the enum, so `b` wins a tie. */
static bool is_newer(const struct store *store, const struct witness *a,
		     const struct witness *b)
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
		 struct witness *witness)
{
	size_t at = source->count++;

	for (; at && is_newer(store, witness, source->order[at - 1]); at--)
		source->order[at] = source->order[at - 1];
	source->order[at] = witness;
}

/*
 * A checkpoint that was cut short and then lost its WAL leaves the database
 * a mix of two moments, one checkpoint ahead of the copy. The copy then leads.
 */
static int doubt_database(struct gathering *gathering)
{
	struct source *source = gathering->source;
	struct witness *database = source->order[0], *copy = source->order[1];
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

static int judge_newest(const struct check *check, struct source *source)
{
	struct witness *newest = source->order[0];
	bool has_crashed = counter(newest, COUNTER_IN_USE);
	int has_later_pack = match_packs(check->store, newest);

	source->rolled_back =
		(newest->commit && newest->commit < source->last_commit) ||
		(newest->remains.is_foreign && newest->commit &&
		 newest->commit <= check->store->label.commit) ||
		(has_later_pack && !has_crashed) ||
		/* After a crash, nothing says what an empty WAL once held. */
		(has_crashed && !meta_wal_bytes(newest->meta) &&
		 check->findings->counts[PART_DATABASE]);
	return MIN(has_later_pack, 0);
}

static int hear(struct gathering *gathering, struct witness *witness,
		int model_fd)
{
	const struct store *store = gathering->check->store;

	if (!witness->remains.sound_pages)
		return 0;

	int err = remains_mend_schema(&witness->remains, model_fd,
				      gathering->uuid);
	if (!err)
		err = open_witness(gathering, witness);
	if (err || !witness->meta)
		return err;
	err = match_packs(store, witness);
	rank(store, gathering->source, witness);
	return MIN(err, 0);
}

int repair_find_source(const struct check *check, int scratch_fd, int new_fd,
		       struct source *out)
{
	struct gathering gathering = { check, check->store->label.identity.uuid,
				       scratch_fd, out };

	*out = (struct source){ .last_commit = check->store->label.commit };
	for (int i = 0; i < WITNESSES_MAX; i++)
		out->witnesses[i].dir_fd = out->witnesses[i].remains.fd = -1;

	int model_fd = io_open(new_fd, DATABASE_FILE, O_RDONLY);
	if (model_fd < 0)
		return model_fd;

	int err = make_images(&gathering);
	for (int i = WITNESS_COPY; !err && i < WITNESSES_MAX; i++)
		err = pool(&gathering, &out->witnesses[i]);
	for (int i = 0; !err && i < WITNESSES_MAX; i++)
		err = hear(&gathering, &out->witnesses[i], model_fd);
	close(model_fd);
	if (err || !out->count)
		return err ? err : -EUCLEAN;
	err = doubt_database(&gathering);
	return err ? err : judge_newest(check, out);
}

void repair_close_source(struct source *source)
{
	for (int i = 0; i < WITNESSES_MAX; i++) {
		struct witness *witness = &source->witnesses[i];

		meta_close(witness->meta);
		if (witness->remains.fd >= 0)
			close(witness->remains.fd);
		if (witness->dir_fd >= 0)
			close(witness->dir_fd);
	}
}
