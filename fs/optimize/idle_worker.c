#include "fs/optimize/idle_worker.h"

#include <linux/ioprio.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"
#include "fs/store/fetch.h"

/* How often a waiting caller looks at `stop`, and how long it waits to join. */
#define PATIENCE_NS (50 * MS_NS)

enum { PLACES_MAX = FRAMES_AT_ONCE_MAX * RUN_PAGES };

enum task { TASK_COMPARE, TASK_READ, TASK_ENCODE };

struct idle_worker {
	/* Only the caller uses these. */
	pthread_t thread;
	struct meta_db *db;
	const atomic_bool *stop;
	int packs_fd;
	struct meta_run run; /* the last one that was looked up */

	sem_t asked, answered;
	atomic_bool has_task;

	/* These are the worker's from `asked` to `answered`. */
	enum task task;
	struct solid_options options;
	int result;
	struct pack_files files;
	struct codec *codec;
	struct fetcher *fetcher;
	size_t place_count, frame_count;
	struct page_place places[PLACES_MAX];
	struct page_result *results[PLACES_MAX];
	struct page_pairs pairs;
	struct frame frames[FRAMES_AT_ONCE_MAX];
};

static void free_worker(struct idle_worker *worker)
{
	fetcher_close(worker->fetcher);
	codec_close(worker->codec);
	free(worker);
}

/* The packs are closed at once, since an open one cannot return its space. */
static int read_places(struct idle_worker *worker)
{
	int err = 0;

	fetch_pages(worker->fetcher, worker->places, worker->place_count,
		    CODEC_URGENT);
	pack_files_destroy(&worker->files);
	for (size_t i = 0; i < worker->place_count; i++) {
		const struct page_place *place = &worker->places[i];

		*worker->results[i] =
			(struct page_result){ place->info, place->err };
		if (place->err && place->err != -EIO)
			err = place->err;
	}
	return err;
}

static int do_task(struct idle_worker *worker)
{
	int err = read_places(worker), damaged = 0;

	if (err)
		return err;
	if (worker->task == TASK_COMPARE) {
		pairs_keep_equal(&worker->pairs);
		return 0;
	}
	for (size_t i = 0; i < worker->frame_count; i++)
		damaged += (int)frame_drop_unread(&worker->frames[i]);
	if (worker->task == TASK_ENCODE)
		frames_encode(NULL, &worker->options, worker->frames,
			      worker->frame_count);
	return damaged;
}

static void *work(void *arg)
{
	struct idle_worker *worker = arg;

	/* Both apply to the calling thread alone. A sandbox may refuse them. */
	sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 });
	syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0,
		IOPRIO_PRIO_VALUE(IOPRIO_CLASS_IDLE, 0));

	/* A post without a task means the end. */
	for (;;) {
		TEMP_FAILURE_RETRY(sem_wait(&worker->asked));
		if (!atomic_exchange(&worker->has_task, false))
			break;
		worker->result = do_task(worker);
		sem_post(&worker->answered);
	}
	free_worker(worker);
	return NULL;
}

int idle_worker_start(const struct store *store, struct meta_db *db,
		      const atomic_bool *stop, struct idle_worker **out)
{
	const struct codec_options on_cpu = { .accel = ACCEL_CPU };
	struct idle_worker *worker = calloc(1, sizeof(*worker));
	struct why why;

	if (!worker)
		return -ENOMEM;
	worker->db = db;
	worker->stop = stop;
	worker->packs_fd = store->packs_fd;
	sem_init(&worker->asked, 0, 0);
	sem_init(&worker->answered, 0, 0);

	int err = codec_open(&on_cpu, &worker->codec, &why);
	if (!err)
		err = fetcher_open(&worker->files, worker->codec,
				   &worker->fetcher);
	if (!err)
		err = thread_start(&worker->thread, "optimize-idle", work,
				   worker);
	if (err)
		free_worker(worker);
	else
		*out = worker;
	return err;
}

/*
 * This is on the wall clock, because ThreadSanitizer does not know the waits
 * that take another one.
 */
static struct timespec end_of_patience(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	int64_t ns = now.tv_nsec + PATIENCE_NS;
	return (struct timespec){ now.tv_sec + ns / SECOND_NS, ns % SECOND_NS };
}

void idle_worker_end(struct idle_worker *worker)
{
	if (!worker)
		return;

	pthread_t thread = worker->thread;
	struct timespec deadline = end_of_patience();

	/*
	 * The process cannot exit until the thread has run once more, so give
	 * it normal priority back. Only a privileged process may do that.
	 */
	pthread_setschedparam(thread, SCHED_OTHER, &(struct sched_param){ 0 });
	sem_post(&worker->asked);
	if (pthread_timedjoin_np(thread, NULL, &deadline))
		pthread_detach(thread);
}

struct page_pairs *idle_worker_pairs(struct idle_worker *worker)
{
	return &worker->pairs;
}

struct frame *idle_worker_frames(struct idle_worker *worker)
{
	return worker->frames;
}

static void begin_task(struct idle_worker *worker, enum task task)
{
	worker->task = task;
	worker->place_count = 0;
	worker->run.id = RUN_LOST;
	pack_files_init(&worker->files, worker->packs_fd);
}

/*
 * Finds where a page is now, and opens its pack, so that reclaim cannot take it
 * away from the worker. A page that cannot be found gets its result at once.
 */
static void add_place(struct idle_worker *worker, struct page_ref ref,
		      uint8_t *plain, struct page_result *result)
{
	struct meta_run *run = &worker->run;

	result->err =
		run->id == ref.run ? 0 : meta_run_get(worker->db, ref.run, run);
	if (result->err)
		run->id = RUN_LOST;
	else if (!(run->live >> ref.index & 1))
		result->err = -ENOENT;
	if (result->err)
		return;

	struct page_place *place = &worker->places[worker->place_count];
	worker->results[worker->place_count++] = result;
	place->plain = plain;
	fetch_locate(worker->fetcher, run, ref.index, place);
	/* If this fails, reading the page fails in the same way. */
	if (place->file)
		pack_files_open(&worker->files, place->file);
}

static int run_task(struct idle_worker *worker)
{
	worker->has_task = true;
	sem_post(&worker->asked);
	while (!*worker->stop) {
		struct timespec deadline = end_of_patience();

		if (!sem_timedwait(&worker->answered, &deadline))
			return worker->result;
	}
	return -EINTR;
}

int idle_worker_compare(struct idle_worker *worker)
{
	struct page_pairs *pairs = &worker->pairs;

	begin_task(worker, TASK_COMPARE);
	pairs_list_refs(pairs);
	for (size_t i = 0; i < 2 * pairs->count; i++)
		add_place(worker, pairs->refs[i], pairs->plain[i],
			  &pairs->results[i]);
	return run_task(worker);
}

int idle_worker_read_frames(struct idle_worker *worker, size_t count,
			    const struct solid_options *options)
{
	begin_task(worker, options ? TASK_ENCODE : TASK_READ);
	worker->frame_count = count;
	if (options)
		worker->options = *options;
	for (struct frame *frame = worker->frames;
	     frame < worker->frames + count; frame++)
		for (unsigned i = 0; i < frame->count; i++)
			add_place(worker, frame->pages[i].ref,
				  frame->plain + i * PAGE_BYTES,
				  &frame->results[i]);
	return run_task(worker);
}
