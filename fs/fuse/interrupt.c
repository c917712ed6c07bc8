#include "fs/fuse/interrupt.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/*
 * Any signal that ends a process is queued as SIGKILL for each of its threads.
 */
static bool is_dying(pid_t thread)
{
	char path[32], line[256];
	unsigned long long pending = 0;

	snprintf(path, sizeof(path), "/proc/%d/status", thread);

	FILE *status = fopen(path, "re");
	if (!status)
		return false;
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "SigPnd:", strlen("SigPnd:")))
			pending = strtoull(line + strlen("SigPnd:"), NULL, 16);
	fclose(status);
	return pending & (1ULL << (SIGKILL - 1));
}

/*
 * The kernel reports every signal as an interruption, even one that the program
 * handles. A READ into the page cache may serve a mapping, and failing it would
 * turn such a harmless signal into SIGBUS. So only a fatal one ends that kind.
 */
bool interrupt_ends_read(const struct blocking_caller *caller)
{
	const struct waiting_read *read =
		CONTAINER_OF(caller, struct waiting_read, caller);

	return fuse_req_interrupted(read->request) &&
	       (read->is_direct || is_dying(fuse_req_ctx(read->request)->pid));
}
