/* The filter, one byte at a time. Every other path must give these bytes. */
#include "cpu_ref/filter.h"

static uint64_t word_at(const uint8_t *words, uint8_t filter, size_t index)
{
	size_t width = filter_width(filter);
	uint64_t word = 0;

	for (size_t rank = 0; rank < width; rank++) {
		size_t at =
			filter & FILTER_BIG_ENDIAN ? width - 1 - rank : rank;

		word |= (uint64_t)words[index * width + at] << 8 * rank;
	}
	return word;
}

/* Only the low bytes of the result count, as many as a word has. */
static uint64_t residual_at(const uint8_t *words, uint8_t filter, size_t index)
{
	enum filter_transform transform = filter & FILTER_TRANSFORM;
	size_t top_bit = 8 * filter_width(filter) - 1;
	size_t distance = transform == FILTER_DIFFERENCE ? 1 : 2;
	uint64_t word = word_at(words, filter, index);

	if (transform == FILTER_KEEP)
		return word;
	if (transform == FILTER_ROTATE)
		return word << 1 | word >> top_bit;
	if (index >= distance)
		word -= word_at(words, filter, index - distance);
	return word >> top_bit & 1 ? ~(word << 1) : word << 1;
}

void filter_ref_apply(const uint8_t *plain, size_t size, uint8_t filter,
		      uint8_t *out)
{
	size_t width = filter_width(filter), phase = filter_phase(filter);
	size_t count = filter_words(filter, size);

	for (size_t rank = 0; rank < width; rank++)
		for (size_t i = 0; i < count; i++)
			*out++ = residual_at(plain + phase, filter, i) >>
				 8 * rank;
	for (size_t at = 0; at < size; at++)
		if (at < phase || at >= phase + count * width)
			*out++ = plain[at];
}
