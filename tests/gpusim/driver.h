/*
 * The simulated driver's state. The Driver API passes no handle for it, so it
 * is global, under one lock that is held while a kernel runs.
 *
 * Work on a stream is done as late as the API allows: only when something
 * waits for it. A host that forgets to wait therefore sees stale bytes, and
 * one that reuses a pinned buffer too early sends the wrong ones.
 */
#ifndef TESTS_GPUSIM_DRIVER_H
#define TESTS_GPUSIM_DRIVER_H

#include <pthread.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "tests/gpusim/cuda_api.h"
#include "tests/gpusim/machine.h"

enum { MAX_DEVICES = 8, MAX_PINNED = 64 };

#define DEVICE_BYTES (16 * GIB)

enum fault {
	FAULT_NONE,
	FAULT_INIT,
	FAULT_NO_DEVICE,
	FAULT_JIT,
	FAULT_OOM,
	FAULT_CALL,
	FAULT_LAUNCH,
	FAULT_STICKY,
	FAULT_HANG,
	FAULT_CRASH,
	FAULT_WRONG,
	FAULT_LOST,
};

struct context {
	int card; /* its number before CUDA_VISIBLE_DEVICES */
	int compute_mode;
	size_t free_bytes;
	unsigned retained;
};

struct settings {
	enum fault fault;
	uint64_t fault_at;
	bool fault_repeats;
	const char *once_path;
	const char *log_path;
	const char *profile_path;
	uint64_t delay_us;
	uint64_t step_budget;
	bool highest_first;
};

enum work_kind { WORK_UPLOAD, WORK_DOWNLOAD, WORK_SET, WORK_LAUNCH, WORK_MARK };

struct work {
	STAILQ_ENTRY(work) link;
	enum work_kind kind;
	uint64_t device;
	void *host;
	size_t size;
	uint8_t value;
	struct event *event;
	struct launch launch;
};

struct stream {
	LIST_ENTRY(stream) link;
	STAILQ_HEAD(, work) queue;
	bool blocking; /* ordered with the default stream */
};

struct pinned {
	uint8_t *start;
	size_t size;
};

struct driver {
	pid_t pid; /* that called cuInit(); 0 before */
	struct settings settings;
	uint64_t fault_chances;
	struct context devices[MAX_DEVICES];
	int device_count;
	enum result sticky;
	char message[MESSAGE_SIZE];
	struct gpusim_counters counters;
	struct region allocations[MAX_ALLOCATIONS];
	struct context *owners[MAX_ALLOCATIONS];
	size_t last_allocation;
	struct pinned pinned[MAX_PINNED];
	LIST_HEAD(, stream) streams;
};

extern struct driver driver;

enum need { NEED_NOTHING, NEED_INIT, NEED_CONTEXT };

/* Takes the lock whatever it returns. */
enum result driver_enter(enum need need);
void driver_leave(const enum result *unused);

/* Holds the lock until the function returns, or returns why it cannot. */
#define ENTER(need)                                                            \
	__attribute__((cleanup(driver_leave))) enum result entered =           \
		driver_enter(need);                                            \
	if (entered)                                                           \
	return entered

struct context *driver_context(void);

/* Records and prints the reason for an error, and returns `result`. */
PRINTF_LIKE(2, 3)
enum result driver_fail(enum result result, const char *format, ...);

/* Fills in the settings and the devices. False if a variable makes no sense. */
bool settings_read(void);

/* Counts a chance for `fault`, and says whether it strikes now. */
bool fault_strikes(enum fault fault);

PRINTF_LIKE(1, 2) void trace(const char *format, ...);

/* Queues a copy of `work`; on the default stream, NULL, does it at once. */
enum result stream_submit(struct stream *stream, const struct work *work);
enum result stream_drain(struct stream *stream);
enum result streams_drain(void);
void streams_discard(void);

enum result transfer_perform(const struct work *work);
enum result launch_perform(const struct launch *launch);
void allocations_discard(const struct context *owner);

#endif
