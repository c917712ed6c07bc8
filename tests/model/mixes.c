/*
 * A mix gives each worker its habits for a round. When everything is mixed, one
 * kind of step hides the faults of another: any fsync makes up for a write that
 * was not durable. So most mixes are narrow.
 */
#include <err.h>
#include <string.h>

#include "worker.h"

static const struct habits everything = {
	.file = ANY,
	.open_flags = { ANY, ANY },
	.engine = ANY,
	/* clang-format off */
	.steps = {
		{ step_read, 50 },	{ step_write, 50 },
		{ step_load, 25 },	{ step_store, 50 },
		{ step_copy, 15 },	{ step_seek, 12 },
		{ step_fallocate, 10 },	{ step_truncate, 10 },
		{ step_stat, 4 },	{ step_append, 3 },
		{ step_reopen, 8 },	{ step_close_mapped, 1 },
		{ step_sync, 2 },	{ step_write_reserved, 6 },
		{ step_drop_cache, 4 },
	},
	/* clang-format on */
};

static const struct habits counter = {
	.open_flags = { O_WRONLY, O_RDONLY },
	.engine = ENGINE_CALL,
	.keeps_to_one_page = true,
	.steps = { { step_write, 1 }, { step_read, 1 } },
};

static const struct habits mapper = {
	.open_flags = { O_RDWR, O_RDWR },
	.keeps_to_one_page = true,
	.steps = { { step_store, 1 }, { step_load, 1 } },
};

static const struct habits seeker = {
	.open_flags = { O_RDWR, O_RDWR },
	.steps = { { step_store, 2 }, { step_seek, 2 }, { step_stat, 1 } },
};

static const struct habits streamer = {
	.open_flags = { O_WRONLY | O_DIRECT, O_WRONLY | O_DIRECT },
	.engine = ANY,
	.takes_long_spans = true,
	.steps = { { step_write, 1 } },
};

static const struct habits appender = {
	.open_flags = { O_WRONLY | O_APPEND, O_WRONLY | O_APPEND },
	.engine = ANY,
	.steps = { { step_write, 20 }, { step_truncate, 1 } },
};

static const struct habits reader = {
	.open_flags = { O_RDONLY, O_RDONLY },
	.engine = ANY,
	.steps = { { step_read, 20 }, { step_drop_cache, 1 } },
};

static const struct habits database = {
	.open_flags = { O_RDWR | O_DIRECT | O_DSYNC,
			O_RDWR | O_DIRECT | O_DSYNC },
	.engine = ENGINE_AIO,
	.steps = { { step_write, 1 }, { step_read, 1 } },
};

/* These all use file 0. */
static const struct {
	const char *name;
	const struct habits *first, *others;
} narrow_mixes[] = {
	{ "one-page", &counter, &mapper },
	{ "seeking", &seeker, &seeker },
	{ "in-flight", &streamer, &reader },
	{ "appending", &appender, &reader },
	{ "synchronous", &database, &database },
};

/* All use the same file, and each takes about half of the kinds of step. */
static struct habits some_habits(struct worker *worker, long seed)
{
	struct habits habits = everything;

	habits.file = seed % LONE_FILE;
	habits.keeps_to_one_page = one_in(worker, 3);
	habits.takes_long_spans = one_in(worker, 6);
	for (int i = 0; i < HANDLES; i++)
		if (one_in(worker, 2))
			habits.open_flags[i] = choose_open_flags(worker);
	for (int i = 0; habits.steps[i].take; i++)
		if (habits.steps[i].take != step_reopen && one_in(worker, 2))
			habits.steps[i].weight = 0;
	return habits;
}

struct habits choose_habits(struct worker *worker, const char *mix, long seed)
{
	if (!strcmp(mix, "everything"))
		return everything;
	if (!strcmp(mix, "some"))
		return some_habits(worker, seed);
	for (size_t i = 0; i < sizeof(narrow_mixes) / sizeof(*narrow_mixes);
	     i++)
		if (!strcmp(mix, narrow_mixes[i].name))
			return worker->index ? *narrow_mixes[i].others
					     : *narrow_mixes[i].first;
	errx(2, "unknown mix %s", mix);
}
