#include "fs/cli/status_print.h"

#include <ctype.h>
#include <string.h>

#include "fs/cli/cli.h"
#include "fs/status/status.h"

#define LABEL "  %-11s"

static const char *text_of(const json_t *object, const char *key)
{
	return job_string(object, key) ?: "";
}

static struct size_text size_of(const json_t *object, const char *key)
{
	return size_format(job_number(object, key));
}

static void print_state(const json_t *report)
{
	static const char *const phrases[][2] = {
		{ STATE_READ_WRITE, "mounted read-write" },
		{ STATE_READ_ONLY, "mounted read-only" },
		{ STATE_BACKUP, "a backup, mounted read-only" },
		{ STATE_FAILED, "failed, and so read-only" },
		{ STATE_SILENT, "not answering" },
		{ STATE_DEAD, "mounted, but its daemon has died" },
		{ STATE_IN_USE, "in use by a command, or mounted elsewhere" },
		{ STATE_UNMOUNTED, "not mounted" },
	};
	const char *state = text_of(report, "state");

	for (size_t i = 0; i < ARRAY_COUNT(phrases); i++)
		if (!strcmp(state, phrases[i][0]))
			state = phrases[i][1];
	printf(LABEL "%s\n", "State", state);
}

static void print_space(const json_t *report)
{
	json_int_t capacity = job_number(report, "capacity_bytes");
	json_int_t files = job_number(report, "files");

	if (json_object_get(report, "saved_bytes"))
		printf(LABEL "%s: %lld file%s of %s take%s %s\n", "Saved",
		       size_of(report, "saved_bytes").text, files,
		       files == 1 ? "" : "s",
		       size_of(report, "logical_bytes").text,
		       files == 1 ? "s" : "",
		       size_of(report, "used_bytes").text);
	if (capacity)
		printf(LABEL "%s of %s (%d%%)\n", "Space left",
		       size_of(report, "free_bytes").text,
		       size_format(capacity).text,
		       (int)(100 * (double)job_number(report, "free_bytes") /
			     (double)capacity));
}

static void print_work(const json_t *report)
{
	const json_t *encoder = json_object_get(report, "encoder");
	const json_t *optimizer = json_object_get(report, "optimizer");
	const char *device = job_string(encoder, "device");

	if (encoder)
		printf(LABEL "codec %s%s%s\n", "Encoder",
		       text_of(encoder, "codec"), device ? ", on " : "",
		       device ?: "");
	if (job_number(optimizer, "waiting_bytes"))
		printf(LABEL "%s waiting\n", "Optimizer",
		       size_of(optimizer, "waiting_bytes").text);
	else if (optimizer)
		printf(LABEL "%s\n", "Optimizer",
		       json_is_true(json_object_get(optimizer, "on"))
			       ? "nothing waiting"
			       : "off");
}

/* Returns whether it has left the line open, for an event that has happened. */
static bool print_event(const char *label, const json_t *event)
{
	static const struct {
		const char *name;
		json_int_t seconds;
	} units[] = { { "day", 24 * 3600 },
		      { "hour", 3600 },
		      { "minute", 60 } };
	json_int_t age = job_number(event, "age_seconds");

	if (json_is_null(event))
		printf(LABEL "never\n", label);
	if (!json_is_object(event))
		return false;
	printf(LABEL "%s, ", label, text_of(event, "time"));
	for (size_t i = 0; i < ARRAY_COUNT(units); i++) {
		json_int_t count = age / units[i].seconds;

		if (count) {
			printf("%lld %s%s ago", count, units[i].name,
			       count == 1 ? "" : "s");
			return true;
		}
	}
	fputs("just now", stdout);
	return true;
}

static void print_events(const json_t *report)
{
	const json_t *verify = json_object_get(report, "last_verify");
	const json_t *backup = json_object_get(report, "last_backup");

	if (!strcmp(text_of(report, "state"), STATE_BACKUP))
		return;
	if (print_event("Verified", verify))
		puts(json_is_true(json_object_get(verify, "clean"))
			     ? ", and clean"
			     : ", and damaged");
	if (print_event("Backed up", backup))
		printf(", to %s\n", text_of(backup, "dest"));
}

static void print_error(const char *label, const json_t *error)
{
	json_int_t count = job_number(error, "count");

	printf(LABEL, label);
	if (job_string(error, "path"))
		printf("%s: ", text_of(error, "path"));
	else if (job_number(error, "inode"))
		printf("<inode %lld>: ", job_number(error, "inode"));
	printf("%s; ", text_of(error, "message"));
	if (count > 1)
		printf("%lld times, last ", count);
	printf("at %s\n", text_of(error, "last"));
}

static void print_errors(const json_t *report)
{
	const json_t *errors = json_object_get(report, "errors"), *error;
	json_int_t unlisted = job_number(report, "unlisted_errors");
	size_t count = json_array_size(errors), i;

	json_array_foreach (errors, i, error)
		print_error(i ? "" : "Errors", error);
	if (unlisted)
		printf(LABEL "%s%lld that %s not listed\n",
		       count ? "" : "Errors", count ? "and " : "", unlisted,
		       unlisted == 1 ? "is" : "are");
	else if (errors && !count)
		printf(LABEL "none\n", "Errors");
}

static void print_verdict(const json_t *report)
{
	const json_t *item;
	size_t i;

	json_array_foreach (json_object_get(report, "problems"), i, item) {
		printf("Problem: %s\n", text_of(item, "message"));
		if (job_string(item, "advice"))
			printf("  Next, %s\n", text_of(item, "advice"));
	}
	if (json_is_true(json_object_get(report, "ok")))
		puts("All is well.");
	json_array_foreach (json_object_get(report, "suggestions"), i, item) {
		const char *text = json_string_value(item);

		printf("  %c%s\n", toupper((unsigned char)*text), text + 1);
	}
}

void status_print(const json_t *report)
{
	const char *place = job_string(report, "mountpoint")
				    ?: job_string(report, "folder");

	puts(place ?: text_of(report, "store"));
	if (place)
		printf(LABEL "%s\n", "Store", text_of(report, "store"));
	print_state(report);
	print_space(report);
	print_work(report);
	print_events(report);
	print_errors(report);
	print_verdict(report);
}
