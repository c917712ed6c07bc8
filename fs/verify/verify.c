#include "fs/verify/verify.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/verify/repair.h"

int verify_contents(const struct check *check, struct codec *codec)
{
	struct array bad = { 0 };
	int err = verify_pages(check, codec, &bad);

	if (!err)
		err = verify_name_damage(check, &bad, SIZE_MAX);
	free(bad.items);
	return err;
}

/*
 * Checks the store. If a repair is going to follow, the pages are checked after
 * that instead.
 */
static int inspect(const char *path, struct check check, struct codec *codec,
		   bool may_repair, struct why *why)
{
	const struct store_options options = { .purpose = "verify",
					       .read_only = true,
					       .salvage = true };
	struct store *store;
	struct meta *meta;
	int err = store_open(path, &options, &store, why);

	if (err)
		return err;
	check.store = store;
	err = verify_structures(&check, &meta);
	if (!err && codec && !check.findings->counts[PART_DATABASE] &&
	    !(may_repair && findings_have_problems(check.findings)))
		err = verify_contents(&check, codec);
	meta_close(meta);
	store_close(store);
	return err;
}

static int refuse_network(const char *path, struct why *why)
{
	int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd < 0)
		return -errno;

	int err = store_refuse_network(fd, path, why);
	close(fd);
	return err;
}

static int run(const char *path, const struct verify_options *options,
	       struct codec *codec, const struct check *check, struct why *why)
{
	enum repair_mode mode = options->repair;
	struct findings *findings = check->findings;
	int err = inspect(path, *check, codec, mode != REPAIR_NOTHING, why);

	if (err || mode == REPAIR_NOTHING || !findings_have_problems(findings))
		return err;
	err = options->allow_network || options->dry_run
		      ? 0
		      : refuse_network(path, why);
	if (err)
		return err;

	struct why refusal = { "" };
	findings_forget_problems(findings);
	err = repair_store(path, &(struct repair_options){ mode, codec },
			   *check, &refusal);
	if (err == -EUCLEAN)
		return findings_add_problem(findings, PART_DATABASE, "%s",
					    refusal.text);
	if (err)
		return why_set(why, err, "%s", refusal.text);
	if (findings->dry_run)
		return 0;
	err = findings_mark_repaired(findings);
	return err ? err : inspect(path, *check, codec, false, why);
}

static int run_and_record(const char *path,
			  const struct verify_options *options,
			  struct codec *codec, const struct check *check,
			  struct why *why)
{
	int fd = options->leaves_record || options->dry_run
			 ? -1
			 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct health_log *log = fd < 0 ? NULL : health_log_new(fd, true, NULL);
	uint64_t before = log ? verify_count_recorded(log) : 0;
	int err = run(path, options, codec, check, why);

	if (!err && log)
		verify_record(log, check->findings, !options->skip_pages,
			      before);
	health_log_free(log);
	if (fd >= 0)
		close(fd);
	return err;
}

int verify_store(const char *path, const struct verify_options *options,
		 struct job_progress *progress, json_t **result_out,
		 struct why *why)
{
	struct codec *codec = NULL;
	struct findings findings;
	const struct check check = { .progress = progress,
				     .findings = &findings };
	int err = findings_init(&findings);

	why->text[0] = '\0';
	findings.dry_run = options->dry_run;
	if (!err && !options->skip_pages)
		err = codec_open(&options->codec, &codec, why);
	if (!err)
		err = run_and_record(path, options, codec, &check, why);
	if (!err) {
		*result_out = findings_to_json(&findings);
		err = *result_out ? 0 : -ENOMEM;
	}
	codec_close(codec);
	findings_release(&findings);
	if (!err || why->text[0])
		return err;
	if (err == -EINTR)
		return why_set(why, err, "interrupted; nothing is harmed");
	if (err == -EACCES)
		return why_set(why, err,
			       "cannot verify %s: permission denied; every file"
			       " in a store must belong to the store's owner",
			       path);
	return why_set(why, err, "cannot verify %s: %s", path, strerror(-err));
}
