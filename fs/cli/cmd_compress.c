#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "fs/cli/commands.h"
#include "fs/cli/estimate_print.h"
#include "fs/cli/inplace_run.h"
#include "fs/cli/progress.h"
#include "fs/store/reserve.h"

enum wish { WISH_ASK, WISH_YES, WISH_NO };

struct run {
	struct inplace_request request;
	struct job_progress watched;
	struct progress *progress;
	enum wish automount;
	bool as_json;
	struct folder folder;
	char *options;
};

static int add_options(struct run *run, const char *more)
{
	char *all = text_format("%s%s%s", run->options ?: "",
				run->options ? "," : "", more);
	struct why why;

	free(run->options);
	run->request.options = run->options = all;
	if (!all)
		return cli_fail("out of memory");
	return inplace_check_options(all, &why)
		       ? cli_usage("compress", "%s", why.text)
		       : 0;
}

static int read_arguments(int argc, char **argv, struct run *run)
{
	static const struct option options[] = {
		{ "automount", no_argument, NULL, 'a' },
		{ "no-automount", no_argument, NULL, 'n' },
		{ "options", required_argument, NULL, 'o' },
		{ "private", no_argument, NULL, 'p' },
		{ "force", no_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	int option;

	while ((option = cli_option(argc, argv, ":o:", options)) != -1) {
		if (option == '?' ||
		    (option == 'o' && add_options(run, optarg)))
			return EXIT_USAGE;
		if (option == 'a' || option == 'n')
			run->automount = option == 'a' ? WISH_YES : WISH_NO;
		run->request.is_private |= option == 'p';
		run->request.force |= option == 'f';
		run->as_json |= option == 'j';
	}
	run->request.dir = argv[optind];
	return cli_operands(argc, argv, 1);
}

static void show_estimate(void *arg, const json_t *estimate)
{
	struct run *run = arg;

	progress_end(run->progress);
	estimate_print_sizes(estimate);
	putchar('\n');
	fflush(stdout);
	run->progress = progress_start(&run->watched);
}

static void print_saving(const json_t *result)
{
	json_int_t plain = job_number(result, "plain_bytes");
	json_int_t saved = job_number(result, "saved_bytes");

	if (!json_object_get(result, "store_bytes")) {
		printf("%s is compressed and mounted already.\n",
		       job_string(result, "dir"));
		return;
	}
	printf("%s is compressed, and mounted from %s.\n",
	       job_string(result, "dir"), job_string(result, "store"));
	printf("Its %s now take %s, with a reserve of %s: ",
	       size_format(plain).text,
	       size_format(job_number(result, "store_bytes")).text,
	       size_format(RESERVE_BYTES).text);
	if (saved > 0)
		printf("saved %s (%.0f%%).\n", size_format(saved).text,
		       100 * (double)saved / (double)plain);
	else
		puts("saved nothing so far.");
}

static const char *occasion(void)
{
	return geteuid() ? "login" : "boot";
}

/* Reading from the terminal would then stop the command. */
static bool is_in_background(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

static bool is_wanted(const struct run *run)
{
	char answer[16];

	if (run->automount != WISH_ASK)
		return run->automount == WISH_YES;
	if (run->as_json || !isatty(STDIN_FILENO) || !isatty(STDERR_FILENO) ||
	    is_in_background())
		return false;
	fflush(stdout);
	fprintf(stderr, "Mount it again at every %s? [Y/n] ", occasion());
	return fgets(answer, sizeof(answer), stdin) &&
	       strchr("Yy\n", answer[strspn(answer, " ")]);
}

static void advise(const struct run *run, const struct why *obstacle,
		   json_t *result)
{
	const struct shell_word dir = folder_quote(run->folder.dir);
	const struct shell_word store = folder_quote(run->folder.store);
	json_t *notes = json_object_get(result, "notes");
	struct why note;

	if (obstacle->text[0])
		why_set(&note, 0,
			"it cannot be mounted at %s for you, as %s; after a"
			" restart, or from %s, run: pleatfs mount %s %s",
			occasion(), obstacle->text,
			geteuid() ? "~/.profile" : "a boot script", store.text,
			dir.text);
	else
		why_set(&note, 0,
			"after a restart, run: pleatfs mount %s %s; to have"
			" that done at every %s, run: pleatfs compress"
			" --automount %s",
			store.text, dir.text, occasion(), dir.text);
	json_array_append_new(notes, job_text(note.text));
}

static void arrange_mounts(const struct run *run, json_t *result)
{
	const struct folder *folder = &run->folder;
	bool has_new_options = run->options || run->request.is_private;
	char *file = automount_find(folder);
	struct why obstacle = { "" };

	/*
	 * Root's line in fstab repeats the options, and a user's unit does not.
	 */
	if (!automount_check(folder, &obstacle) &&
	    (file ? has_new_options && !geteuid() : is_wanted(run)))
		automount_enable(folder, &obstacle);
	free(file);
	file = automount_find(folder);
	json_object_set_new(result, "automount",
			    file ? job_text(file) : json_null());
	if (!file)
		advise(run, &obstacle, result);
	else if (!run->as_json)
		printf("It is mounted at every %s, by %s.\n", occasion(),
		       job_string(result, "automount"));
	free(file);
}

static int compress(struct run *run)
{
	json_t *result = NULL;
	struct why why;

	run->request.progress = &run->watched;
	run->request.show_estimate = run->as_json ? NULL : show_estimate;
	run->request.arg = run;
	run->progress = progress_start(&run->watched);

	int err = inplace_compress(&run->request, &run->folder, &result, &why);
	progress_end(run->progress);
	if (!err && !run->as_json)
		print_saving(result);
	if (!err)
		arrange_mounts(run, result);
	return inplace_report(result, run->as_json, err, &why);
}

static int run_command(int argc, char **argv)
{
	struct run run = { .automount = WISH_ASK };
	int status = read_arguments(argc, argv, &run) ?: compress(&run);

	free(run.options);
	return status;
}

/* clang-format off */
const struct command command_compress = {
	.name = "compress",
	.arguments = "[OPTIONS] DIR",
	.summary = "Compress a folder in place.",
	.help =
	"It moves the files into the store DIR.pleatfs, and mounts that on DIR. It\n"
	"needs little free space. After an interruption, run it again to finish, or\n"
	"run 'pleatfs uncompress' to go back.\n\n"
	"Options:\n"
	"  --automount         mount it again at every login, or for root at boot\n"
	"  --no-automount      do not ask about that\n"
	"  -o, --options LIST  mount options to keep, such as codec=zstd\n"
	"  --private           let no other user in, even if they could reach DIR\n"
	"  --force             go on if files would lose chattr flags or hard links to\n"
	"                      outside DIR, or if free space seems short\n"
	"  --json              print JSON, and ask nothing\n\n"
	"Example:\n"
	"  pleatfs compress --automount ~/data\n",
	.run = run_command,
};
/* clang-format on */
