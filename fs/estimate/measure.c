/* Reading the sample, and encoding it as a store would. */
#include <stdlib.h>
#include <string.h>

#include "base/crc.h"
#include "base/thread.h"
#include "base/tree.h"
#include "cpu_ref/solid.h"
#include "fs/estimate/sample.h"
#include "fs/store/solid_write.h"
#include "fs/trees/trees.h"

struct survey {
	struct sample *sample;
	const char *top;
	const struct policy *policy;
	struct job_progress *progress;
	_Atomic size_t next; /* among the stretches, and then the probes */
	_Atomic int err;
};

struct reader {
	struct file_tree *tree;
	const struct policy *policy;
	size_t solid_bytes;
	uint8_t plain[RUN_BYTES], solid[RUN_BYTES], encoded[RUN_BYTES];

	/* The pages of the stretch that are not all zeros. */
	size_t page_count;
	struct encode_page pages[RUN_PAGES];
	struct piece *owners[RUN_PAGES];
	uint8_t padded[RUN_PAGES][PAGE_BYTES];
	struct solid_window window;
};

static bool read_piece(struct reader *reader, const struct piece *piece)
{
	bool damaged[RUN_PAGES] = { 0 };
	struct node file;
	struct span span = { &file,	    piece->offset, piece->size,
			     reader->plain, damaged,	   0 };

	if (file_tree_open(reader->tree, piece->path, S_IFREG, &file))
		return false;
	file.ops->read(reader->tree, &span, 1);
	node_close(&file);
	return !span.err;
}

/* Also adds its pages to the reader's solid run. */
static void encode_piece(struct reader *reader, struct piece *piece)
{
	enum codec_set codecs = reader->policy->codec == POLICY_CODEC_LZ4
					? CODECS_LZ4
					: CODECS_AUTO;
	struct page_history history = { .features = encoding_features() };

	for (size_t at = 0; at < piece->size; at += PAGE_BYTES) {
		const uint8_t *plain = reader->plain + at;
		struct page_info info = { .plain_bytes = MIN(piece->size - at,
							     PAGE_BYTES) };

		page_encode(plain, codecs, &history, &info, reader->encoded);
		if (info.codec == CODEC_ZERO)
			continue;
		piece->pages++;
		piece->paged_bytes += info.encoded_bytes;
		memcpy(reader->solid + reader->solid_bytes, plain,
		       info.plain_bytes);
		reader->solid_bytes += info.plain_bytes;

		size_t index = reader->page_count++;
		reader->owners[index] = piece;
		reader->pages[index] = (struct encode_page){
			.plain = memcpy(reader->padded[index], plain,
					PAGE_BYTES),
			.file = (uintptr_t)piece,
			.info = info,
		};
	}
	piece->written_bytes = piece->paged_bytes;
	piece->crc = crc32c(0, reader->plain, piece->size);
}

/* Returns the size of the pieces with each page encoded alone. */
static size_t encode_pieces(struct reader *reader, struct piece *first)
{
	size_t paged_bytes = 0;

	reader->solid_bytes = reader->page_count = 0;
	for (struct piece *piece = first; piece; piece = piece->next) {
		piece->was_read = read_piece(reader, piece);
		if (piece->was_read)
			encode_piece(reader, piece);
		paged_bytes += piece->paged_bytes;
	}
	return paged_bytes;
}

/*
 * Corrects the pieces for the pages that codec=zstd would write in a solid run,
 * and returns how many those are.
 */
static unsigned write_solid(struct reader *reader)
{
	const struct solid_options options = {
		.level = reader->policy->codec_level
	};
	const struct solid_window *window = &reader->window;
	unsigned taken = 0;

	solid_write_encode(NULL, &options, reader->pages, reader->page_count,
			   &reader->window);
	for (size_t i = 0; i < reader->page_count; i++)
		if (window->taken >> i & 1)
			reader->owners[i]->written_bytes +=
				window->run.pages[taken++].encoded_bytes -
				reader->pages[i].info.encoded_bytes;
	return taken;
}

static int measure_stretch(struct reader *reader, struct piece *first)
{
	const struct policy *policy = reader->policy;
	size_t paged_bytes = encode_pieces(reader, first), size = 0;

	if (!paged_bytes)
		return 0;

	unsigned solid_pages =
		policy->codec == POLICY_CODEC_ZSTD ? write_solid(reader) : 0;
	for (struct piece *piece = first; piece; piece = piece->next)
		size += piece->written_bytes;

	/* Optimizing leaves alone what was written at its own level. */
	if (!solid_pages || policy->codec_level < POLICY_OPTIMIZE_LEVEL) {
		struct solid_result solid;
		int err = solid_encode_best(reader->solid, reader->solid_bytes,
					    POLICY_OPTIMIZE_LEVEL,
					    encoding_features(),
					    reader->encoded, &solid);

		if (err && err != -ENOSPC)
			return err;
		if (!err && solid_saves_enough(solid.size, size))
			size = solid.size;
	}
	for (struct piece *piece = first; piece; piece = piece->next)
		piece->solid_bytes = piece->paged_bytes * size / paged_bytes;
	return 0;
}

static uint64_t stretch_bytes(const struct piece *piece)
{
	return piece ? piece->size + stretch_bytes(piece->next) : 0;
}

static struct piece *task_at(const struct sample *sample, size_t index)
{
	return index < SAMPLE_STRETCHES_MAX
		       ? sample->stretches[index]
		       : sample->probes[index - SAMPLE_STRETCHES_MAX];
}

static size_t task_count(const struct sample *sample)
{
	return SAMPLE_STRETCHES_MAX + sample->probe_count;
}

static void *work(void *arg)
{
	struct survey *survey = arg;
	struct reader *reader = calloc(1, sizeof(*reader));
	int err = reader ? file_tree_open_host(survey->top, NULL, &reader->tree)
			 : -ENOMEM;
	size_t index;

	if (reader)
		reader->policy = survey->policy;
	while (!err && (index = survey->next++) < task_count(survey->sample)) {
		struct piece *first = task_at(survey->sample, index);

		if (survey->progress->stop)
			err = -EINTR;
		else if (index < SAMPLE_STRETCHES_MAX)
			err = measure_stretch(reader, first);
		else
			encode_pieces(reader, first);
		survey->progress->done_bytes += stretch_bytes(first);
	}
	if (err)
		survey->err = err;
	if (reader)
		file_tree_close(reader->tree);
	free(reader);
	return NULL;
}

/*
 * Probes are too small to compress as frames. So pieces are put into classes by
 * their ratio as pages, and a probe is assumed to compress in a frame as the
 * stretches of its class did.
 */
enum { RATIO_CLASSES = 9 };

struct ratio_class {
	uint64_t paged_bytes, solid_bytes;
};

static struct ratio_class *class_of(struct ratio_class *classes,
				    const struct piece *piece)
{
	return &classes[(RATIO_CLASSES - 1) * (uint64_t)piece->paged_bytes /
			piece->size];
}

static uint64_t guess_solid_bytes(struct ratio_class *classes,
				  const struct piece *probe)
{
	const struct ratio_class *ratio_class = class_of(classes, probe);

	return ratio_class->paged_bytes
		       ? probe->paged_bytes * ratio_class->solid_bytes /
				 ratio_class->paged_bytes
		       : probe->paged_bytes;
}

static void tally_stretch(const struct piece *piece,
			  struct ratio_class *classes)
{
	for (; piece; piece = piece->next) {
		if (!piece->was_read)
			continue;
		class_of(classes, piece)->paged_bytes += piece->paged_bytes;
		class_of(classes, piece)->solid_bytes += piece->solid_bytes;
		piece->tally->plain_bytes += piece->size;
		piece->tally->written_bytes += piece->written_bytes;
		piece->tally->solid_bytes += piece->solid_bytes;
		piece->tally->pages += piece->pages;
	}
}

static int tally_probes(const struct sample *sample,
			struct ratio_class *classes)
{
	struct tree_node *nodes = calloc(SAMPLE_PROBES_MAX, sizeof(*nodes));
	struct tree seen = { 0 };

	if (!nodes)
		return -ENOMEM;
	for (size_t i = 0; i < sample->probe_count; i++) {
		const struct piece *probe = sample->probes[i];
		uint64_t bytes = guess_solid_bytes(classes, probe);

		probe->tally->probed_bytes += bytes;
		if (tree_find(&seen, probe->crc, probe->size))
			probe->tally->repeated_bytes += bytes;
		else
			tree_add(&seen, &nodes[i], probe->crc, probe->size);
	}
	free(nodes);
	return 0;
}

int sample_measure(struct sample *sample, const char *top,
		   const struct policy *policy, struct job_progress *progress)
{
	struct survey survey = { .sample = sample,
				 .top = top,
				 .policy = policy,
				 .progress = progress };
	struct ratio_class classes[RATIO_CLASSES] = { 0 };
	uint64_t total_bytes = 0;

	for (size_t i = 0; i < task_count(sample); i++)
		total_bytes += stretch_bytes(task_at(sample, i));
	job_begin_step(progress, "sampling", total_bytes);
	thread_run_many(thread_cpu_count(), work, &survey);
	if (survey.err)
		return survey.err;
	for (size_t i = 0; i < SAMPLE_STRETCHES_MAX; i++)
		tally_stretch(sample->stretches[i], classes);
	return tally_probes(sample, classes);
}
