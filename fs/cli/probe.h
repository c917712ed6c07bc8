/*
 * Runs work that may never return, such as a call on a mount whose daemon is
 * stopped. No signal is sure to end such a call, so each piece of work gets a
 * process of its own, which is left behind if it must be.
 *
 * The caller must have no other thread.
 */
#ifndef FS_CLI_PROBE_H
#define FS_CLI_PROBE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct probe {
	/* The latest that the work has told, or NULL. The caller frees it. */
	json_t *told;
	bool has_finished;

	/* The rest is private. */
	pid_t child;
	int fd;
	int64_t deadline_ns;
	FILE *received;
	char *text;
	size_t text_bytes;
};

/* The work has five seconds, until it asks for more. Its output is dropped. */
typedef void probe_work(struct probe *probe, const void *arg);
int probe_start(struct probe *out, probe_work *work, const void *arg);

/* These two are for the work. Each `value` replaces the one before it. */
void probe_tell(struct probe *probe, const json_t *value);
void probe_ask_for_time(struct probe *probe);

/* Waits until each probe has finished or has run out of time. */
void probe_await(struct probe *probes, size_t count);

#endif
