/* Finds the command that the arguments name, and runs it. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "fs/cli/commands.h"

#define COMMAND_ADDRESS(name) &command_##name,
static const struct command *const commands[] = { COMMANDS(COMMAND_ADDRESS)
							  NULL };

static bool asks_for_help(int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
			return true;
	return false;
}

static int run(const struct command *command, int argc, char **argv)
{
	if (!asks_for_help(argc, argv))
		return command->run(argc, argv);
	printf("usage: pleatfs %s %s\n\n%s\n\n%s", command->name,
	       command->arguments, command->summary, command->help);
	return 0;
}

int main(int argc, char **argv)
{
	for (const struct command *const *at = commands; argc > 1 && *at; at++)
		if (!strcasecmp(argv[1], (*at)->name))
			return run(*at, argc - 1, argv + 1);
	cli_fail("no such command");
	return EXIT_USAGE;
}
