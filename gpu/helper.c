/*
 * Each slot has a thread and a stream, so one slot's copies overlap another's
 * kernels. The main thread never calls the driver: it only waits for the parent
 * to go, and so ends the process even when the others hang.
 */
#include "gpu/helper.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/thread.h"
#include "gpu/choose.h"
#include "gpu/pipeline.h"

struct worker {
	struct backend_device *device;
	struct pipeline for_pages, for_runs;
	uint32_t run_capacity;
	struct gpu_slot *slot;
	int socket;
};

struct helper {
	struct gpu_order order;
	struct gpu_greeting greeting;
	struct worker workers[GPU_SLOTS_MAX];
};

/*
 * Solid runs need ten times their size on the device. So their buffers are made
 * only when a job needs them, and grow with the jobs.
 */
static int make_room_for_runs(struct worker *worker, uint32_t count,
			      struct why *why)
{
	struct pipeline *pipeline = &worker->for_runs;

	if (count <= worker->run_capacity)
		return 0;
	if (worker->run_capacity)
		pipeline->backend->stream_close(pipeline->stream);

	uint32_t capacity =
		MIN(MAX(count, 2 * worker->run_capacity), GPU_SLOT_RUNS);
	int err = pipeline->backend->stream_open(
		worker->device, backend_sizes_for_runs(capacity),
		&pipeline->stream, why);
	worker->run_capacity = err ? 0 : capacity;
	return err;
}

static int do_job(struct worker *worker, const struct gpu_job *job,
		  struct why *why)
{
	if (job->direction != GPU_ENCODE_RUNS)
		return pipeline_run(&worker->for_pages, job, worker->slot, why);

	int err = make_room_for_runs(worker, job->count, why);
	return err ?: pipeline_run(&worker->for_runs, job, worker->slot, why);
}

static void *serve_slot(void *arg)
{
	struct worker *worker = arg;
	struct gpu_reply reply = { 0 };
	struct gpu_job job;

	while (recv(worker->socket, &job, sizeof(job), 0) == sizeof(job)) {
		reply.err = do_job(worker, &job, &reply.why);
		send(worker->socket, &reply, sizeof(reply), MSG_NOSIGNAL);
	}
	return NULL;
}

static int start_workers(struct helper *helper, const struct backend *backend,
			 struct backend_device *device, struct why *why)
{
	size_t size = helper->order.slots * sizeof(struct gpu_slot);
	struct gpu_slot *slots = mmap(NULL, size, PROT_READ | PROT_WRITE,
				      MAP_SHARED, GPU_FD_MEMORY, 0);

	if (slots == MAP_FAILED)
		return why_set(why, -errno, "cannot map staging memory: %m");
	if (backend->pin)
		backend->pin(device, slots, size);

	for (uint32_t i = 0; i < helper->order.slots; i++) {
		struct worker *worker = &helper->workers[i];
		pthread_t thread;

		worker->device = device;
		worker->for_pages.backend = worker->for_runs.backend = backend;
		worker->slot = &slots[i];
		worker->socket = GPU_FD_FIRST_SLOT + (int)i;
		int err = backend->stream_open(
			device, backend_sizes_for_pages(GPU_SLOT_PAGES),
			&worker->for_pages.stream, why);
		if (err)
			return err;
		err = thread_start(&thread, "slot", serve_slot, worker);
		if (err)
			return why_set(why, err, "cannot start a thread");
		pthread_detach(thread);
	}
	return 0;
}

static int carry_out_order(struct helper *helper, struct why *why)
{
	const struct backend *backend = backend_find(helper->order.api);
	struct gpu_greeting *greeting = &helper->greeting;
	struct backend_device *device;

	int err = backend->list(&greeting->list, why);
	if (err || !helper->order.slots)
		return err;
	err = choose_open(backend, &greeting->list, helper->order.device,
			  &greeting->opened, &device, why);
	return err ?: start_workers(helper, backend, device, why);
}

static void *greet(void *arg)
{
	struct helper *helper = arg;
	struct gpu_greeting *greeting = &helper->greeting;

	greeting->reply.err = carry_out_order(helper, &greeting->reply.why);
	send(GPU_FD_CONTROL, greeting, sizeof(*greeting), MSG_NOSIGNAL);
	return NULL;
}

/*
 * It ends with _exit(), because a driver's exit handlers may wait for a hung
 * device.
 */
static _Noreturn void run_helper(void)
{
	struct pollfd parent = { GPU_FD_CONTROL, POLLIN, 0 };
	struct helper helper = { 0 };
	pthread_t thread;

	/* A stopped process would never see its parent's socket close. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "pleatfs-gpu");
	if (recv(GPU_FD_CONTROL, &helper.order, sizeof(helper.order), 0) !=
		    sizeof(helper.order) ||
	    helper.order.api >= GPU_API_COUNT ||
	    helper.order.slots > GPU_SLOTS_MAX) {
		log_line(LOG_ERR, GPU_HELPER_ARGUMENT " is for internal use");
		_exit(2);
	}
	if (thread_start(&thread, "open", greet, &helper))
		_exit(1);
	pthread_detach(thread);
	while (poll(&parent, 1, -1) < 0 && errno == EINTR)
		;
	_exit(0);
}

static void anchor_library_path(void)
{
	const char *entry = getenv("LD_LIBRARY_PATH");
	char *anchored = NULL;
	size_t size;

	if (!entry || !*entry)
		return;
	char *cwd = getcwd(NULL, 0);
	FILE *out = cwd ? open_memstream(&anchored, &size) : NULL;
	for (; out; entry += strcspn(entry, ":") + 1) {
		int length = (int)strcspn(entry, ":");

		/* The loader expands $ORIGIN to an absolute path. */
		if (*entry != '/' && *entry != '$')
			fprintf(out, "%s/", cwd);
		fprintf(out, "%.*s", length + 1, entry);
		if (!entry[length])
			break;
	}
	if (out && !fclose(out))
		setenv("LD_LIBRARY_PATH", anchored, 1);
	free(anchored);
	free(cwd);
}

void gpu_helper_enter(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], GPU_HELPER_ARGUMENT))
		run_helper();
	anchor_library_path();
}
