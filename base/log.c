#include "base/log.h"

#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/text.h"

enum { LINE_BYTES = PATH_MAX + sizeof(struct why) };

/* Global because stderr and syslog are. */
static atomic_bool use_syslog;

void log_to_syslog(void)
{
	openlog("pleatfs", LOG_PID, LOG_DAEMON);
	use_syslog = true;
}

void log_line(int priority, const char *format, ...)
{
	char line[LINE_BYTES], text[TEXT_ESCAPED_BYTES(LINE_BYTES)];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	log_escaped(priority, "%s", text_escape(text, sizeof(text), line));
}

void log_escaped(int priority, const char *format, ...)
{
	char text[TEXT_ESCAPED_BYTES(LINE_BYTES)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (use_syslog)
		syslog(priority, "%s", text);
	else
		fprintf(stderr, "pleatfs: %s\n", text);
}

int why_set(struct why *why, int err, const char *format, ...)
{
	va_list args;

	if (!why)
		return err;
	va_start(args, format);
	vsnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
	return err;
}
