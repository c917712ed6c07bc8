/*
 * The unit with which a user's systemd mounts a folder at login. It is the
 * shipped pleatfs@.service, with the folder's own paths.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unistr.h>

#include "base/text.h"
#include "fs/inplace/unit_template.h"
#include "fs/inplace/work.h"

#define WANTS_DIR "default.target.wants"

/* Those of "systemd/user", and ".config". */
enum { UNIT_LEVELS = 3 };

static char *config_path(const char *dir, const char *name)
{
	char *rest = name ? text_format("systemd/user/%s%s", dir, name) : NULL;
	char *path = rest ? folder_home_path("XDG_CONFIG_HOME", ".config", rest)
			  : NULL;

	free(rest);
	return path;
}

static char *own_path(const struct folder *folder, const char *dir)
{
	char *name = text_format("pleatfs-%s.service", folder_id(folder).text);
	char *path = config_path(dir, name);

	free(name);
	return path;
}

char *unit_path(const struct folder *folder)
{
	return own_path(folder, "");
}

/* The link that `systemctl --user enable pleatfs@NAME` makes for ~/NAME. */
static char *instance_link(const struct folder *folder)
{
	const char *home = getenv("HOME");
	char *name = NULL;
	size_t size;

	if (!home || !folder_path_is_within(folder->dir, home) ||
	    !folder->dir[strlen(home)])
		return NULL;

	const char *start = folder->dir + strlen(home) + 1;
	FILE *out = open_memstream(&name, &size);
	if (!out)
		return NULL;
	fputs("pleatfs@", out);
	for (const char *at = start; *at; at++) {
		unsigned char byte = *at;

		if (isalnum(byte) || strchr(at == start ? ":_/" : ":_/.", byte))
			fputc(byte == '/' ? '-' : byte, out);
		else
			fprintf(out, "\\x%02x", byte);
	}
	fputs(".service", out);
	fclose(out);

	char *path = config_path(WANTS_DIR "/", name);
	free(name);
	return path;
}

static bool exists(const char *path)
{
	struct stat status;

	return path && !lstat(path, &status);
}

char *unit_find(const struct folder *folder)
{
	char *own = own_path(folder, WANTS_DIR "/");
	char *path = exists(own) ? unit_path(folder) : instance_link(folder);

	free(own);
	if (exists(path))
		return path;
	free(path);
	return NULL;
}

/*
 * systemd.syntax(7) has the escapes. In a program's path, '$' is no variable.
 */
static void put_word(FILE *out, const char *word, bool is_program)
{
	bool is_utf8 = !u8_check((const uint8_t *)word, strlen(word));

	fputc('"', out);
	for (const unsigned char *at = (const void *)word; *at; at++) {
		if (*at == '%' || (*at == '$' && !is_program))
			fprintf(out, "%c%c", *at, *at);
		else if (*at == '"' || *at == '\\')
			fprintf(out, "\\%c", *at);
		else if (iscntrl(*at) || (!isascii(*at) && !is_utf8))
			fprintf(out, "\\x%02x", *at);
		else
			fputc(*at, out);
	}
	fputc('"', out);
}

/* For a setting that has no quotes or escapes. */
static void put_text(FILE *out, const char *text)
{
	for (; *text; text++)
		if (*text == '%')
			fputs("%%", out);
		else
			fputc(*text, out);
}

static void put_description(FILE *out, const struct folder *folder)
{
	char shown[TEXT_ESCAPED_BYTES(PATH_MAX)];

	text_escape(shown, sizeof(shown), folder->dir);
	fputs("Description=pleatfs mount of the folder ", out);
	put_text(out, shown);
	fputs(", made by pleatfs compress\n", out);
	/* The mount may have outlived the last login. */
	if (strcmp(shown, folder->dir) != 0 ||
	    strchr(" \\", shown[strlen(shown) - 1]))
		return;
	fputs("ConditionPathIsMountPoint=!", out);
	put_text(out, shown);
	fputc('\n', out);
}

static bool starts(const char *line, const char *prefix)
{
	return !strncmp(line, prefix, strlen(prefix));
}

static void put_line(FILE *out, const char *line, const char *program,
		     const struct folder *folder)
{
	bool is_start = starts(line, "ExecStart=");

	if (starts(line, "Description=")) {
		put_description(out, folder);
	} else if (is_start || starts(line, "ExecStop=")) {
		fputs(is_start ? "ExecStart=" : "ExecStop=-", out);
		put_word(out, program, true);
		fputs(is_start ? " mount " : " unmount", out);
		if (is_start)
			put_word(out, folder->store, false);
		fputc(' ', out);
		put_word(out, folder->dir, false);
		fputc('\n', out);
	} else if (line[0] != '#') {
		fprintf(out, "%s\n", line);
	}
}

static int write_unit(const struct folder *folder, const char *path)
{
	char lines[] = UNIT_TEMPLATE, *rest = lines, *text = NULL;
	char program[PATH_MAX];
	size_t size = 0;

	if (!realpath("/proc/self/exe", program))
		return -errno;

	FILE *out = open_memstream(&text, &size);
	if (!out)
		return -ENOMEM;
	while (rest && *rest)
		put_line(out, strsep(&rest, "\n"), program, folder);

	int err = ferror(out) | fclose(out) ? -ENOMEM : 0;
	if (!err)
		err = folder_make_parents(path)
			      ?: automount_write(path, text, size);
	free(text);
	return err;
}

int unit_enable(const struct folder *folder)
{
	char *path = unit_path(folder), *link = own_path(folder, WANTS_DIR "/");
	int err = path && link ? write_unit(folder, path) : -ENOMEM;

	if (!err)
		err = folder_make_link(path, link);
	free(path);
	free(link);
	return err;
}

int unit_disable(const struct folder *folder)
{
	char *paths[] = { instance_link(folder),
			  own_path(folder, WANTS_DIR "/"), unit_path(folder) };
	int levels = UNIT_LEVELS - (getenv("XDG_CONFIG_HOME") != NULL), err = 0;

	for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
		bool is_link = i + 1 < ARRAY_COUNT(paths);

		if (!err && exists(paths[i]))
			err = folder_remove_pruning(paths[i], levels + is_link);
		free(paths[i]);
	}
	return err;
}
