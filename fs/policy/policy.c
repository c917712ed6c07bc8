#include "fs/policy/policy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/files/files.h"
#include "fs/scan/scan.h"

struct work {
	struct job *job;
	struct stat target;
	struct policy_change change;
	json_int_t cap_bytes; /* -1 to leave it */
	uint64_t refused_files;
};

/* Follows `path` from the job's target, and no symlink on the way. */
static int find_target(struct work *work, char *path)
{
	struct job *job = work->job;
	int err = files_stat(job->volume, job->ino, &work->target);

	while (!err && path) {
		const char *name = strsep(&path, "/");

		if (*name)
			err = files_lookup(job->volume, work->target.st_ino,
					   name, &work->target);
		if (err)
			return why_set(&job->why, err,
				       "cannot find %s in the store: %s", name,
				       strerror(-err));
	}
	if (err || S_ISDIR(work->target.st_mode) ||
	    S_ISREG(work->target.st_mode))
		return err;
	return why_set(&job->why, -EINVAL,
		       "only a directory or a regular file has a policy");
}

static int refuse(struct job *job)
{
	return why_set(&job->why, -EPERM,
		       "permission denied: only a file's owner and root may"
		       " change its policy");
}

/*
 * The top directory stands for the store. Its own policy, which it can have
 * from an import, would hide the new default, and so would those of the files
 * below it. They all lose the settings in question.
 */
static int change_default(struct work *work)
{
	struct job *job = work->job;
	struct policy_change *change = &work->change;

	if (!job->caller.trusted && job->caller.uid != work->target.st_uid)
		return refuse(job);

	int err = volume_change_policy(job->volume, &change->values,
				       change->settings);
	change->values = (struct policy){ 0 };

	struct policy_change as_owner = *change;
	as_owner.uid = work->target.st_uid;
	return err ?: files_policy_change(job->volume, ROOT_INO, &as_owner);
}

static int change_entry(struct work *work, struct tree_cursor *at)
{
	struct job *job = work->job;

	if (job->progress.stop)
		return why_set(&job->why, -EINTR,
			       "interrupted; only some files have the new"
			       " policy, so run it again");
	at->prune =
		S_ISDIR(at->inode.mode) &&
		!caller_may(&job->caller, job->volume, &at->inode, R_OK | X_OK);
	if (!at->depth)
		return 0;

	int err =
		files_policy_change(job->volume, at->inode.ino, &work->change);
	work->refused_files += err == -EPERM || at->prune;
	return err == -EPERM || err == -ESTALE ? 0 : err;
}

static int change_tree(struct work *work)
{
	struct volume *volume = work->job->volume;
	struct volume_view view;
	int err = volume_view_open(volume, false, &view);

	if (err)
		return err;

	struct tree_cursor at = { .db = view.db, .top = work->target.st_ino };
	job_begin_step(&work->job->progress, "changing", 0);
	while (!err && (err = tree_cursor_next(&at)) > 0)
		err = change_entry(work, &at);
	tree_cursor_end(&at);
	volume_view_close(volume, &view);
	return err ?: volume_sync(volume);
}

/* The cap protects the host, so the owner of the top directory has no say. */
static int change_cap(struct work *work)
{
	struct job *job = work->job;

	if (work->target.st_ino != ROOT_INO)
		return why_set(&job->why, -EINVAL,
			       "only a whole store has a size; name the store"
			       " or its mountpoint");
	if (!job->caller.trusted)
		return why_set(&job->why, -EPERM,
			       "permission denied: only the store's owner and"
			       " root may change its size");
	return volume_store_cap(job->volume, work->cap_bytes);
}

static int apply(struct work *work, bool recursive)
{
	struct job *job = work->job;
	const struct store *store = volume_store(job->volume);
	uint64_t ino = work->target.st_ino;

	if (store->read_only)
		return why_set(&job->why, -EROFS,
			       "%s is mounted read-only; unmount it, or mount"
			       " it read-write",
			       store->path);

	/* This comes first, since it may make the room for the rest. */
	int err = work->cap_bytes < 0 ? 0 : change_cap(work);
	if (err || !work->change.settings)
		return err;

	err = ino == ROOT_INO
		      ? change_default(work)
		      : files_policy_change(job->volume, ino, &work->change);
	if (err == -EPERM)
		return refuse(job);
	if (!err)
		err = volume_sync(job->volume);
	return err || !recursive ? err : change_tree(work);
}

/* Returns the layer that each setting comes from. */
static json_t *describe_sources(const struct policy *own,
				const struct volume_policies *policies)
{
	json_t *sources = json_object();

	for (int setting = 0; setting < POLICY_SETTINGS; setting++) {
		const char *source = "default";

		if (policy_settings(own) & 1U << setting)
			source = "file";
		else if (policy_settings(&policies->mount) & 1U << setting)
			source = "mount";
		else if (policy_settings(&policies->stored) & 1U << setting)
			source = "store";
		json_object_set_new(sources, policy_setting_name(setting),
				    json_string(source));
	}
	return sources;
}

static int describe_cap(struct job *job)
{
	struct cap cap = volume_get_cap(job->volume);
	const char *source = cap.stored_bytes ? "store" : "default";

	return json_object_set_new(
		       json_object_get(job->result, "sources"), "size",
		       json_string(cap.is_from_mount ? "mount" : source)) ||
			       json_object_set_new(
				       job->result, "size_bytes",
				       cap.bytes
					       ? json_integer(
							 (json_int_t)cap.bytes)
					       : json_null())
		       ? -ENOMEM
		       : 0;
}

static int describe(struct work *work)
{
	static const struct policy built_in = { .codec = POLICY_CODEC_AUTO,
						.level = POLICY_OPTIMIZE_LEVEL,
						.age_s = POLICY_AGE_OFF,
						.solid = POLICY_SOLID_ALLOW };
	struct job *job = work->job;
	struct volume_policies policies;
	struct policy own;
	int err = files_policy_get(job->volume, work->target.st_ino, &own);

	if (err)
		return err;
	volume_get_policies(job->volume, &policies);

	struct policy kept = work->target.st_ino == ROOT_INO
				     ? policy_over(&own, &policies.stored)
				     : own;
	/* The option optimize=off stops the optimizer for every file. */
	if (policies.mount.age_s == POLICY_AGE_OFF)
		own.age_s = 0;

	struct policy set = policy_over(&own, &policies.base);
	struct policy all = policy_over(&set, &built_in);
	job->result = json_pack(
		"{ss si ss so ss so ss sI}", "codec",
		policy_format_setting(&all, POLICY_CODEC).text, "level",
		all.level, "age", policy_format_setting(&all, POLICY_AGE).text,
		"age_seconds",
		all.age_s > 0 ? json_integer(all.age_s) : json_null(), "solid",
		policy_format_setting(&all, POLICY_SOLID).text, "sources",
		describe_sources(&own, &policies), "own",
		policy_format(&kept).text, "refused_files",
		(json_int_t)work->refused_files);
	return describe_cap(job);
}

static int run(struct job *job)
{
	struct work work = { .job = job,
			     .change.uid = job->caller.uid,
			     .cap_bytes = -1 };
	const char *values = "";
	json_t *packed_path = NULL;
	int settings = 0, recursive = false;

	if (json_unpack(job->request, "{s?i s?s s?b s?o s?I}", "settings",
			&settings, "values", &values, "recursive", &recursive,
			"path", &packed_path, "size", &work.cap_bytes) ||
	    (work.cap_bytes > 0 && (uint64_t)work.cap_bytes < CAP_BYTES_MIN) ||
	    settings < 0 || settings >= 1 << POLICY_SETTINGS ||
	    policy_parse(values, strlen(values), &work.change.values))
		return -EINVAL;
	/* The kernel has checked no permission along such a path. */
	if (packed_path && !job->caller.trusted)
		return -EPERM;
	work.change.settings = settings;

	char *path = job_unpack_bytes(packed_path);
	int err = packed_path && !path ? -EINVAL : find_target(&work, path);
	free(path);
	if (!err && (settings || work.cap_bytes >= 0))
		err = apply(&work, recursive);
	return err ?: describe(&work);
}

const struct job_kind job_policy = { .name = "policy",
				     .run = run,
				     .any_user = true };
