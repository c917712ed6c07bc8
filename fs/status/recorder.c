#include <stdlib.h>

#include "base/thread.h"
#include "fs/status/naming.h"
#include "fs/status/status.h"

/* An error that repeats is saved at most this often. */
#define PAUSE_NS (2 * SECOND_NS)
#define LAST_SEARCH_NS (2 * SECOND_NS)

struct recorder {
	struct volume *volume;
	pthread_t thread;
	_Atomic int64_t deadline_ns;
	struct health_record record;
};

/* The errors are saved first, since the search may take long. */
static void record_errors(struct recorder *recorder)
{
	struct health_log *log = volume_health_log(recorder->volume);
	struct health_record *record = &recorder->record;

	health_log_save(log);
	if (!health_log_read(log, record) &&
	    naming_find_paths(recorder->volume, record, &recorder->deadline_ns))
		health_log_add_paths(log, record);
}

static void *run(void *arg)
{
	struct recorder *recorder = arg;
	struct health_log *log = volume_health_log(recorder->volume);

	for (int64_t pause_ns = 0; health_log_await(log, pause_ns);
	     pause_ns = PAUSE_NS)
		record_errors(recorder);
	if (health_log_lacks_paths(log))
		record_errors(recorder);
	return NULL;
}

struct recorder *recorder_start(struct volume *volume)
{
	struct health_log *log = volume_health_log(volume);

	if (!health_log_is_writable(log))
		return NULL;
	health_log_prepare(log);

	struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (recorder) {
		recorder->volume = volume;
		recorder->deadline_ns = INT64_MAX;
	}
	if (recorder &&
	    !thread_start(&recorder->thread, "recorder", run, recorder))
		return recorder;
	log_line(LOG_WARNING,
		 "this mount will record some errors only when it ends");
	free(recorder);
	return NULL;
}

void recorder_stop(struct recorder *recorder)
{
	if (!recorder)
		return;
	recorder->deadline_ns = monotonic_ns() + LAST_SEARCH_NS;
	health_log_end_waiting(volume_health_log(recorder->volume));
	pthread_join(recorder->thread, NULL);
	free(recorder);
}
