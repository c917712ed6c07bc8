/* The filter's inner loops for any processor, a word at a time. */
#include "cpu_ref/columns.h"

/* The word that the difference at `index` is taken from. */
SPECIALISED uint64_t earlier_word(const uint8_t *words, size_t index,
				  size_t distance, size_t width,
				  bool big_endian)
{
	if (index < distance)
		return 0;
	return word_load(words + (index - distance) * width, width, big_endian);
}

SPECIALISED void to_columns(struct vector_columns job, size_t width,
			    enum filter_transform transform)
{
	bool big_endian = width > 1 && job.filter & FILTER_BIG_ENDIAN;
	size_t distance = columns_distance(transform), top_bit = 8 * width - 1;

	for (size_t i = job.first; i < job.end; i++) {
		uint64_t x = word_load(job.from + i * width, width, big_endian);

		if (distance) {
			x -= earlier_word(job.from, i, distance, width,
					  big_endian);
			x = x << 1 ^ -(x >> top_bit & 1);
		} else if (transform == FILTER_ROTATE) {
			x = x << 1 | x >> top_bit;
		}
		for (size_t rank = 0; rank < width; rank++)
			job.to[rank * job.count + i] = x >> 8 * rank;
	}
}

SPECIALISED void from_columns(struct vector_columns job, size_t width,
			      enum filter_transform transform)
{
	bool big_endian = width > 1 && job.filter & FILTER_BIG_ENDIAN;
	size_t distance = columns_distance(transform), top_bit = 8 * width - 1;
	uint64_t one_back =
		earlier_word(job.to, job.first, 1, width, big_endian);
	uint64_t two_back =
		earlier_word(job.to, job.first, 2, width, big_endian);

	for (size_t i = job.first; i < job.end; i++) {
		uint64_t x = 0;

		for (size_t rank = 0; rank < width; rank++)
			x |= (uint64_t)job.from[rank * job.count + i]
			     << 8 * rank;
		if (distance)
			x = (x >> 1 ^ -(x & 1)) +
			    (distance == 1 ? one_back : two_back);
		else if (transform == FILTER_ROTATE)
			x = x >> 1 | x << top_bit;
		word_store(job.to + i * width, width, big_endian, x);
		two_back = one_back;
		one_back = x;
	}
}

void portable_to_columns(const struct vector_columns *job)
{
	COLUMNS_SPECIALISE(to_columns, job)
}

void portable_from_columns(const struct vector_columns *job)
{
	COLUMNS_SPECIALISE(from_columns, job)
}
