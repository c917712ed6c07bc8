#include "tests/bench/card.h"

#include <err.h>
#include <stdlib.h>

void card_check(int status, const char *call)
{
	if (status)
		errx(1, "%s gave %d", call, status);
}

void *host_allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		errx(1, "out of memory");
	return memory;
}

const struct survey_entry *card_find(struct survey *survey)
{
	survey_run(&(struct codec_options){ .accel = ACCEL_CUDA },
		   SURVEY_THOROUGH, survey);
	if (survey->entries[0].err)
		errx(1, "%s", survey->entries[0].why.text);
	return &survey->entries[0];
}

void card_open(struct card *card)
{
	struct cuda_api *cuda = &card->cuda;
	cuda_context context;
	struct why why;
	int handle;

	if (cuda_api_load(cuda, &why))
		errx(1, "%s", why.text);
	CHECK(cuda->device_get(&handle, 0));
	CHECK(cuda->context_retain(&context, handle));
	CHECK(cuda->context_use(context));
	CHECK(cuda->queue_create(&card->queue, CUDA_NON_BLOCKING));
	CHECK(cuda->event_create(&card->started, 0));
	CHECK(cuda->event_create(&card->stopped, 0));
}

void *card_allocate(struct card *card, size_t size)
{
	cuda_address address;

	CHECK(card->cuda.allocate(&address, MAX(size, 1)));
	return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

void card_upload(struct card *card, void *to, const void *from, size_t size)
{
	CHECK(card->cuda.upload((cuda_address)to, from, size, card->queue));
	CHECK(card->cuda.queue_wait(card->queue));
}

void card_download(struct card *card, void *to, const void *from, size_t size)
{
	CHECK(card->cuda.download(to, (cuda_address)from, size, card->queue));
	CHECK(card->cuda.queue_wait(card->queue));
}

struct chunks card_make_chunks(struct card *card, size_t count, size_t stride,
			       const size_t *sizes)
{
	size_t array_bytes = count * sizeof(uint64_t);
	uint64_t *array = host_allocate(array_bytes);
	struct chunks chunks = { card_allocate(card, count * stride),
				 card_allocate(card, array_bytes),
				 card_allocate(card, array_bytes) };

	for (size_t i = 0; i < count; i++)
		array[i] = (uintptr_t)chunks.bytes + i * stride;
	card_upload(card, chunks.starts, array, array_bytes);
	for (size_t i = 0; i < count; i++)
		array[i] = sizes ? sizes[i] : stride;
	card_upload(card, chunks.sizes, array, array_bytes);
	free(array);
	return chunks;
}

int64_t card_time_once(struct card *card, void (*step)(void *), void *arg)
{
	float ms;

	CHECK(card->cuda.event_record(card->started, card->queue));
	step(arg);
	CHECK(card->cuda.event_record(card->stopped, card->queue));
	CHECK(card->cuda.queue_wait(card->queue));
	CHECK(card->cuda.event_elapsed(&ms, card->started, card->stopped));
	return (int64_t)((double)ms * MS_NS);
}

struct bench_passes card_time(struct card *card, void (*step)(void *),
			      void *arg)
{
	struct bench_passes passes = { 0 };

	step(arg);
	while (bench_again(&passes, card_time_once(card, step, arg)))
		;
	return passes;
}
