#include "fs/backup/inventory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	/* Far longer than any request stays on its way. */
	CONDEMNED_SECONDS = 24 * 60 * 60,
	KEYS_PER_LIST = 10000,
	LIST_BYTES_MAX = KEYS_PER_LIST * sizeof(struct data_key),
};

static int compare_keys(const void *left, const void *right)
{
	const struct data_ref *a = left, *b = right;
	int order = memcmp(&a->hash, &b->hash, sizeof(a->hash));

	return order ? order
		     : (a->generation > b->generation) -
			       (a->generation < b->generation);
}

static int add_present(void *holdings, const struct object_info *object)
{
	struct holding holding = { .is_present = true };

	if (!data_parse_key(object->key, &holding.ref))
		return 0;
	holding.ref.size = MIN(object->size, UINT32_MAX);
	return array_add(holdings, &holding, sizeof(holding));
}

struct list {
	struct data_key key;
	int64_t modified_s;
};

static int add_list(void *lists, const struct object_info *object)
{
	const char *name = object->key + strlen(CONDEMNED_FOLDER);
	struct list list = { .modified_s = object->modified_s };

	if (name[strspn(name, "0123456789abcdef-")] ||
	    strlen(object->key) >= sizeof(list.key))
		return 0;
	snprintf(list.key.text, sizeof(list.key), "%s", object->key);
	return array_add(lists, &list, sizeof(list));
}

static int add_condemned(const struct dest *dest, const char *key,
			 struct array *holdings)
{
	void *bytes = NULL;
	size_t size = 0;
	int err = objects_get(dest->objects, key, LIST_BYTES_MAX, &bytes, &size,
			      dest_call(dest));
	char *text = err || !size ? NULL : strndup(bytes, size);

	if (!err && size && !text)
		err = -ENOMEM;
	for (char *rest = text; !err && rest;) {
		struct holding holding = { .is_condemned = true };

		if (data_parse_key(strsep(&rest, "\n"), &holding.ref))
			err = array_add(holdings, &holding, sizeof(holding));
	}
	free(text);
	free(bytes);
	return err;
}

static int add_all_condemned(const struct dest *dest, struct array *holdings)
{
	struct array found = { 0 };
	int err = objects_list(dest->objects, CONDEMNED_FOLDER, add_list,
			       &found, dest_call(dest));
	const struct list *lists = found.items;

	for (size_t i = 0; !err && i < found.count; i++)
		err = add_condemned(dest, lists[i].key.text, holdings);
	free(found.items);
	return err;
}

/* Sorts the holdings and joins those of one key. Returns how many are left. */
static size_t merge(struct holding *holdings, size_t count)
{
	size_t last = 0;

	if (!count)
		return 0;
	qsort(holdings, count, sizeof(*holdings), compare_keys);
	for (size_t i = 1; i < count; i++) {
		struct holding *kept = &holdings[last];

		if (compare_keys(kept, &holdings[i])) {
			holdings[++last] = holdings[i];
			continue;
		}
		kept->ref.size = MAX(kept->ref.size, holdings[i].ref.size);
		kept->is_present |= holdings[i].is_present;
		kept->is_condemned |= holdings[i].is_condemned;
	}
	return last + 1;
}

int inventory_take(const struct dest *dest, bool with_condemned,
		   struct inventory *out)
{
	struct array holdings = { 0 };
	int err = with_condemned ? add_all_condemned(dest, &holdings) : 0;

	if (!err)
		err = objects_list(dest->objects, DATA_FOLDER, add_present,
				   &holdings, dest_call(dest));
	if (err) {
		free(holdings.items);
		return err;
	}
	*out = (struct inventory){ holdings.items,
				   merge(holdings.items, holdings.count) };
	return 0;
}

/* Returns the index of the first holding whose key is not before `ref`. */
static size_t lower_bound(const struct inventory *inventory,
			  const struct data_ref *ref)
{
	size_t low = 0, high = inventory->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_keys(&inventory->holdings[middle], ref) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct holding *inventory_find(const struct inventory *inventory,
			       const struct data_ref *ref)
{
	size_t at = lower_bound(inventory, ref);

	if (at == inventory->count || !inventory->holdings[at].is_present ||
	    compare_keys(&inventory->holdings[at], ref))
		return NULL;
	return &inventory->holdings[at];
}

bool inventory_has(const struct inventory *inventory,
		   const struct data_ref *ref)
{
	const struct holding *holding = inventory_find(inventory, ref);

	return holding && holding->ref.size == ref->size;
}

void inventory_choose_key(const struct inventory *inventory,
			  struct data_ref *ref)
{
	ref->generation = 0;
	for (size_t at = lower_bound(inventory, ref); at < inventory->count;
	     at++) {
		const struct holding *holding = &inventory->holdings[at];

		if (memcmp(&holding->ref.hash, &ref->hash, sizeof(ref->hash)) !=
		    0)
			break;
		ref->generation = holding->ref.generation;
		if (!holding->is_condemned)
			break;
		ref->generation++;
	}
}

int inventory_condemn_unused(const struct dest *dest,
			     const struct inventory *inventory,
			     const char *name)
{
	char *text = malloc(LIST_BYTES_MAX);
	int err = text ? 0 : -ENOMEM;

	for (size_t at = 0, part = 1; !err && at < inventory->count; part++) {
		size_t size = 0;
		struct data_key key;

		for (size_t keys = 0;
		     keys < KEYS_PER_LIST && at < inventory->count; at++) {
			const struct holding *holding =
				&inventory->holdings[at];

			if (holding->user)
				continue;
			size += sprintf(text + size, "%s\n",
					data_key(&holding->ref).text);
			keys++;
		}
		snprintf(key.text, sizeof(key), CONDEMNED_FOLDER "%s-%zu", name,
			 part);
		if (size)
			err = dest_put(dest, key.text, text, size);
	}
	free(text);
	return err;
}

int inventory_expire_condemned(const struct dest *dest, int64_t now_s)
{
	struct array found = { 0 };
	int err = objects_list(dest->objects, CONDEMNED_FOLDER, add_list,
			       &found, dest_call(dest));
	const struct list *lists = found.items;

	for (size_t i = 0; !err && i < found.count; i++)
		if (now_s - lists[i].modified_s > CONDEMNED_SECONDS)
			err = objects_remove(dest->objects, lists[i].key.text,
					     dest_call(dest));
	free(found.items);
	return err;
}
