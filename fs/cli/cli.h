/* What the commands share: arguments in, text or JSON out. */
#ifndef FS_CLI_CLI_H
#define FS_CLI_CLI_H

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/log.h"
#include "base/size.h"

enum { EXIT_USAGE = 2 };

/* The exit statuses that mount(8) and umount(8) expect of their helpers. */
enum { HELPER_EXIT_USAGE = 1, HELPER_EXIT_FAILURE = 32 };

struct command {
	const char *name;
	const char *arguments; /* "[--json] TARGET" */
	const char *summary;   /* one line */
	const char *help;      /* the options, then an example */
	/* argv[0] is the command's name. Returns the exit status. */
	int (*run)(int argc, char **argv);
	/* The status when stdout cannot be written, if not EXIT_FAILURE. */
	int failure_status;
};

/* Prints one line on stderr and returns EXIT_FAILURE. */
PRINTF_LIKE(1, 2) int cli_fail(const char *format, ...);

/* Prints one line that points to `--help`, and returns EXIT_USAGE. */
PRINTF_LIKE(2, 3) int cli_usage(const char *command, const char *format, ...);

/*
 * Like getopt_long(), but it reports a bad option itself and then returns '?'.
 * Long options may be in any letter case. `letters` must start with ':'. main()
 * has already handled `--help`.
 */
int cli_option(int argc, char **argv, const char *letters,
	       const struct option *options);

/*
 * Parses options for a command that takes only `--json`. Returns 0, or
 * EXIT_USAGE.
 */
int cli_json_option(int argc, char **argv, bool *out);

/*
 * Returns 0 if exactly `count` operands follow the options. Otherwise it prints
 * a message and returns EXIT_USAGE.
 */
int cli_operands(int argc, char **argv, int count);

/*
 * Parses `optarg`, the value of `option`, as a number in a range. Returns 0, or
 * prints a message and returns EXIT_USAGE.
 */
int cli_number(const char *command, const char *option, int least, int most,
	       int *out);

enum { BAR_COLUMNS = 20 };

/* Prints a bar that is filled to `part`, from 0 to 1. */
void cli_print_bar(FILE *out, double part);

/* Prints `value` and a newline on stdout. */
void cli_print_json(const json_t *value);

#endif
