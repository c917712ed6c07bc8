/*
 * Stands in for libFuzzer in ordinary builds: gives a target COUNT inputs from
 * a fixed seed, each of up to BYTES.
 */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/sample_pages.h"

int main(int argc, char **argv)
{
	uint64_t seed = 1;

	if (argc != 3) {
		fprintf(stderr, "usage: %s COUNT BYTES\n", argv[0]);
		return 2;
	}
	for (long count = strtol(argv[1], NULL, 10); count > 0; count--) {
		size_t size =
			1 + sample_below(&seed, strtol(argv[2], NULL, 10));
		uint8_t *input = malloc(size);

		require(input);
		for (size_t i = 0; i < size; i++)
			input[i] = (uint8_t)sample_random(&seed);
		LLVMFuzzerTestOneInput(input, size);
		free(input);
	}
	return 0;
}
