#include "fs/volume/reweigh.h"

#include <stdlib.h>

#include "fs/store/solid_run.h"
#include "fs/volume/commit.h"
#include "fs/volume/reclaim.h"
#include "fs/volume/runs.h"
#include "fs/volume/space.h"

/* A step ends with the pack in which it passes either of these. */
enum { STEP_ROWS = 16384, STEP_FRAMES = 512 };

struct step {
	unsigned rows, frames, corrected;
	uint8_t plain[RUN_BYTES];
};

/* `weighed_live_bytes` has this value if the pack has no runs to correct. */
#define NO_EVEN_RUNS UINT32_MAX

static int reweigh_run(struct volume *volume, struct meta_run *run,
		       struct step *step)
{
	uint32_t frame_bytes = meta_run_bytes(run, RUN_ALL);

	step->frames++;
	volume_leave(volume, 0);
	int err = run_read_plain(volume, run, RUN_ALL, step->plain);
	if (!err)
		err = solid_run_share_out(run, step->plain, frame_bytes);
	volume_enter(volume);

	/* A damaged frame keeps its shares, and is left for verify to name. */
	if (err || solid_run_has_even_shares(run))
		return err == -EIO ? 0 : err;
	err = space_admit(volume, NEED_TO_FREE);
	if (!err)
		err = run_change_shares(volume, run);
	step->corrected += !err;
	return err;
}

static int reweigh_pack(struct volume *volume, const struct meta_pack *pack,
			void *arg)
{
	struct meta_run run = { 0 };
	struct step *step = arg;
	bool has_even_runs = false;
	int err = 0;

	if (!pack->live_bytes || pack->live_bytes >= pack->bytes)
		return 0;

	struct pack_note *note = waste_note(&volume->reclaim->waste, pack->id);
	if (!note)
		return -ENOMEM;
	if (note->weighed_live_bytes == pack->live_bytes ||
	    note->weighed_live_bytes == NO_EVEN_RUNS)
		return 0;
	while (!err &&
	       !(err = run_next_in_pack(volume, pack->id, run.id, &run))) {
		bool is_even = run.kind != RUN_PAGED &&
			       solid_run_has_even_shares(&run);

		step->rows++;
		has_even_runs |= is_even;
		if (is_even && meta_run_bytes(&run, run.live) <
				       meta_run_bytes(&run, RUN_ALL))
			err = reweigh_run(volume, &run, step);
	}
	/* A damaged row must not keep the later packs from their turn. */
	if (err != -ENOENT && (err != -EIO || volume_is_latched(volume)))
		return err;
	note->weighed_live_bytes =
		has_even_runs ? pack->live_bytes : NO_EVEN_RUNS;
	return step->rows >= STEP_ROWS || step->frames >= STEP_FRAMES;
}

int reweigh_step(struct volume *volume)
{
	uint64_t solid_pages =
		commit_last(volume)->counters.of[COUNTER_PAGES + CODEC_ZSTD];

	assert(reclaim_is_mine(volume));
	/*
	 * Closing skips this unless solid pages have changed, so that short
	 * commands stay quick.
	 */
	if (!solid_pages ||
	    (volume_is_stopping(volume) &&
	     solid_pages == volume->reclaim->waste.solid_pages_at_open))
		return 0;

	struct step *step = calloc(1, sizeof(*step));
	if (!step)
		return -ENOMEM;

	int more = waste_each_pack(volume, reweigh_pack, step);
	bool has_corrected = step->corrected;
	free(step);
	if (more < 0 || !has_corrected)
		return more;

	int err = commit_all(volume);
	return err ? err : 1;
}
