/*
 * usage: kill-at N PROGRAM [ARGUMENT...]
 *
 * Runs a program, and kills it as it enters its Nth system call, counted over
 * all its threads. Exits as a shell would report the program. With N of 0 it
 * kills nothing, and ends stderr with the number of calls.
 *
 * Calls that change nothing outside the process are not counted: a kill at one
 * of them leaves what a kill at the next call that counts would leave.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

enum { SYSCALL_STOP = SIGTRAP | 0x80, EXIT_NOT_RUN = 127, EXIT_SIGNAL = 128 };

static bool counts(pid_t thread)
{
	static const unsigned long harmless[] = {
		SYS_brk,	  SYS_clock_nanosleep, SYS_close,
		SYS_faccessat,	  SYS_fadvise64,       SYS_fstat,
		SYS_fstatfs,	  SYS_futex,	       SYS_getdents64,
		SYS_geteuid,	  SYS_lseek,	       SYS_madvise,
		SYS_mmap,	  SYS_mprotect,	       SYS_munmap,
		SYS_newfstatat,	  SYS_pread64,	       SYS_read,
		SYS_rt_sigaction, SYS_rt_sigprocmask,  SYS_statx,
		SYS_readlinkat,	  SYS_flistxattr,      SYS_fcntl,
	};
	struct __ptrace_syscall_info call;

	if (ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof(call), &call) < 0 ||
	    call.op != PTRACE_SYSCALL_INFO_ENTRY)
		return false;
	for (size_t i = 0; i < ARRAY_COUNT(harmless); i++)
		if (call.entry.nr == harmless[i])
			return false;
	return call.entry.nr != SYS_openat ||
	       call.entry.args[2] & (O_CREAT | O_TRUNC);
}

static pid_t start(char **argv)
{
	pid_t child = fork();

	if (!child) {
		if (!ptrace(PTRACE_TRACEME, 0, 0L, 0L))
			execv(argv[0], argv);
		perror(argv[0]);
		_exit(EXIT_NOT_RUN);
	}
	if (child < 0 || waitpid(child, NULL, 0) < 0 ||
	    ptrace(PTRACE_SETOPTIONS, child, 0L,
		   (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE |
			  PTRACE_O_EXITKILL)) ||
	    ptrace(PTRACE_SYSCALL, child, 0L, 0L))
		exit(EXIT_NOT_RUN);
	return child;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return EXIT_NOT_RUN;

	long fatal = strtol(argv[1], NULL, 10), calls = 0;
	pid_t child = start(argv + 2), thread;
	int status;

	while ((thread = waitpid(-1, &status, __WALL)) > 0) {
		if (!WIFSTOPPED(status) && thread == child)
			break;
		if (!WIFSTOPPED(status))
			continue;

		long stop = WSTOPSIG(status);
		if (stop == SYSCALL_STOP && counts(thread) && ++calls == fatal)
			kill(child, SIGKILL);
		/* The rest are signals for the program. */
		bool is_ours = stop == SYSCALL_STOP || stop == SIGTRAP ||
			       stop == SIGSTOP;
		ptrace(PTRACE_SYSCALL, thread, 0L, is_ours ? 0 : stop);
	}
	if (!fatal)
		fprintf(stderr, "%ld\n", calls);
	return WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status)
				   : WEXITSTATUS(status);
}
