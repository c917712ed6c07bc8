#include "fs/verify/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LISTED_PROBLEMS_MAX = 32 };

static const char *const part_names[PART_COUNT] = {
	[PART_SUPERBLOCK] = "superblock",
	[PART_DATABASE] = "database",
	[PART_COPY] = "copy",
	[PART_TABLES] = "tables",
	[PART_PACKS] = "packs",
	[PART_STRAY_PACKS] = "packs",
};

int findings_init(struct findings *findings)
{
	*findings = (struct findings){ .damaged = json_array(),
				       .problems = json_array(),
				       .repaired = json_array(),
				       .changes = json_array() };
	return findings->damaged && findings->problems && findings->repaired &&
			       findings->changes
		       ? 0
		       : -ENOMEM;
}

void findings_release(struct findings *findings)
{
	json_decref(findings->damaged);
	json_decref(findings->problems);
	json_decref(findings->repaired);
	json_decref(findings->changes);
	json_decref(findings->kept);
}

int findings_add_problem(struct findings *findings, enum part part,
			 const char *format, ...)
{
	unsigned before = findings->counts[part]++;
	struct why message = { "there are more problems of this kind" };
	va_list args;

	if (before > LISTED_PROBLEMS_MAX)
		return 0;
	if (before < LISTED_PROBLEMS_MAX) {
		va_start(args, format);
		vsnprintf(message.text, sizeof(message.text), format, args);
		va_end(args);
	}

	json_t *problem = json_pack("{ss so}", "part", part_names[part],
				    "message", job_text(message.text));
	return json_array_append_new(findings->problems, problem) ? -ENOMEM : 0;
}

bool findings_have_problems(const struct findings *findings)
{
	return json_array_size(findings->problems);
}

void findings_forget_problems(struct findings *findings)
{
	json_array_clear(findings->problems);
	memset(findings->counts, 0, sizeof(findings->counts));
}

int findings_mark_repaired(struct findings *findings)
{
	if (json_array_extend(findings->repaired, findings->problems))
		return -ENOMEM;
	findings_forget_problems(findings);
	return 0;
}

int findings_add_change(struct findings *findings, const char *path,
			const char *action)
{
	json_t *change =
		json_pack("{so ss}", "path", job_text(path), "action", action);

	return json_array_append_new(findings->changes, change) ? -ENOMEM : 0;
}

json_t *findings_to_json(const struct findings *findings)
{
	/* clang-format off */
	return json_pack("{sO sI sO sb sI sI sI sO sO sb sb sb sb sO?}",
			 "damaged", findings->damaged,
			 "unlisted", (json_int_t)findings->unlisted,
			 "problems", findings->problems,
			 "pages_checked", findings->pages_checked,
			 "files", (json_int_t)findings->files,
			 "pages", (json_int_t)findings->pages,
			 "plain_bytes", (json_int_t)findings->plain_bytes,
			 "repaired", findings->repaired,
			 "changes", findings->changes,
			 "rolled_back", findings->rolled_back,
			 "gives_up", findings->gives_up,
			 "dry_run", findings->dry_run,
			 "copy_discarded", findings->copy_discarded,
			 "kept", findings->kept);
	/* clang-format on */
}
