#include "fs/scan/paths.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/tree.h"
#include "base/util.h"
#include "meta/search.h"

enum { HINTS = 256 };

/* A directory on the way up from a name that was asked for. */
struct place {
	struct tree_node node;
	uint64_t parent; /* 0 if no entry names it */
	uint64_t climb;	 /* the last climb to pass here, to detect a loop */
	char name[];
};

struct search {
	struct meta_db *db;
	struct tree places;
	uint64_t climbs;
	/*
	 * The cookie at which the last search of a directory ended.
	 * Subdirectories are looked up in about the order of their cookies, so
	 * the next search starts there.
	 */
	uint64_t hints[HINTS];
	const uint64_t *inos;
	size_t count;
	bool *named;
	paths_visit *visit;
	void *arg;
};

/*
 * Finds the next entry that can be read. It skips damage in steps that double.
 */
static bool next_entry(struct meta_db *db, uint64_t parent, uint64_t cookie,
		       struct meta_dirent *out)
{
	for (uint64_t stride = 1; cookie < META_ID_LIMIT; stride *= 2) {
		int count = meta_dirent_list(db, parent, cookie, out, 1);

		if (count >= 0)
			return count;
		cookie += stride;
	}
	return false;
}

static bool next_parent(struct meta_db *db, uint64_t *parent)
{
	uint64_t after = *parent;

	for (uint64_t stride = 1; after < META_ID_LIMIT; stride *= 2) {
		int err = meta_parent_next(db, after, parent);

		if (!err || err == -ENOENT)
			return !err;
		after += stride;
	}
	return false;
}

static bool find_entry(struct meta_db *db, uint64_t parent, uint64_t cookie,
		       uint64_t ino, struct meta_dirent *out)
{
	for (; next_entry(db, parent, cookie, out); cookie = out->cookie)
		if (out->ino == ino)
			return true;
	return false;
}

static bool find_directory(struct search *search, uint64_t ino,
			   struct meta_dirent *out)
{
	struct meta_inode inode;

	if (meta_inode_get(search->db, ino, &inode))
		return false;
	meta_inode_release(&inode);

	uint64_t *hint = &search->hints[inode.parent % HINTS];
	if (!find_entry(search->db, inode.parent, *hint, ino, out) &&
	    !find_entry(search->db, inode.parent, 0, ino, out))
		return false;
	*hint = out->cookie;
	return true;
}

/* Returns NULL without memory. */
static struct place *get_place(struct search *search, uint64_t ino)
{
	struct tree_node *node = tree_find(&search->places, ino, 0);
	struct meta_dirent entry;

	if (node)
		return CONTAINER_OF(node, struct place, node);
	if (!find_directory(search, ino, &entry))
		entry = (struct meta_dirent){ 0 };

	size_t name_bytes = strlen(entry.name) + 1;
	struct place *place = calloc(1, sizeof(*place) + name_bytes);
	if (!place)
		return NULL;
	place->parent = entry.parent;
	memcpy(place->name, entry.name, name_bytes);
	tree_add(&search->places, &place->node, ino, 0);
	return place;
}

struct placeholder {
	char text[32];
};

static struct placeholder placeholder(uint64_t ino)
{
	struct placeholder name;

	snprintf(name.text, sizeof(name.text), "<inode %" PRIu64 ">", ino);
	return name;
}

/* Joins `top` and the names, which are given from the last to the first. */
static char *join(const char *top, const struct array *names)
{
	const char *const *items = names->items;
	size_t size = strlen(top) + 1;

	for (size_t i = 0; i < names->count; i++)
		size += 1 + strlen(items[i]);

	char *path = malloc(size);
	if (!path)
		return NULL;

	char *end = stpcpy(path, top);
	for (size_t i = names->count; i > 0; i--)
		end = stpcpy(stpcpy(end, "/"), items[i - 1]);
	return path;
}

static char *path_of(struct search *search, const struct meta_dirent *entry)
{
	struct array names = { 0 };
	const char *name = entry->name;
	uint64_t ino = entry->parent;
	char *path = NULL;

	search->climbs++;
	while (!array_add(&names, &name, sizeof(name))) {
		if (ino == ROOT_INO) {
			path = join("", &names);
			break;
		}

		struct place *place = get_place(search, ino);
		if (!place)
			break;
		if (!place->parent || place->climb == search->climbs) {
			path = join(placeholder(ino).text, &names);
			break;
		}
		place->climb = search->climbs;
		name = place->name;
		ino = place->parent;
	}
	free(names.items);
	return path;
}

int paths_compare_inos(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static int search_directory(struct search *search, uint64_t parent)
{
	struct meta_dirent entry = { 0 };
	int err = 0;

	while (!err && next_entry(search->db, parent, entry.cookie, &entry)) {
		const uint64_t *wanted =
			bsearch(&entry.ino, search->inos, search->count,
				sizeof(*wanted), paths_compare_inos);

		if (!wanted)
			continue;

		char *path = path_of(search, &entry);
		search->named[wanted - search->inos] = true;
		err = path ? search->visit(search->arg, entry.ino, path)
			   : -ENOMEM;
		free(path);
	}
	return err;
}

int paths_find(struct meta_db *db, const uint64_t *inos, size_t count,
	       paths_visit *visit, void *arg)
{
	if (!count)
		return 0;

	struct search search = { .db = db,
				 .inos = inos,
				 .count = count,
				 .named = calloc(count, sizeof(bool)),
				 .visit = visit,
				 .arg = arg };
	int err = search.named ? 0 : -ENOMEM;

	for (uint64_t parent = 0; !err && next_parent(db, &parent);)
		err = search_directory(&search, parent);
	for (size_t i = 0; !err && i < count; i++)
		if (!search.named[i])
			err = visit(arg, inos[i],
				    inos[i] == ROOT_INO
					    ? "/"
					    : placeholder(inos[i]).text);
	for (struct tree_node *node; (node = tree_any(&search.places));) {
		tree_remove(&search.places, node);
		free(CONTAINER_OF(node, struct place, node));
	}
	free(search.named);
	return err;
}
