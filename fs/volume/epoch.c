#include "fs/volume/epoch.h"

#include <assert.h>

static void open_epoch(struct epochs *epochs, uint64_t number)
{
	struct epoch *epoch = &epochs->both[number % 2];

	*epoch = (struct epoch){ .number = number };
	TAILQ_INIT(&epoch->changed);
	TAILQ_INIT(&epoch->copies);
	TAILQ_INIT(&epoch->runs);
	TAILQ_INIT(&epoch->moves);
	TAILQ_INIT(&epoch->queue);
	TAILQ_INIT(&epoch->deferred_queue);
	epochs->open = epoch;
}

void epochs_init(struct epochs *epochs)
{
	TAILQ_INIT(&epochs->spare_pages);
	open_epoch(epochs, 1);
}

void epochs_swap(struct epochs *epochs)
{
	assert(!epochs->closing);
	epochs->closing = epochs->open;
	open_epoch(epochs, epochs->closing->number + 1);
}

size_t epochs_unencoded_pages(const struct epochs *epochs)
{
	return epochs->open->unencoded_pages +
	       (epochs->closing ? epochs->closing->unencoded_pages : 0);
}

size_t epochs_deferred_pages(const struct epochs *epochs)
{
	return epochs->open->deferred_pages +
	       (epochs->closing ? epochs->closing->deferred_pages : 0);
}
