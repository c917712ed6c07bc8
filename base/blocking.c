#include "base/blocking.h"

#include <assert.h>

#include "base/checks.h"

_Thread_local unsigned brief_locks_held;
static _Thread_local const struct blocking_watcher *watcher;
static _Thread_local const struct blocking_caller *caller;

void blocking_assert_allowed(void)
{
	assert(!brief_locks_held || !is_test_build());
}

void blocking_watch(const struct blocking_watcher *new_watcher)
{
	watcher = new_watcher;
}

void blocking_before_io(void)
{
	blocking_assert_allowed();
	blocking_before_wait();
}

void blocking_before_wait(void)
{
	if (watcher)
		watcher->will_block(watcher->arg);
}

void blocking_after_read(int64_t took_ns)
{
	if (watcher)
		watcher->has_read(watcher->arg, took_ns);
}

void blocking_serve(const struct blocking_caller *new_caller)
{
	caller = new_caller;
}

bool blocking_is_abandoned(void)
{
	return caller && caller->has_left(caller);
}
