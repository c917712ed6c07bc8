#include "fs/job/job.h"

/*
 * libbsd has two variants of strnvis(), and its header warns unless one is
 * chosen. We use neither.
 */
#define LIBBSD_NETBSD_VIS
#include <bsd/vis.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void job_begin_step(struct job_progress *progress, const char *step,
		    uint64_t total_bytes)
{
	progress->done_bytes = 0;
	progress->total_bytes = total_bytes;
	progress->step = step;
}

int job_admit(const struct job_kind *kind, struct job *job)
{
	const struct store *store = volume_store(job->volume);

	if (!kind->any_user && !job->caller.trusted)
		return why_set(&job->why, -EPERM,
			       "permission denied: only the store's owner and"
			       " root may do this");
	if (store->pack_source && (kind->opens_packs || kind->writes))
		return why_set(
			&job->why, -EROFS,
			"this is a mounted backup; check it with 'pleatfs"
			" backups --check', or make a store of it with"
			" 'pleatfs restore'");
	if (kind->writes && store->read_only)
		return why_set(&job->why, -EROFS,
			       "%s is mounted read-only; unmount it, or mount"
			       " it read-write",
			       store->path);
	return 0;
}

int job_run(const struct job_kind *kind, struct job *job)
{
	int err = kind->run(job);

	if (!err && !job->result)
		err = -ENOMEM;
	if (!err)
		return 0;
	json_decref(job->result);
	job->result = NULL;
	if (job->why.text[0])
		return err;
	if (err == -EINTR)
		return why_set(&job->why, err,
			       "interrupted; nothing is harmed");
	return why_set(&job->why, err, "%s failed: %s%s", kind->name,
		       strerror(-err),
		       err == -EIO && strcmp(kind->name, "verify") != 0
			       ? "; run 'pleatfs verify' on the store"
			       : "");
}

static void wait_for_thaw(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = 50 * MS_NS }, NULL);
}

int job_freeze(struct job *job, struct volume_view *out)
{
	while (!job->progress.stop) {
		int err = volume_view_open(job->volume, true, out);

		if (err != -EBUSY)
			return err;
		wait_for_thaw();
	}
	return -EINTR;
}

int job_reclaim(struct job *job, bool even_linked)
{
	while (!job->progress.stop) {
		int more = even_linked ? volume_reclaim_linked(job->volume)
				       : volume_reclaim(job->volume);

		if (more != -EBUSY)
			return more;
		wait_for_thaw();
	}
	return -EINTR;
}

json_t *job_text(const char *bytes)
{
	size_t capacity = TEXT_ESCAPED_BYTES(strlen(bytes));
	char *text = malloc(capacity);
	json_t *value =
		text ? json_string(text_escape(text, capacity, bytes)) : NULL;

	free(text);
	return value;
}

json_t *job_pack_bytes(const char *bytes)
{
	char *ascii = NULL;
	bool failed = stravis(&ascii, bytes, VIS_OCTAL | VIS_NOLOCALE) < 0;
	json_t *packed = failed ? NULL : json_string(ascii);

	free(ascii);
	return packed;
}

char *job_unpack_bytes(const json_t *packed)
{
	const char *ascii = json_string_value(packed);
	char *bytes = ascii ? strdup(ascii) : NULL;

	if (bytes && strunvis(bytes, ascii) >= 0)
		return bytes;
	free(bytes);
	return NULL;
}
