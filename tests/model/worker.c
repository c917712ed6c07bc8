#include "worker.h"

#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static step_fn *choose_step(struct worker *worker)
{
	const struct habits *habits = &worker->habits;
	int total = 0, kind = 0;

	for (int i = 0; i < MOST_STEPS; i++)
		total += habits->steps[i].weight;
	for (long left = below(worker, total);
	     left >= habits->steps[kind].weight;)
		left -= habits->steps[kind++].weight;
	return habits->steps[kind].take;
}

void worker_begin(struct worker *worker, const char *name, int open_flags,
		  struct span span)
{
	int i = 0;

	while (worker->tallies[i].name &&
	       strcmp(worker->tallies[i].name, name) != 0)
		i++;
	worker->tallies[i].name = name;
	worker->tallies[i].count++;
	ledger_note(worker->ledger, worker->index, name, open_flags, span);
}

static _Noreturn void finish(const struct worker *worker)
{
	for (int i = 0; worker->tallies[i].name; i++)
		printf("%ld %s\n", worker->tallies[i].count,
		       worker->tallies[i].name);
	exit(0);
}

void worker_fail(struct worker *worker, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vwarnx(format, arguments);
	va_end(arguments);
	ledger_print_history(worker->ledger, worker->index, NULL, 12);
	exit(1);
}

void worker_refused(struct worker *worker, int error)
{
	struct board *board = &worker->ledger->board;

	if (board->dying)
		finish(worker);
	if (error != ENOSPC || !board->may_fill)
		worker_fail(worker, "a call failed: %s", strerror(error));
	board->refusals++;
}

void worker_sync_refused(struct worker *worker, int error)
{
	bool may_fill = worker->ledger->board.may_fill;

	worker_refused(worker, may_fill && error == EIO ? ENOSPC : error);
}

void worker_run(struct ledger *ledger, int directory, int index,
		const char *mix, long seed)
{
	static _Alignas(PAGE) uint8_t buffer[FILE_BYTES];
	struct worker worker = {
		.index = index,
		.directory = directory,
		.ledger = ledger,
		.random = { seed, seed >> 16, index },
		.buffer = buffer,
	};

	worker.habits = choose_habits(&worker, mix, seed);
	engines_start(&worker.engines);
	catch_bus_errors();
	for (int i = 0; i < HANDLES; i++)
		worker.handles[i].fd = -1;
	for (int i = 0; i < HANDLES; i++)
		step_reopen(&worker, &worker.handles[i]);

	while (!ledger->board.stop) {
		struct handle *handle =
			&worker.handles[below(&worker, HANDLES)];

		if (handle->fd < 0 && !handle->mapping)
			step_reopen(&worker, handle);
		else
			choose_step (&worker)(&worker, handle);
		ledger->board.steps[index]++;
	}
	for (int i = 0; i < HANDLES; i++)
		handle_close(&worker, &worker.handles[i]);
	finish(&worker);
}
