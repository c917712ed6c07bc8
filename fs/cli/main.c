/* Finds the command that the arguments name, and runs it. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fs/cli/commands.h"
#include "gpu/helper.h"

enum { WORD_MAX = 32, TYPOS_MAX = 2 };

struct name {
	const char *word;
	const struct command *command;
};

#define COMMAND_ADDRESS(name) &command_##name,
#define NAME_ENTRY(word, name) { word, &command_##name },

/* clang-format off */
static const struct command *const commands[] = {
	COMMANDS(COMMAND_ADDRESS) NULL
};
static const struct name helpers[] = { HELPERS(NAME_ENTRY) { 0 } };
/* clang-format on */

static const struct command *find_command(const char *word)
{
	if (!strcasecmp(word, "umount"))
		word = "unmount";
	for (const struct command *const *at = commands; *at; at++)
		if (!strcasecmp(word, (*at)->name))
			return *at;
	return NULL;
}

static const struct command *find_helper(const char *program)
{
	for (const struct name *at = helpers; at->word; at++)
		if (!strcmp(program, at->word))
			return at->command;
	return NULL;
}

/* The edit distance. Swapping two neighbours counts as one typo. */
static size_t count_typos(const char *typed, const char *name)
{
	size_t rows = strnlen(typed, WORD_MAX);
	size_t columns = strnlen(name, WORD_MAX);
	size_t cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= WORD_MAX; i++)
		cost[i][0] = cost[0][i] = i;
	for (size_t i = 1; i <= rows; i++) {
		int letter = tolower((unsigned char)typed[i - 1]);

		for (size_t j = 1; j <= columns; j++) {
			size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			bool differs = letter != name[j - 1];

			best = MIN(best, cost[i - 1][j - 1] + differs);
			if (i > 1 && j > 1 && letter == name[j - 2] &&
			    tolower((unsigned char)typed[i - 2]) == name[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

static const char *suggest(const char *typed)
{
	static const char *const synonyms[][2] = {
		{ "check", "verify" },
		{ "fsck", "verify" },
		{ "scrub", "verify" },
		{ "repair", "verify --repair" },
		{ "create", "init" },
		{ "mkfs", "init" },
		{ "decompress", "uncompress" },
		{ "prune", "backups --prune" },
		{ "info", "stats" },
		{ "du", "stats" },
		{ "health", "status" },
	};
	size_t length = strlen(typed), fewest = TYPOS_MAX + 1;
	const char *nearest = NULL;

	for (size_t i = 0; i < ARRAY_COUNT(synonyms); i++)
		if (!strcasecmp(typed, synonyms[i][0]))
			return synonyms[i][1];
	for (const struct command *const *at = commands; *at; at++) {
		const char *name = (*at)->name;
		bool begins = length > 1 && !strncasecmp(typed, name, length);
		size_t typos = begins ? 0 : count_typos(typed, name);

		if (typos < fewest ||
		    (begins && strlen(name) < strlen(nearest))) {
			fewest = typos;
			nearest = name;
		}
	}
	return nearest;
}

static int refuse_unknown(const char *word)
{
	const char *nearest = suggest(word);

	if (word[0] == '-')
		cli_fail("the command comes before '%s'; see 'pleatfs --help'",
			 word);
	else if (nearest)
		cli_fail("unknown command '%s'; did you mean '%s'?", word,
			 nearest);
	else
		cli_fail("unknown command '%s'; see 'pleatfs --help'", word);
	return EXIT_USAGE;
}

static void print_overview(FILE *out)
{
	fputs("usage: pleatfs COMMAND [ARGUMENTS]\n\n"
	      "Mounts a directory as a compressed read-write filesystem.\n\n"
	      "Commands:\n",
	      out);
	for (const struct command *const *at = commands; *at; at++)
		fprintf(out, "  %-12s%s\n", (*at)->name, (*at)->summary);
	fputs("\nOptions:\n"
	      "  -h, --help  show this, or after a command, its own help\n"
	      "  --version   show the version\n\n"
	      "Example:\n"
	      "  pleatfs compress ~/data\n",
	      out);
}

/* A command fails if its output could not be written, whatever it returned. */
static int check_output(int status, int failure_status)
{
	int err = fflush(stdout) ? errno : 0;

	if (!ferror(stdout))
		return status;
	cli_fail("cannot write the output%s%s", err ? ": " : "",
		 err ? strerror(err) : "");
	return MAX(status, MAX(failure_status, EXIT_FAILURE));
}

static int print_help(const char *prefix, const char *name,
		      const struct command *command)
{
	printf("usage: %s%s%s%s\n\n%s\n\n%s", prefix, name,
	       command->arguments[0] ? " " : "", command->arguments,
	       command->summary, command->help);
	return check_output(0, command->failure_status);
}

static bool is_help_option(const char *word)
{
	return !strcasecmp(word, "--help") || !strcmp(word, "-h");
}

static bool asks_for_help(int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		if (is_help_option(argv[i]))
			return true;
	return false;
}

static int run(const struct command *command, int argc, char **argv)
{
	/* Messages then name the command itself, however it was spelled. */
	argv[0] = (char *)command->name;
	return check_output(command->run(argc, argv), command->failure_status);
}

static int run_help(int argc, char **argv)
{
	if (argc < 2 || is_help_option(argv[1])) {
		print_overview(stdout);
		return check_output(0, 0);
	}

	const struct command *command = find_command(argv[1]);
	if (!command)
		return refuse_unknown(argv[1]);
	return print_help("pleatfs ", command->name, command);
}

static int run_command_line(int argc, char **argv)
{
	if (argc < 1) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	if (is_help_option(argv[0]) || !strcasecmp(argv[0], "help"))
		return run_help(argc, argv);
	if (!strcasecmp(argv[0], "--version") || !strcmp(argv[0], "-V") ||
	    !strcasecmp(argv[0], "version")) {
		puts("pleatfs " PLEATFS_VERSION);
		return check_output(0, 0);
	}

	const struct command *command = find_command(argv[0]);
	if (!command)
		return refuse_unknown(argv[0]);
	if (asks_for_help(argc, argv))
		return print_help("pleatfs ", command->name, command);
	return run(command, argc, argv);
}

/* Raises the limit on open files and tunes malloc, for work on a store. */
static void tune_process(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/*
	 * Keep large buffers on the heap. They are allocated and freed for
	 * every batch, and mapping them each time would be slow. A whole pack
	 * is mapped, since each arena would otherwise keep several.
	 */
	mallopt(M_MMAP_THRESHOLD, 8 * MIB);
	mallopt(M_TRIM_THRESHOLD, 16 * MIB);
	mallopt(M_ARENA_MAX, 4);
}

/*
 * If a standard descriptor were closed, a file of the store could be opened in
 * its place, and log messages would overwrite it.
 */
static void fill_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY);
}

int main(int argc, char **argv)
{
	const char *program = program_invocation_short_name;
	const struct command *helper = find_helper(program);

	fill_standard_descriptors();
	gpu_helper_enter(argc, argv);
	tune_process();
	if (!helper)
		return run_command_line(argc - 1, argv + 1);
	if (asks_for_help(argc, argv))
		return print_help("", program, helper);
	return run(helper, argc, argv);
}
