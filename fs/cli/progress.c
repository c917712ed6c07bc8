#include "fs/cli/progress.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/thread.h"
#include "fs/cli/cli.h"

#define REDRAW_NS (200 * MS_NS)

static const int signals[] = { SIGINT, SIGTERM, SIGHUP };

/* This is global because a signal handler takes no context argument. */
static atomic_bool *_Atomic stop_flag;

struct progress {
	struct job_progress *watched;
	struct sigaction before[ARRAY_COUNT(signals)];
	bool has_thread, drawn, ending;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	/*
	 * The current step, with the time and byte count when it was first
	 * seen.
	 */
	const char *step;
	int64_t since_ns;
	uint64_t since_bytes;
};

static void ask_to_stop(int signal)
{
	(void)signal;
	*stop_flag = true;
}

static void print_amount(FILE *line, uint64_t done, uint64_t total)
{
	if (!total) {
		if (done)
			fprintf(line, "  %s", size_format(done).text);
		return;
	}

	double part = (double)MIN(done, total) / (double)total;
	fputs(" [", line);
	cli_print_bar(line, part);
	fprintf(line, "] %d%% of %s", (int)(100 * part),
		size_format(total).text);
}

static void print_pace(FILE *line, double bytes_per_second, uint64_t left_bytes)
{
	uint64_t seconds = (uint64_t)((double)left_bytes / bytes_per_second);

	fprintf(line, "  %s/s", size_format((uint64_t)bytes_per_second).text);
	if (left_bytes)
		fprintf(line, "  %llu:%02u:%02u left",
			(unsigned long long)seconds / 3600,
			(unsigned)(seconds / 60 % 60),
			(unsigned)(seconds % 60));
}

static void draw(struct progress *progress)
{
	const char *step = progress->watched->step;
	uint64_t done = progress->watched->done_bytes;
	uint64_t total = progress->watched->total_bytes;
	int64_t now = monotonic_ns();
	struct winsize window = { 0 };
	char text[160] = "";

	if (step != progress->step || done < progress->since_bytes) {
		progress->step = step;
		progress->since_ns = now;
		progress->since_bytes = done;
	}

	FILE *line = step ? fmemopen(text, sizeof(text) - 1, "w") : NULL;
	if (!line)
		return;
	fputs(progress->watched->stop ? "stopping" : step, line);
	print_amount(line, done, total);
	if (done > progress->since_bytes)
		print_pace(line,
			   (double)(done - progress->since_bytes) * SECOND_NS /
				   (double)(now - progress->since_ns),
			   total - MIN(done, total));
	fclose(line);

	/*
	 * The text is cut to the terminal's width, since a wrapped line could
	 * not be erased. The cursor returns to the start of the line, so that a
	 * log message overwrites the bar.
	 */
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fprintf(stderr, "\r%.*s\033[K\r", (window.ws_col ?: 80) - 1, text);
	progress->drawn = true;
}

static void *keep_drawing(void *arg)
{
	struct progress *progress = arg;

	pthread_mutex_lock(&progress->lock);
	while (!progress->ending) {
		thread_wait_until(&progress->wake, &progress->lock,
				  monotonic_ns() + REDRAW_NS);
		if (!progress->ending)
			draw(progress);
	}
	pthread_mutex_unlock(&progress->lock);
	return NULL;
}

struct progress *progress_start(struct job_progress *watched)
{
	const struct sigaction action = { .sa_handler = ask_to_stop,
					  .sa_flags =
						  SA_RESTART | SA_RESETHAND };
	struct progress *progress = malloc(sizeof(*progress));

	if (!progress)
		return NULL;
	*progress = (struct progress){ .watched = watched,
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .wake = PTHREAD_COND_INITIALIZER };
	stop_flag = &watched->stop;
	for (size_t i = 0; i < ARRAY_COUNT(signals); i++) {
		/* What nohup(1) ignores stays ignored. */
		sigaction(signals[i], NULL, &progress->before[i]);
		if (progress->before[i].sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
	}
	progress->has_thread = isatty(STDERR_FILENO) &&
			       !thread_start(&progress->thread, "progress",
					     keep_drawing, progress);
	return progress;
}

void progress_end(struct progress *progress)
{
	if (!progress)
		return;
	if (progress->has_thread) {
		pthread_mutex_lock(&progress->lock);
		progress->ending = true;
		pthread_cond_signal(&progress->wake);
		pthread_mutex_unlock(&progress->lock);
		pthread_join(progress->thread, NULL);
	}
	if (progress->drawn)
		fputs("\r\033[K", stderr);
	for (size_t i = 0; i < ARRAY_COUNT(signals); i++)
		sigaction(signals[i], &progress->before[i], NULL);
	free(progress);
}
