/* An array that grows at its end. Empty when zeroed; free() its `items`. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <stddef.h>

struct array {
	void *items;
	size_t count, capacity;
};

/* Appends a copy of `item`. All of one array's items have the same size. */
int array_add(struct array *array, const void *item, size_t item_bytes);

#endif
