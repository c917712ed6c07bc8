/* verify as a job in the daemon, while files go on changing. */
#include <stdlib.h>

#include "fs/verify/repair_files.h"
#include "fs/verify/verify.h"

/* The daemon's memory is bounded. Off the mount, every range is listed. */
enum { LISTED_RANGES_MAX = 50000 };

/* State that can be read reliably only while no commit or checkpoint runs. */
struct writer_state {
	const struct store *store;
	unsigned bad_slots;
	bool copy_is_current;
};

static int read_writer_state(struct meta *meta, void *arg)
{
	struct writer_state *state = arg;

	state->bad_slots = store_find_bad_slots(state->store);
	state->copy_is_current = meta_copy_is_current(meta);
	return 0;
}

/*
 * A volume that has failed does not lend its writing connection. It never
 * writes again, though, so its superblock can be read at any time.
 */
static int get_writer_state(struct volume *volume, struct writer_state *out)
{
	*out = (struct writer_state){ volume_store(volume), 0, true };

	int err = volume_with_meta(volume, read_writer_state, out);
	if (err != -EROFS)
		return err;
	out->bad_slots = store_find_bad_slots(out->store);
	return 0;
}

static int check_structures(struct job *job, struct check check)
{
	struct writer_state state;
	struct volume_view view;
	int err = get_writer_state(job->volume, &state);

	if (!err)
		err = verify_superblock(&check, state.bad_slots);
	if (!err)
		err = job_freeze(job, &view);
	if (err == -EIO)
		return findings_add_problem(
			check.findings, PART_DATABASE,
			"the database is damaged or missing");
	if (err)
		return err;
	check.db = view.db;
	err = verify_metadata(&check, state.copy_is_current);
	volume_view_close(job->volume, &view);
	return err;
}

static int fix_problems(struct meta *meta, void *arg)
{
	const struct check *check = arg;
	struct store store = *check->store;

	/*
	 * A checkpoint follows, and the superblock must name the last commit
	 * before any checkpoint.
	 */
	store.label.commit = meta_counters(meta)->of[COUNTER_COMMIT];

	int err = store_write_superblock(&store);
	if (!err && check->findings->counts[PART_COPY])
		meta_copy_distrust(meta);
	return err;
}

/*
 * Only the superblock and the copy can be repaired on a mount. Other repairs
 * would change what the kernel and the volume have cached.
 */
static bool can_fix_while_mounted(const struct check *check)
{
	const unsigned *counts = check->findings->counts;

	return !check->store->read_only && !counts[PART_DATABASE] &&
	       !counts[PART_TABLES] && !counts[PART_PACKS] &&
	       !counts[PART_STRAY_PACKS] &&
	       findings_have_problems(check->findings);
}

static int repair(struct job *job, struct check *check)
{
	struct volume_status status;
	struct kept kept = { check, -1 };

	volume_get_status(job->volume, &status);

	/* The copy may be large, so commits go on while it is set aside. */
	int err = status.latched ? -EROFS : kept_add_damaged(&kept);
	kept_close(&kept);
	if (!err)
		err = volume_with_meta(job->volume, fix_problems, check);
	if (err == -EROFS)
		return 0;
	if (!err && check->findings->counts[PART_COPY])
		err = volume_remake_copy(job->volume);
	if (!err)
		err = findings_mark_repaired(check->findings);
	return err ? err : check_structures(job, *check);
}

static int check_contents(struct volume *volume, struct check check,
			  struct codec *codec)
{
	struct array bad = { 0 };
	struct volume_view view;
	int err = volume_view_open(volume, false, &view);

	if (err)
		return err;
	check.db = view.db;
	err = verify_pages(&check, codec, &bad);
	if (!err)
		err = verify_name_damage(&check, &bad, LISTED_RANGES_MAX);
	volume_view_close(volume, &view);
	volume_count_findings(volume, bad.count);
	free(bad.items);
	return err;
}

static bool is_asked(const struct job *job, const char *key)
{
	return json_is_true(json_object_get(job->request, key));
}

static int check_volume(struct job *job, struct check *check,
			struct codec *codec)
{
	/* A volume that cannot commit is still worth checking as it stands. */
	volume_sync(job->volume);

	int err = check_structures(job, *check);
	if (!err && is_asked(job, "repair") && can_fix_while_mounted(check))
		err = repair(job, check);
	volume_count_findings(job->volume,
			      json_array_size(check->findings->problems));
	if (err || check->findings->counts[PART_DATABASE] ||
	    is_asked(job, "skip_pages"))
		return err;
	return check_contents(job->volume, *check, codec);
}

/* Leaves `*out` NULL if the mount's own codec is to be used. */
static int open_named_codec(struct job *job, struct codec **out)
{
	const char *accel = job_string(job->request, "accel");
	struct codec_options options = { .accel = ACCEL_AUTO };
	int err = accel ? codec_parse_accel(accel, &options, &job->why) : 0;

	if (err || options.accel == ACCEL_AUTO)
		return err;
	return codec_open(&options, out, &job->why);
}

/* A volume that has failed keeps its errors, however clean its last commit. */
static void record(struct job *job, const struct findings *findings,
		   uint64_t recorded_before)
{
	struct volume_status status;

	volume_get_status(job->volume, &status);
	verify_record(volume_health_log(job->volume), findings,
		      !is_asked(job, "skip_pages"),
		      status.latched ? UINT64_MAX : recorded_before);
}

static int run(struct job *job)
{
	uint64_t before = verify_count_recorded(volume_health_log(job->volume));
	struct codec *named = NULL;
	struct findings findings;
	struct check check = { .store = volume_store(job->volume),
			       .progress = &job->progress,
			       .findings = &findings };
	int err = findings_init(&findings);

	if (!err)
		err = open_named_codec(job, &named);
	if (!err)
		err = check_volume(job, &check,
				   named ? named : volume_codec(job->volume));
	if (!err && !is_asked(job, "leaves_record"))
		record(job, &findings, before);
	if (!err)
		job->result = findings_to_json(&findings);
	codec_close(named);
	findings_release(&findings);
	return err;
}

const struct job_kind job_verify = { .name = "verify",
				     .run = run,
				     .opens_packs = true };
