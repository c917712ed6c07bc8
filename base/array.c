#include "base/array.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int array_add(struct array *array, const void *item, size_t item_bytes)
{
	if (array->count == array->capacity) {
		size_t capacity = 2 * array->capacity + 16;
		void *items = reallocarray(array->items, capacity, item_bytes);

		if (!items)
			return -ENOMEM;
		array->items = items;
		array->capacity = capacity;
	}
	memcpy((char *)array->items + array->count++ * item_bytes, item,
	       item_bytes);
	return 0;
}
