/* What the environment asks of the simulator: its devices and its faults. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/gpusim/driver.h"

enum { DEFAULT_STEP_BUDGET = 5 * 1000 * 1000 };

static const char *const fault_names[] = {
	[FAULT_NONE] = "",
	[FAULT_INIT] = "init",
	[FAULT_NO_DEVICE] = "nodevice",
	[FAULT_JIT] = "jit",
	[FAULT_OOM] = "oom",
	[FAULT_CALL] = "call",
	[FAULT_LAUNCH] = "launch",
	[FAULT_STICKY] = "sticky",
	[FAULT_HANG] = "hang",
	[FAULT_CRASH] = "crash",
	[FAULT_WRONG] = "wrong",
	[FAULT_LOST] = "lost",
};

/* Reads KIND, KIND@N or KIND@N+. */
static bool parse_fault(const char *text, struct settings *settings)
{
	size_t size = strcspn(text, "@");
	char *end = NULL;

	settings->fault_at =
		text[size] ? strtoull(text + size + 1, &end, 10) : 1;
	settings->fault_repeats = end && !strcmp(end, "+");
	if (!settings->fault_at || (end && *end && !settings->fault_repeats))
		return false;
	for (size_t i = 0; i < ARRAY_COUNT(fault_names); i++) {
		if (strlen(fault_names[i]) == size &&
		    !strncmp(text, fault_names[i], size)) {
			settings->fault = (enum fault)i;
			return true;
		}
	}
	return false;
}

/* Item `index` of a list of numbers, whose last item stands for the rest. */
static uint64_t number(const char *name, int index, uint64_t otherwise)
{
	const char *text = getenv(name);

	if (!text || !*text)
		return otherwise;
	for (; index > 0 && strchr(text, ','); index--)
		text = strchr(text, ',') + 1;
	return strtoull(text, NULL, 10);
}

static void add_device(int card)
{
	driver.devices[driver.device_count++] = (struct context){
		.card = card,
		.compute_mode = number("GPUSIM_COMPUTE_MODE", card, 0),
		.free_bytes =
			number("GPUSIM_FREE_MIB", card, DEVICE_BYTES / MIB) *
			MIB,
	};
}

static void find_devices(void)
{
	long cards = MIN(number("GPUSIM_DEVICES", 0, 1), MAX_DEVICES);
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");

	driver.device_count = 0;
	for (int card = 0; !visible && card < cards; card++)
		add_device(card);

	/* As in the real driver, the list ends at its first invalid item. */
	while (visible && driver.device_count < cards) {
		char *end;
		long card = strtol(visible, &end, 10);

		if (end == visible || card < 0 || card >= cards)
			return;
		add_device(card);
		visible = *end == ',' ? end + 1 : NULL;
	}
}

bool settings_read(void)
{
	const char *fault = getenv("GPUSIM_FAULT");

	driver.settings = (struct settings){
		.once_path = getenv("GPUSIM_FAULT_ONCE"),
		.log_path = getenv("GPUSIM_LOG"),
		.profile_path = getenv("GPUSIM_PROFILE"),
		.delay_us = number("GPUSIM_DELAY_US", 0, 0),
		.step_budget =
			number("GPUSIM_STEP_BUDGET", 0, DEFAULT_STEP_BUDGET),
		.highest_first = number("GPUSIM_HIGHEST_FIRST", 0, 0),
	};
	find_devices();
	return !fault || parse_fault(fault, &driver.settings);
}

/* True in the first process to ask, and from then on in that one alone. */
static bool claim_once(struct settings *settings)
{
	if (!settings->once_path)
		return true;
	int fd = open(settings->once_path,
		      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0)
		return false;
	close(fd);
	settings->once_path = NULL;
	return true;
}

bool fault_strikes(enum fault fault)
{
	struct settings *settings = &driver.settings;

	if (settings->fault != fault ||
	    ++driver.fault_chances < settings->fault_at)
		return false;
	if (driver.fault_chances > settings->fault_at &&
	    !settings->fault_repeats)
		return false;
	if (!claim_once(settings))
		return false;
	trace("fault %s", fault_names[fault]);
	return true;
}

void trace(const char *format, ...)
{
	const char *path = driver.settings.log_path;
	FILE *log = path ? fopen(path, "ae") : NULL;
	va_list args;

	if (!log)
		return;
	fprintf(log, "%d ", getpid());
	va_start(args, format);
	vfprintf(log, format, args);
	va_end(args);
	fputc('\n', log);
	fclose(log);
}
