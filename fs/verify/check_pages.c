/*
 * Decodes every live page, on all processors. It opens the packs afresh and
 * shares no cache with a mount, so it sees what the next mount would.
 */
#include <stdlib.h>

#include "base/thread.h"
#include "fs/store/fetch.h"
#include "fs/verify/checks.h"

enum { THREADS_MAX = 16, BATCH_PAGES_MAX = 1024 };

struct scan {
	const struct check *check;
	struct codec *codec;
	struct pack_files files;
	uint64_t end_run; /* later runs were made after the scan began */

	/* Guards the fields below, the connection and the findings. */
	pthread_mutex_t lock;
	uint64_t last_run;
	struct array *bad;
	int err;
};

struct batch {
	size_t run_count;
	struct meta_run runs[BATCH_PAGES_MAX];
};

struct worker {
	struct scan *scan;
	struct fetcher *fetcher;
	struct batch batches[2]; /* one is read ahead while the other decodes */
	struct page_place places[BATCH_PAGES_MAX];
	uint8_t plain[BATCH_PAGES_MAX][PAGE_BYTES];
};

static void read_ahead(struct scan *scan, const struct batch *batch)
{
	for (size_t i = 0; i < batch->run_count;) {
		const struct meta_run *first = &batch->runs[i];
		uint32_t end = first->offset;

		for (; i < batch->run_count &&
		       batch->runs[i].pack == first->pack &&
		       batch->runs[i].offset == end;
		     i++)
			end += meta_run_bytes(&batch->runs[i], RUN_ALL);
		pack_files_prefetch(&scan->files, first->pack, first->offset,
				    end - first->offset);
	}
}

static void take_batch(struct scan *scan, struct batch *batch)
{
	size_t limit = MIN(codec_batch_pages(scan->codec), BATCH_PAGES_MAX);
	uint64_t last_pack = 0;
	unsigned packs = 0;

	pthread_mutex_lock(&scan->lock);
	if (scan->check->progress->stop)
		scan->err = -EINTR;
	batch->run_count = 0;
	for (size_t pages = 0; !scan->err && pages + RUN_PAGES <= limit;) {
		struct meta_run *run = &batch->runs[batch->run_count];
		int err = meta_run_next(scan->check->db, scan->last_run, run);

		scan->err = err == -ENOENT ? 0 : err;
		if (err || run->id >= scan->end_run)
			break;
		/* Each pack takes a descriptor until the batch is decoded. */
		if (run->live && run->pack != last_pack) {
			if (packs++ == scan->files.pins_max)
				break;
			last_pack = run->pack;
		}
		scan->last_run = run->id;
		batch->run_count += run->live != 0;
		pages += __builtin_popcount(run->live);
	}
	pthread_mutex_unlock(&scan->lock);
	read_ahead(scan, batch);
}

/* Sets a bit in `bad[i]` for each live page of `runs[i]` that fails. */
static int decode_runs(struct worker *worker, const struct meta_run *runs,
		       size_t count, uint32_t *bad)
{
	struct page_place *place = worker->places;

	for (size_t i = 0; i < count; i++)
		for (uint32_t left = runs[i].live; left; left &= left - 1) {
			place->plain = worker->plain[place - worker->places];
			fetch_locate(worker->fetcher, &runs[i],
				     __builtin_ctz(left), place++);
		}
	fetch_pages(worker->fetcher, worker->places, place - worker->places,
		    CODEC_BULK);

	place = worker->places;
	for (size_t i = 0; i < count; i++) {
		bad[i] = 0;
		for (uint32_t left = runs[i].live; left; left &= left - 1) {
			int err = place++->err;

			if (err && err != -EIO)
				return err;
			bad[i] |= err ? left & -left : 0;
		}
	}
	return 0;
}

/* A pack that this user may not open is not damaged. */
static int check_access(struct scan *scan, uint64_t pack)
{
	struct pack_file *file = pack_files_pin(&scan->files, pack);
	bool is_denied = !file && (errno == EACCES || errno == EPERM);

	pack_file_unpin(file);
	return is_denied ? -EACCES : 0;
}

/*
 * A read may have failed only once. On a mount, the run may also have died or
 * moved since its row was read.
 */
static int confirm(struct worker *worker, struct meta_run run, uint32_t bad)
{
	struct scan *scan = worker->scan;
	int err = check_access(scan, run.pack);

	if (!err)
		err = decode_runs(worker, &run, 1, &bad);
	while (!err && bad) {
		struct meta_run now;

		pthread_mutex_lock(&scan->lock);
		err = meta_run_get(scan->check->db, run.id, &now);

		bool stayed = !err && now.pack == run.pack;
		if (stayed)
			err = array_add(scan->bad,
					&(struct bad_run){ run.id, bad },
					sizeof(struct bad_run));
		pthread_mutex_unlock(&scan->lock);
		if (err || stayed)
			break;
		run = now;
		err = decode_runs(worker, &run, 1, &bad);
	}
	return err == -ENOENT ? 0 : err;
}

static void count_batch(struct scan *scan, const struct batch *batch)
{
	uint64_t pages = 0, plain_bytes = 0;

	for (size_t i = 0; i < batch->run_count; i++) {
		const struct meta_run *run = &batch->runs[i];

		pages += __builtin_popcount(run->live);
		for (unsigned j = 0; j < run->count; j++)
			plain_bytes += (run->live >> j & 1) *
				       run->pages[j].plain_bytes;
	}
	scan->check->progress->done_bytes += pages * PAGE_BYTES;
	pthread_mutex_lock(&scan->lock);
	scan->check->findings->pages += pages;
	scan->check->findings->plain_bytes += plain_bytes;
	pthread_mutex_unlock(&scan->lock);
}

static int check_batches(struct worker *worker)
{
	struct batch *batch = &worker->batches[0], *next = &worker->batches[1];
	uint32_t bad[BATCH_PAGES_MAX] = { 0 };
	int err = 0;

	take_batch(worker->scan, next);
	while (!err && next->run_count) {
		struct batch *done = batch;

		batch = next;
		next = done;
		take_batch(worker->scan, next);
		err = decode_runs(worker, batch->runs, batch->run_count, bad);
		for (size_t i = 0; !err && i < batch->run_count; i++)
			if (bad[i])
				err = confirm(worker, batch->runs[i], bad[i]);
		count_batch(worker->scan, batch);
	}
	return err;
}

static void *work(void *arg)
{
	struct scan *scan = arg;
	struct worker *worker = malloc(sizeof(*worker));
	int err = worker ? fetcher_open(&scan->files, scan->codec,
					&worker->fetcher)
			 : -ENOMEM;

	if (worker && !err) {
		worker->scan = scan;
		err = check_batches(worker);
		fetcher_close(worker->fetcher);
	}
	free(worker);
	pthread_mutex_lock(&scan->lock);
	scan->err = scan->err ? scan->err : err;
	pthread_mutex_unlock(&scan->lock);
	return NULL;
}

int verify_pages(const struct check *check, struct codec *codec,
		 struct array *bad)
{
	struct meta_counters counters;
	uint64_t pages = 0;
	int err = meta_counters_get(check->db, &counters);

	if (err)
		return err;
	for (int id = CODEC_ZERO + 1; id < CODEC_COUNT; id++)
		pages += counters.of[COUNTER_PAGES + id];
	job_begin_step(check->progress, "checking pages", pages * PAGE_BYTES);

	struct scan scan = { .check = check,
			     .codec = codec,
			     .end_run = counters.of[COUNTER_NEXT_RUN],
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .bad = bad };
	pack_files_init_for(&scan.files, check->store);
	/* Twice the processors, since each thread also waits for the disk. */
	thread_run_many(MIN(2 * thread_cpu_count(), THREADS_MAX), work, &scan);
	pack_files_destroy(&scan.files);
	check->findings->pages_checked = !scan.err;
	return scan.err;
}
