/*
 * The filter over any set of inner loops. Those take only whole blocks of words
 * that have a block before them, so the portable loops do both ends.
 */
#include "cpu_ref/filter.h"

#include <string.h>

#include "base/util.h"
#include "cpu_ref/vector.h"

static void convert(vector_columns_fn *ends, vector_columns_fn *middle,
		    struct vector_columns job)
{
	job.first = 0;
	job.end = MIN(job.count, VECTOR_BLOCK_WORDS);
	ends(&job);

	job.first = job.end;
	job.end = job.count / VECTOR_BLOCK_WORDS * VECTOR_BLOCK_WORDS;
	if (job.first < job.end) {
		middle(&job);
		job.first = job.end;
	}
	job.end = job.count;
	ends(&job);
}

void filter_apply(const struct vector_ops *ops, const uint8_t *plain,
		  size_t size, uint8_t filter, uint8_t *out)
{
	size_t count = filter_words(filter, size);
	size_t head = MIN(filter_phase(filter), size);
	size_t body = count * filter_width(filter);

	convert(vector_portable.to_columns, ops->to_columns,
		(struct vector_columns){ .from = plain + head,
					 .to = out,
					 .count = count,
					 .filter = filter });
	memcpy(out + body, plain, head);
	memcpy(out + body + head, plain + head + body, size - head - body);
}

void filter_undo(const struct vector_ops *ops, const uint8_t *filtered,
		 size_t size, uint8_t filter, uint8_t *plain)
{
	size_t count = filter_words(filter, size);
	size_t head = MIN(filter_phase(filter), size);
	size_t body = count * filter_width(filter);

	convert(vector_portable.from_columns, ops->from_columns,
		(struct vector_columns){ .from = filtered,
					 .to = plain + head,
					 .count = count,
					 .filter = filter });
	memcpy(plain, filtered + body, head);
	memcpy(plain + head + body, filtered + body + head, size - head - body);
}
