#include "fs/cli/cli.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cli_fail(const char *format, ...)
{
	struct why why;
	va_list args;

	va_start(args, format);
	vsnprintf(why.text, sizeof(why.text), format, args);
	va_end(args);
	log_line(LOG_ERR, "%s", why.text);
	return EXIT_FAILURE;
}

int cli_usage(const char *command, const char *format, ...)
{
	struct why why;
	va_list args;

	va_start(args, format);
	vsnprintf(why.text, sizeof(why.text), format, args);
	va_end(args);
	log_line(LOG_ERR, "%s; see 'pleatfs %s --help'", why.text, command);
	return EXIT_USAGE;
}

/*
 * Lowers the case of an option's name and turns '_' into '-', leaving its value
 * alone. Returns whether anything changed.
 */
static bool tidy_option_name(char *word)
{
	bool changed = false;

	for (; *word && *word != '='; word++) {
		int tidy = *word == '_' ? '-' : tolower((unsigned char)*word);

		changed |= (char)tidy != *word;
		*word = (char)tidy;
	}
	return changed;
}

int cli_option(int argc, char **argv, const char *letters,
	       const struct option *options)
{
	int option = getopt_long(argc, argv, letters, options, NULL);

	/*
	 * Try an unknown long option again in its tidy spelling. This cannot be
	 * done up front, because a word that looks like an option may be
	 * another option's value.
	 */
	if (option == '?' && !optopt && tidy_option_name(argv[optind - 1])) {
		optind--;
		option = getopt_long(argc, argv, letters, options, NULL);
	}
	const char *word = argv[optind - 1];

	if (option == ':')
		cli_usage(argv[0], "option '%s' needs a value", word);
	else if (option == '?' && optopt && strncmp(word, "--", 2) != 0)
		cli_usage(argv[0], "unknown option '-%c'", optopt);
	else if (option == '?')
		cli_usage(argv[0], "unknown option '%s'", word);
	return option == ':' ? '?' : option;
}

int cli_json_option(int argc, char **argv, bool *out)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	int option;

	*out = false;
	while ((option = cli_option(argc, argv, ":", options)) == 'j')
		*out = true;
	return option == -1 ? 0 : EXIT_USAGE;
}

int cli_operands(int argc, char **argv, int count)
{
	if (argc - optind < count)
		return cli_usage(argv[0], "an argument is missing");
	if (argc - optind > count)
		return cli_usage(argv[0], "unexpected argument '%s'",
				 argv[optind + count]);
	return 0;
}

int cli_number(const char *command, const char *option, int least, int most,
	       int *out)
{
	char *end = NULL;
	long value = strtol(optarg, &end, 10);

	if (end == optarg || *end || value < least || value > most)
		return cli_usage(command,
				 "%s takes a number from %d to %d, not '%s'",
				 option, least, most, optarg);
	*out = (int)value;
	return 0;
}

void cli_print_bar(FILE *out, double part)
{
	for (int i = 0; i < BAR_COLUMNS; i++)
		fputc(i + 0.5 < part * BAR_COLUMNS ? '#' : '.', out);
}

void cli_print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
}
