/* What a verify or a backup has found, as changes to the health record. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "fs/verify/checks.h"

void verify_note_damage(const json_t *damaged, struct health_record *changes)
{
	const char *previous = "";
	const json_t *range;
	size_t i;

	json_array_foreach (damaged, i, range) {
		const char *text = job_string(range, "path");

		if (!strcmp(text, previous))
			continue;
		previous = text;

		char *path = text_unescape(text);
		if (path)
			health_note(changes, HEALTH_DAMAGED, 0, 0, path);
		else
			changes->unlisted++;
		free(path);
	}
}

uint64_t verify_count_recorded(struct health_log *log)
{
	struct health_record record;

	return health_log_read(log, &record) ? UINT64_MAX
					     : health_total(&record);
}

void verify_record(struct health_log *log, const struct findings *findings,
		   bool is_full, uint64_t recorded_before)
{
	struct health_record changes = { .unlisted = findings->unlisted };

	if (findings_have_problems(findings))
		health_note(&changes, HEALTH_STRUCTURE, 0, 0, NULL);
	verify_note_damage(findings->damaged, &changes);
	changes.was_clean = !health_total(&changes);
	if (changes.was_clean && !(is_full && findings->pages_checked))
		return;
	changes.verify_s = is_full ? time(NULL) : 0;
	changes.clears = changes.was_clean && recorded_before != UINT64_MAX &&
			 recorded_before == verify_count_recorded(log);

	/* A store on read-only media can be verified too. */
	int err = health_log_add(log, &changes);
	if (err && err != -EROFS && err != -EACCES)
		log_line(LOG_WARNING,
			 "cannot record the result for 'pleatfs"
			 " status': %s",
			 strerror(-err));
}
