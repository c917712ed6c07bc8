#include "fs/optimize/globs.h"

#include <assert.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct step {
	enum { STEP_BYTE, STEP_STAR, STEP_END } kind;
	bool starts_path, starts_name; /* where its pattern may begin with it */
	bool takes[UCHAR_MAX + 1];     /* for STEP_BYTE */
};

/* The size of a member of a set: `a`, `\]`, `[:alpha:]`, `[=a=]` or `[.a.]`. */
static size_t member_bytes(const char *text)
{
	if (text[0] == '[' && text[1] && strchr(":=.", text[1])) {
		const char *end = strstr(text + 2, (char[]){ text[1], ']', 0 });

		if (end)
			return end + 2 - text;
	}
	return text[0] == '\\' && text[1] ? 2 : 1;
}

/* Returns how many bytes at the start of `pattern` match one byte of a path. */
static size_t step_bytes(const char *pattern)
{
	if (pattern[0] != '[')
		return member_bytes(pattern);

	size_t first = pattern[1] == '!' || pattern[1] == '^' ? 2 : 1;
	for (size_t at = first; pattern[at]; at += member_bytes(pattern + at))
		if (pattern[at] == ']' && at > first)
			return at + 1;
	return 1;
}

static int find_takes(struct step *step, const char *pattern, size_t size)
{
	char *part = strndup(pattern, size);

	if (!part)
		return -ENOMEM;
	for (unsigned byte = 1; byte <= UCHAR_MAX; byte++)
		step->takes[byte] =
			!fnmatch(part, (char[]){ (char)byte, 0 }, 0);
	free(part);
	return 0;
}

int globs_add(struct globs *globs, const char *pattern)
{
	struct step step = { .starts_path = true,
			     .starts_name = pattern[0] != '/' };

	for (pattern += pattern[0] == '/'; *pattern;) {
		size_t size = step_bytes(pattern);

		step.kind = *pattern == '*' ? STEP_STAR : STEP_BYTE;
		if (find_takes(&step, pattern, size) ||
		    array_add(&globs->steps, &step, sizeof(step)))
			return -ENOMEM;
		step = (struct step){ 0 };
		pattern += size;
	}
	step.kind = STEP_END;
	return array_add(&globs->steps, &step, sizeof(step));
}

/* A star may match nothing, so reaching it also reaches the next step. */
static void pass_stars(const struct globs *globs, bool *reached)
{
	const struct step *steps = globs->steps.items;

	for (size_t i = 1; i < globs->steps.count; i++)
		reached[i] |= reached[i - 1] && steps[i - 1].kind == STEP_STAR;
}

static void advance(const struct globs *globs, bool *reached,
		    unsigned char byte)
{
	const struct step *steps = globs->steps.items;
	bool arrives = false;

	for (size_t i = 0; i < globs->steps.count; i++) {
		bool was_reached = reached[i],
		     is_star = steps[i].kind == STEP_STAR;

		reached[i] = arrives || (was_reached && is_star);
		arrives = is_star ? reached[i]
				  : was_reached && steps[i].takes[byte];
	}
}

/* Makes the level of `depth` the last, as a copy of the one above it. */
static bool *open_level(struct globs *globs, size_t depth)
{
	struct array *levels = &globs->levels;
	size_t size = globs->steps.count;
	bool *level = calloc(size, sizeof(*level));

	assert(depth && depth - 1 <= levels->count);
	if (!level)
		return NULL;
	if (depth > 1)
		memcpy(level, (bool *)levels->items + (depth - 2) * size, size);
	levels->count = depth - 1;

	int err = array_add(levels, level, size);
	free(level);
	return err ? NULL : (bool *)levels->items + (depth - 1) * size;
}

int globs_match(struct globs *globs, size_t depth, const char *name)
{
	const struct step *steps = globs->steps.items;
	size_t count = globs->steps.count;

	if (!count)
		return 0;

	bool *reached = open_level(globs, depth);
	if (!reached)
		return -ENOMEM;
	advance(globs, reached, '/');
	for (size_t i = 0; i < count; i++)
		reached[i] |= depth == 1 ? steps[i].starts_path
					 : steps[i].starts_name;
	pass_stars(globs, reached);
	for (; *name; name++)
		advance(globs, reached, *name);
	for (size_t i = 0; i < count; i++)
		if (reached[i] && steps[i].kind == STEP_END)
			return 1;
	return 0;
}

void globs_release(struct globs *globs)
{
	free(globs->steps.items);
	free(globs->levels.items);
}
