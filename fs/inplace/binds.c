/*
 * Finds the mounts that show a directory's files in another place: bind mounts
 * and overlays, here or in a container. Any user can read the mount table of
 * any process.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "fs/inplace/work.h"

/* A line of /proc/PID/mountinfo, as proc(5) describes it. */
struct line {
	unsigned long id, parent;
	char *device, *root, *point, *type, *options;
	bool follows; /* what is mounted and unmounted on its peers */
};

struct search {
	struct work *work;
	const char *top;
	unsigned long id;		     /* of the mount that holds it */
	char device[32], root[2 * PATH_MAX]; /* its place in its filesystem */
	struct array seen;	 /* the first mount of each table so far */
	unsigned long last_view; /* the last mount that showed it */
	const char *pid;	 /* NULL while the table is our own */
};

static char *unescape(char *text)
{
	char *out = text;

	for (const char *at = text; *at; at++) {
		bool is_code = *at == '\\' && strspn(at + 1, "01234567") >= 3;
		int byte = is_code ? (at[1] - '0') << 6 | (at[2] - '0') << 3 |
					     (at[3] - '0')
				   : *at;

		*out++ = (char)byte;
		at += is_code ? 3 : 0;
	}
	*out = '\0';
	return text;
}

static char *take(char **rest)
{
	return strsep(rest, " \n");
}

static bool parse(char *rest, struct line *out)
{
	*out = (struct line){ .id = strtoul(take(&rest), NULL, 10) };
	out->parent = strtoul(take(&rest) ?: "", NULL, 10);
	out->device = take(&rest);
	out->root = take(&rest);
	out->point = take(&rest);
	take(&rest);
	for (const char *tag; (tag = take(&rest)) && strcmp(tag, "-") != 0;)
		out->follows |= strcmp(tag, "unbindable") != 0;
	out->type = take(&rest);
	take(&rest);
	out->options = take(&rest);
	if (!out->options)
		return false;
	unescape(out->root);
	unescape(out->point);
	return true;
}

/* Processes that share a table have the same first mount. */
static bool is_new_table(struct search *search, unsigned long id)
{
	const unsigned long *seen = search->seen.items;

	for (size_t i = 0; i < search->seen.count; i++)
		if (seen[i] == id)
			return false;
	array_add(&search->seen, &id, sizeof(id));
	return true;
}

static int each_mount(struct search *search,
		      int (*visit)(struct search *, const struct line *))
{
	char path[PATH_MAX], *text = NULL;
	size_t capacity = 0;
	struct line line;
	int err = 0;

	snprintf(path, sizeof(path), "/proc/%s/mountinfo",
		 search->pid ?: "self");

	FILE *table = fopen(path, "re");
	if (!table)
		return 0;
	for (bool is_first = true; !err && getline(&text, &capacity, table) > 0;
	     is_first = false) {
		if (!parse(text, &line))
			continue;
		if (is_first && !is_new_table(search, line.id))
			break;
		err = visit(search, &line);
	}
	free(text);
	fclose(table);
	return err;
}

static const char *without_slash(const char *path)
{
	return strcmp(path, "/") ? path : "";
}

static int locate_top(struct search *search, const struct line *line)
{
	if (line->id != search->id ||
	    !folder_path_is_within(search->top, line->point))
		return 0;
	snprintf(search->device, sizeof(search->device), "%s", line->device);
	snprintf(search->root, sizeof(search->root), "%s%s",
		 without_slash(line->root),
		 search->top + strlen(without_slash(line->point)));
	return 0;
}

static bool is_bind(struct search *search, const struct line *line)
{
	const char *root = without_slash(line->root);

	if (strcmp(line->device, search->device) != 0 ||
	    !folder_path_is_within(root, search->root) ||
	    strstr(root, "//deleted"))
		return false;
	/*
	 * A service with a view of its own sees the store come and go as we do,
	 * unless it has bound the store's mount onto itself.
	 */
	bool keeps_up = line->follows && line->parent != search->last_view &&
			!strcmp(root, search->root) &&
			!strcmp(line->point, search->top);

	search->last_view = line->id;
	return line->id != search->id && !keeps_up;
}

static bool is_overlay_of(const struct search *search, const struct line *line)
{
	char *rest = strcmp(line->type, "overlay") ? NULL : line->options;

	for (char *layer; (layer = strsep(&rest, ",=:"));)
		if (folder_path_is_within(unescape(layer), search->top))
			return true;
	return false;
}

static int check(struct search *search, const struct line *line)
{
	if (!is_bind(search, line) && !is_overlay_of(search, line))
		return 0;
	if (!search->pid)
		return why_set(search->work->why, -EBUSY,
			       "%s is in use, by a mount on %s; unmount that"
			       " first",
			       search->top, line->point);
	return why_set(search->work->why, -EBUSY,
		       "%s is in use, by a mount on %s in the container or"
		       " sandbox of process %s; stop that first",
		       search->top, line->point, search->pid);
}

int binds_refuse(struct work *work, const char *path)
{
	struct search search = { .work = work, .top = path };
	struct statx status;

	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_MNT_ID, &status))
		return 0;
	search.id = status.stx_mnt_id;
	each_mount(&search, locate_top);
	search.seen.count = 0;

	int err = each_mount(&search, check);
	DIR *all = opendir("/proc");

	for (const struct dirent *entry;
	     all && !err && (entry = readdir(all));) {
		search.pid = entry->d_name;
		if (strtol(search.pid, NULL, 10) > 0)
			err = each_mount(&search, check);
	}
	if (all)
		closedir(all);
	free(search.seen.items);
	return err;
}
