#include "fs/codec/device.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "fs/codec/selftest.h"

enum {
	WRONG_RESULTS_MAX = 3,
	/* How much slower than in its self-test a healthy device may be. */
	SLOWDOWN_MAX = 8,
	/* How much longer a page may take than one of the last job. */
	HARDER_DATA_MAX = 8,
	JOB_PAGES_MIN = 8,
	/*
	 * Following this many more links costs at most as much as level 3 does.
	 */
	LINKS_PER_LEVEL_3 = 4,
};

#define NEVER INT64_MAX
#define ABANDONED_POLL_NS (10 * MS_NS)

enum state { STOPPED, STARTING, READY, STOPPING };

struct slot {
	enum { SLOT_FREE, SLOT_HELD, SLOT_ABANDONED } state;
	int64_t expected_ns, watchdog_ns;
};

struct device {
	struct codec_options options;
	struct codec_tuning tuning;
	pthread_t supervisor;

	/* Guards all below. Never held while waiting for the helper. */
	pthread_mutex_t mutex;
	pthread_cond_t for_supervisor, for_callers;
	bool has_supervisor, opening, closing;
	enum state state;
	struct gpu_link *link; /* stays while READY or a slot is held */
	enum accel_kind kind;
	struct slot slots[GPU_SLOTS_MAX];
	struct selftest_rates rates;
	/* By class of batch, from the last full-sized job. 0 until then. */
	int64_t measured_page_ns[BATCH_CLASSES];
	int64_t encode_page_ns; /* the same, for the last class that encoded */
	int64_t last_use_ns;
	int64_t start_asked_ns, start_took_ns;

	int64_t retry_ns, backoff_ns;
	unsigned wrong_results;
	int err; /* of the last start */
	struct why why;
};

static void set_state(struct device *device, enum state state)
{
	device->state = state;
	pthread_cond_signal(&device->for_supervisor);
	pthread_cond_broadcast(&device->for_callers);
}

static void back_off(struct device *device, int err, const struct why *why)
{
	const char *name = accel_name(device->kind);

	if (err == -EBADMSG && ++device->wrong_results >= WRONG_RESULTS_MAX) {
		device->retry_ns = NEVER;
		log_line(LOG_WARNING, "%s: %s; using the CPU from now on", name,
			 why->text);
		return;
	}
	device->backoff_ns =
		MIN(MAX(2 * device->backoff_ns, device->tuning.backoff_ns),
		    device->tuning.backoff_max_ns);
	device->retry_ns = monotonic_ns() + device->backoff_ns;
	log_line(LOG_WARNING, "%s: %s; using the CPU for at least %g s", name,
		 why->text, (double)device->backoff_ns / SECOND_NS);
}

/*
 * One failure ends every batch that is under way, and only the first of them
 * logs it (D2).
 */
static void fail(struct device *device, int err, const struct why *why)
{
	if (device->state != READY)
		return;
	if (monotonic_ns() - device->start_asked_ns >
	    device->tuning.backoff_max_ns)
		device->backoff_ns = 0;
	back_off(device, err, why);
	gpu_link_cut(device->link);
	set_state(device, STOPPING);
}

/*
 * A slot is abandoned when its caller stops waiting. This frees those whose
 * replies have come since, and fails the device if one is overdue.
 */
static void sweep_abandoned(struct device *device)
{
	for (unsigned i = 0; i < device->tuning.slots; i++) {
		struct slot *slot = &device->slots[i];
		struct why why;

		if (slot->state != SLOT_ABANDONED)
			continue;
		int err = gpu_link_await(device->link, i, 0, &why);
		if (!err)
			*slot = (struct slot){ .state = SLOT_FREE };
		else if (err != -ETIMEDOUT ||
			 monotonic_ns() >= slot->watchdog_ns)
			fail(device, err, &why);
	}
}

static bool any_slot_is_held(const struct device *device)
{
	for (unsigned i = 0; i < device->tuning.slots; i++)
		if (device->slots[i].state == SLOT_HELD)
			return true;
	return false;
}

/* The supervisor's functions are called with the mutex, and drop it to wait. */

static void end_helper(struct device *device)
{
	while (any_slot_is_held(device))
		pthread_cond_wait(&device->for_supervisor, &device->mutex);

	struct gpu_link *link = device->link;
	device->link = NULL;
	for (unsigned i = 0; i < device->tuning.slots; i++)
		device->slots[i] = (struct slot){ .state = SLOT_FREE };
	pthread_mutex_unlock(&device->mutex);
	gpu_link_close(link);
	pthread_mutex_lock(&device->mutex);
}

static struct gpu_order make_order(const struct device *device,
				   enum accel_kind kind)
{
	struct gpu_order order = {
		.api = kind == ACCEL_CUDA ? GPU_CUDA : GPU_WEBGPU,
		.device = GPU_SPARE,
		.slots = device->tuning.slots,
	};

	if (device->options.accel == ACCEL_CUDA)
		order.device = (int32_t)device->options.device;
	if (device->options.accel == ACCEL_WEBGPU)
		order.device = GPU_BEST;
	return order;
}

static int start_helper(struct device *device, enum accel_kind kind,
			struct why *why)
{
	struct gpu_order order = make_order(device, kind);
	int64_t deadline_ns = monotonic_ns() + device->tuning.start_ns;
	struct gpu_greeting greeting;
	struct gpu_link *link;
	struct selftest_rates rates;

	pthread_mutex_unlock(&device->mutex);
	int err = gpu_link_open(&order, &link, why);
	pthread_mutex_lock(&device->mutex);
	if (err)
		return err;

	/* From here device_close() can cut the wait short. */
	device->link = link;
	if (device->closing)
		gpu_link_cut(link);
	pthread_mutex_unlock(&device->mutex);
	err = gpu_link_greet(link, deadline_ns, &greeting, why);
	err = err ?: selftest_run(link, deadline_ns, &rates, why);
	pthread_mutex_lock(&device->mutex);
	if (err) {
		end_helper(device);
		return err;
	}
	device->rates = rates;
	device->encode_page_ns = MAX(MAX(rates.page_ns, rates.run_page_ns), 1);
	memset(device->measured_page_ns, 0, sizeof(device->measured_page_ns));
	return 0;
}

static bool is_absence(int err)
{
	return err == -ENODEV || err == -EBUSY;
}

/*
 * WebGPU is tried only if there is no usable CUDA card. A card that is there
 * and broken is reported.
 */
static int start_any(struct device *device)
{
	bool automatic = device->options.accel == ACCEL_AUTO;

	device->kind = automatic ? ACCEL_CUDA : device->options.accel;
	int err = start_helper(device, device->kind, &device->why);
	if (!automatic || !is_absence(err) || device->closing)
		return err;
	device->kind = ACCEL_WEBGPU;
	return start_helper(device, device->kind, &device->why);
}

static void start(struct device *device)
{
	device->err = start_any(device);
	device->last_use_ns = monotonic_ns();
	if (!device->err)
		device->start_took_ns =
			device->last_use_ns - device->start_asked_ns;
	else if (device->options.accel == ACCEL_AUTO && is_absence(device->err))
		device->retry_ns =
			monotonic_ns() + device->tuning.backoff_max_ns;
	else if (!device->opening && !device->closing)
		back_off(device, device->err, &device->why);
	set_state(device, device->err ? STOPPED : READY);
}

static int64_t first_abandoned_watchdog(const struct device *device)
{
	int64_t first_ns = NEVER;

	for (unsigned i = 0; i < device->tuning.slots; i++)
		if (device->slots[i].state == SLOT_ABANDONED)
			first_ns = MIN(first_ns, device->slots[i].watchdog_ns);
	return first_ns;
}

static void watch(struct device *device)
{
	int64_t now_ns = monotonic_ns();

	sweep_abandoned(device);
	if (device->state != READY)
		return;
	if (any_slot_is_held(device))
		device->last_use_ns = now_ns;

	int64_t idle_ns = device->last_use_ns + device->tuning.idle_ns;
	int64_t watchdog_ns = first_abandoned_watchdog(device);
	if (now_ns < idle_ns) {
		thread_wait_until(&device->for_supervisor, &device->mutex,
				  MIN(idle_ns, watchdog_ns));
		return;
	}
	if (watchdog_ns == NEVER)
		device->backoff_ns = 0;
	set_state(device, STOPPING);
}

static void *supervise(void *arg)
{
	struct device *device = arg;

	pthread_mutex_lock(&device->mutex);
	while (!device->closing) {
		switch (device->state) {
		case STOPPED:
			pthread_cond_wait(&device->for_supervisor,
					  &device->mutex);
			break;
		case STARTING:
			start(device);
			break;
		case READY:
			watch(device);
			break;
		case STOPPING:
			end_helper(device);
			set_state(device, STOPPED);
			break;
		}
	}
	end_helper(device);
	pthread_mutex_unlock(&device->mutex);
	return NULL;
}

static void start_if_due(struct device *device)
{
	if (device->state != STOPPED || monotonic_ns() < device->retry_ns)
		return;
	if (!device->has_supervisor) {
		device->err = thread_start(&device->supervisor, "gpu",
					   supervise, device);
		if (device->err) {
			why_set(&device->why, 0, "cannot start a thread");
			return;
		}
		device->has_supervisor = true;
	}
	device->start_asked_ns = monotonic_ns();
	set_state(device, STARTING);
}

static int start_and_wait(struct device *device)
{
	pthread_mutex_lock(&device->mutex);
	device->opening = true;
	start_if_due(device);
	while (device->state == STARTING)
		pthread_cond_wait(&device->for_callers, &device->mutex);
	device->opening = false;
	int err = device->err;
	pthread_mutex_unlock(&device->mutex);
	return err;
}

int device_open(const struct codec_options *options,
		const struct codec_tuning *tuning, struct device **out,
		struct why *why)
{
	struct device *device = malloc(sizeof(*device));

	if (!device)
		return why_set(why, -ENOMEM, "out of memory");
	*device = (struct device){ .options = *options,
				   .tuning = *tuning,
				   .mutex = PTHREAD_MUTEX_INITIALIZER,
				   .for_supervisor = PTHREAD_COND_INITIALIZER,
				   .for_callers = PTHREAD_COND_INITIALIZER };

	int err = options->accel == ACCEL_AUTO ? 0 : start_and_wait(device);
	if (err) {
		why_set(why, err, "cannot use %s: %s; accel=cpu needs no GPU",
			accel_name(options->accel), device->why.text);
		device_close(device);
		return err;
	}
	*out = device;
	return 0;
}

void device_close(struct device *device)
{
	if (!device)
		return;
	pthread_mutex_lock(&device->mutex);
	device->closing = true;
	if (device->link)
		gpu_link_cut(device->link);
	pthread_cond_signal(&device->for_supervisor);
	pthread_mutex_unlock(&device->mutex);
	if (device->has_supervisor)
		pthread_join(device->supervisor, NULL);
	free(device);
}

bool device_is_ready(struct device *device)
{
	pthread_mutex_lock(&device->mutex);
	bool ready = device->state == READY;
	pthread_mutex_unlock(&device->mutex);
	return ready;
}

/* What a page of this batch should take, going by the self-test. */
static int64_t tested_page_ns(const struct device *device,
			      const struct batch *batch)
{
	if (batch->direction != GPU_ENCODE_RUNS)
		return device->rates.page_ns;
	return device->rates.run_page_ns *
	       (1 + zstd_depth_for_level(batch->level) / LINKS_PER_LEVEL_3);
}

static size_t job_count(const struct device *device, const struct batch *batch)
{
	int64_t page_ns = device->measured_page_ns[batch_class(batch)]
				  ?: tested_page_ns(device, batch);
	/* Before the first start, nothing is known. */
	int64_t in_time = page_ns ? device->tuning.job_ns / page_ns : 0;
	size_t pages = MIN(MAX(in_time, JOB_PAGES_MIN), GPU_SLOT_PAGES);

	return batch->direction == GPU_ENCODE_RUNS ? howmany(pages, RUN_PAGES)
						   : pages;
}

size_t device_job_count(struct device *device, const struct batch *batch)
{
	pthread_mutex_lock(&device->mutex);
	size_t count = job_count(device, batch);
	pthread_mutex_unlock(&device->mutex);
	return count;
}

size_t device_pages_within(struct device *device, int64_t ns)
{
	pthread_mutex_lock(&device->mutex);
	bool is_resting = monotonic_ns() < device->retry_ns;
	int64_t page_ns = device->encode_page_ns;
	pthread_mutex_unlock(&device->mutex);
	return is_resting || !page_ns ? SIZE_MAX : (size_t)(ns / page_ns);
}

/*
 * Only full-sized jobs are measured. The time of a small one is mostly the
 * GPU's latency, and says little about its rate.
 */
static void learn_rate(struct device *device, const struct batch *batch,
		       int64_t took_ns)
{
	int64_t page_ns = MAX(took_ns / (int64_t)batch_size_in_pages(batch), 1);

	pthread_mutex_lock(&device->mutex);
	if (batch->count >= job_count(device, batch)) {
		device->measured_page_ns[batch_class(batch)] = page_ns;
		if (batch->direction != GPU_DECODE)
			device->encode_page_ns = page_ns;
	}
	pthread_mutex_unlock(&device->mutex);
}

/*
 * The self-test has only two short runs, so on a GPU it mostly times the
 * latency, and overstates a full job many times. A measured rate then sets a
 * limit, with room for data that is harder than the last.
 */
static int64_t expected_page_ns(const struct device *device,
				const struct batch *batch)
{
	int64_t tested_ns = tested_page_ns(device, batch);
	int64_t measured_ns = device->measured_page_ns[batch_class(batch)];

	if (batch->direction != GPU_ENCODE_RUNS || !measured_ns)
		return tested_ns;
	return MIN(tested_ns, HARDER_DATA_MAX * measured_ns);
}

/*
 * Returns when a batch counts as hung. That allows for the batches that are
 * under way, and for one as large as this in every slot.
 */
static int64_t watchdog_for(const struct device *device, int64_t expected_ns)
{
	int64_t all_ns = expected_ns * device->tuning.slots;

	for (unsigned i = 0; i < device->tuning.slots; i++)
		all_ns += device->slots[i].expected_ns;
	return monotonic_ns() + device->tuning.watchdog_ns +
	       SLOWDOWN_MAX * all_ns;
}

static struct slot *take_free_slot(struct device *device,
				   const struct batch *batch)
{
	int64_t expected_ns = expected_page_ns(device, batch) *
			      (int64_t)batch_size_in_pages(batch);

	if (device->state == READY)
		sweep_abandoned(device);
	for (unsigned i = 0; i < device->tuning.slots; i++) {
		struct slot *slot = &device->slots[i];

		if (device->state == READY && slot->state == SLOT_FREE) {
			*slot = (struct slot){ SLOT_HELD, expected_ns,
					       watchdog_for(device,
							    expected_ns) };
			return slot;
		}
	}
	return NULL;
}

/* Waits for a change that may free a slot. False if none can come in time. */
static bool wait_for_device(struct device *device, int64_t deadline_ns)
{
	int64_t now_ns = monotonic_ns();
	int64_t start_overdue_ns = device->start_asked_ns +
				   device->tuning.watchdog_ns +
				   SLOWDOWN_MAX * device->start_took_ns;

	if (device->state == STARTING)
		deadline_ns = MIN(deadline_ns, start_overdue_ns);
	if (device->state == STOPPED || now_ns < device->retry_ns ||
	    now_ns >= deadline_ns)
		return false;
	/* The late answer to an abandoned batch wakes nobody, so this polls. */
	if (first_abandoned_watchdog(device) != NEVER)
		deadline_ns = MIN(deadline_ns, now_ns + ABANDONED_POLL_NS);
	thread_wait_until(&device->for_callers, &device->mutex, deadline_ns);
	return true;
}

static struct slot *acquire(struct device *device, const struct batch *batch,
			    struct device_patience patience)
{
	struct slot *slot = NULL;

	pthread_mutex_lock(&device->mutex);
	do {
		start_if_due(device);
		if (monotonic_ns() < patience.deadline_ns)
			slot = take_free_slot(device, batch);
	} while (!slot && patience.queues &&
		 wait_for_device(device, patience.deadline_ns));
	pthread_mutex_unlock(&device->mutex);
	return slot;
}

static void release(struct device *device, struct slot *slot, bool abandoned,
		    int err, const struct why *why)
{
	pthread_mutex_lock(&device->mutex);
	device->last_use_ns = monotonic_ns();
	if (abandoned)
		slot->state = SLOT_ABANDONED;
	else
		*slot = (struct slot){ .state = SLOT_FREE };
	if (err && !abandoned)
		fail(device, err, why);
	if (abandoned || device->state != READY)
		pthread_cond_signal(&device->for_supervisor);
	pthread_cond_broadcast(&device->for_callers);
	pthread_mutex_unlock(&device->mutex);
}

int device_run(struct device *device, struct batch *batch,
	       struct device_patience patience, enum accel_kind *kind_out)
{
	struct slot *slot = acquire(device, batch, patience);
	struct why why;

	if (!slot)
		return -EAGAIN;
	*kind_out = device->kind;

	unsigned index = slot - device->slots;
	bool leaves_early = patience.deadline_ns < slot->watchdog_ns;
	int64_t deadline_ns = MIN(patience.deadline_ns, slot->watchdog_ns);

	int64_t start_ns = monotonic_ns();
	struct gpu_slot *memory = gpu_link_slot(device->link, index);
	struct gpu_job job = batch_stage(batch, memory);
	int err = gpu_link_submit(device->link, index, &job, &why);
	err = err ?: gpu_link_await(device->link, index, deadline_ns, &why);
	err = err ?: batch_collect(batch, memory, &why);
	if (!err)
		learn_rate(device, batch, monotonic_ns() - start_ns);
	release(device, slot, err == -ETIMEDOUT && leaves_early, err, &why);
	return err;
}
