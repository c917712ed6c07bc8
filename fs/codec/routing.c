#include "fs/codec/routing.h"

#include <assert.h>

enum {
	/* One batch in this many goes to the CPU, to measure its rate again. */
	CPU_REFRESH_BATCHES = 64,
	REST_PAGES = 64 * MIB / PAGE_BYTES,
	REST_DOUBLINGS_MAX = 8,
};

static_assert(ROUTING_PAGES_MIN << (ROUTING_SIZES - 1) == GPU_SLOT_PAGES,
	      "a full slot is the largest size");

static struct routing_verdict *verdict_for(struct routing_class *way,
					   size_t count)
{
	return &way->sizes[31 - __builtin_clz(count / ROUTING_PAGES_MIN | 1)];
}

/* Callers gather single runs until a device is ready, so one must count. */
static bool is_bulk(unsigned class, size_t count)
{
	return count >= (class >= GPU_ENCODE_RUNS ? ROUTING_RUN_PAGES_MIN
						  : ROUTING_PAGES_MIN);
}

static void average_in(double *mean, size_t count, int64_t ns)
{
	double sample = (double)MAX(ns, 1) / (double)count;

	*mean = *mean ? *mean + (sample - *mean) / 4 : sample;
}

static bool is_warm(struct routing *routing, size_t count, int64_t now_ns)
{
	if (now_ns - routing->last_bulk_ns > routing->tuning->idle_ns)
		routing->bulk_pages = 0;
	routing->last_bulk_ns = now_ns;
	routing->bulk_pages += count;
	return routing->bulk_pages > routing->tuning->warm_up_pages;
}

int64_t routing_choose(struct routing *routing, unsigned class, size_t count,
		       int64_t now_ns)
{
	struct routing_class *way = &routing->classes[class];

	if (!is_bulk(class, count) || !is_warm(routing, count, now_ns))
		return 0;

	bool resting = verdict_for(way, count)->rest_pages > 0;
	for (int size = 0; size < ROUTING_SIZES; size++)
		way->sizes[size].rest_pages -=
			MIN(way->sizes[size].rest_pages, count);
	if (resting)
		return 0;
	if (++way->batches_since_cpu >= CPU_REFRESH_BATCHES) {
		way->batches_since_cpu = 0;
		return 0;
	}
	return (int64_t)(way->cpu_page_ns * (double)count);
}

void routing_cpu_took(struct routing *routing, unsigned class, size_t count,
		      int64_t ns)
{
	struct routing_class *way = &routing->classes[class];

	if (!is_bulk(class, count))
		return;
	average_in(&way->cpu_page_ns, count, ns);
	way->batches_since_cpu = 0;
}

void routing_device_took(struct routing *routing, unsigned class, size_t count,
			 int64_t ns)
{
	struct routing_class *way = &routing->classes[class];
	struct routing_verdict *verdict = verdict_for(way, count);

	/* Batches that were under way at the same time count as one loss. */
	if (verdict->rest_pages)
		return;
	average_in(&verdict->device_page_ns, count, ns);
	if (verdict->device_page_ns < way->cpu_page_ns) {
		verdict->losses -= verdict->losses > 0;
		return;
	}
	verdict->device_page_ns = 0;
	verdict->rest_pages = (uint64_t)REST_PAGES << verdict->losses;
	verdict->losses = MIN(verdict->losses + 1, REST_DOUBLINGS_MAX);
}

bool routing_wants_full_batches(const struct routing *routing, unsigned class)
{
	const struct routing_verdict *sizes = routing->classes[class].sizes;
	/* A full slot of runs of small files has only a part of the bytes. */
	int full_sizes = class >= GPU_ENCODE_RUNS ? 3 : 1;

	for (int size = ROUTING_SIZES - full_sizes; size < ROUTING_SIZES;
	     size++)
		if (sizes[size].rest_pages)
			return false;
	return true;
}
