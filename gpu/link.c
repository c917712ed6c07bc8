#include "gpu/link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_PATIENCE_NS SECOND_NS

enum { FD_LIMIT = GPU_FD_FIRST_SLOT + GPU_SLOTS_MAX, ERRNO_MAX = 4095 };

struct gpu_link {
	pid_t pid;
	unsigned slot_count;
	struct gpu_slot *slots;
	int fds[FD_LIMIT]; /* by the number that the helper knows them by */
};

static int fd_end(const struct gpu_link *link)
{
	return GPU_FD_FIRST_SLOT + (int)link->slot_count;
}

static size_t memory_bytes(const struct gpu_link *link)
{
	return link->slot_count * sizeof(struct gpu_slot);
}

/*
 * The memory is sealed against shrinking. Otherwise a faulty helper could kill
 * this process with SIGBUS.
 */
static int make_memory(struct gpu_link *link, int *theirs)
{
	int fd = memfd_create("pleatfs-staging",
			      MFD_CLOEXEC | MFD_ALLOW_SEALING);

	link->fds[GPU_FD_MEMORY] = fd;
	if (fd < 0 || ftruncate(fd, (off_t)memory_bytes(link)) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		return -errno;
	*theirs = fcntl(fd, F_DUPFD_CLOEXEC, FD_LIMIT);
	return *theirs < 0 ? -errno : 0;
}

/*
 * The helper's end gets a number of at least FD_LIMIT, so that moving one
 * descriptor into place with dup2() cannot overwrite another.
 */
static int make_socket(int *ours, int *theirs)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -errno;
	*ours = pair[0];
	*theirs = fcntl(pair[1], F_DUPFD_CLOEXEC, FD_LIMIT);
	int err = *theirs < 0 ? -errno : 0;
	close(pair[1]);
	return err;
}

static int plan_descriptors(posix_spawn_file_actions_t *plan, const int *theirs,
			    int end)
{
	/* Drivers print many messages, and a fault should log only one line. */
	int kept = getenv("PLEATFS_GPU_DEBUG") ? STDERR_FILENO : -1;
	int err = posix_spawn_file_actions_addchdir_np(plan, "/");

	for (int fd = 0; fd < GPU_FD_CONTROL && !err; fd++)
		if (fd != kept)
			err = posix_spawn_file_actions_addopen(
				plan, fd, "/dev/null", O_RDWR, 0);
	for (int fd = GPU_FD_CONTROL; fd < end && !err; fd++)
		err = posix_spawn_file_actions_adddup2(plan, theirs[fd], fd);
	return err ?: posix_spawn_file_actions_addclosefrom_np(plan, end);
}

/*
 * /proc/self/exe is this build even after an upgrade has replaced the file.
 *
 * A process group of its own spares the helper the terminal's Ctrl-C. It stays
 * in our session, so our death orphans that group, and the kernel then sends it
 * SIGHUP and SIGCONT if it is stopped. That ends a helper which was stopped
 * before it could ask for PR_SET_PDEATHSIG.
 */
static int spawn(struct gpu_link *link, const int *theirs)
{
	char *argv[] = { "pleatfs", GPU_HELPER_ARGUMENT, NULL };
	posix_spawn_file_actions_t plan;
	posix_spawnattr_t attributes;
	sigset_t none;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP |
						      POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&plan);
	int err = plan_descriptors(&plan, theirs, fd_end(link));
	if (!err)
		err = posix_spawn(&link->pid, "/proc/self/exe", &plan,
				  &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&plan);
	posix_spawnattr_destroy(&attributes);
	return -err;
}

static void close_all(const int *fds)
{
	for (int fd = 0; fd < FD_LIMIT; fd++)
		if (fds[fd] >= 0)
			close(fds[fd]);
}

static int connect_and_spawn(struct gpu_link *link,
			     const struct gpu_order *order)
{
	int theirs[FD_LIMIT], err = 0;

	memset(theirs, -1, sizeof(theirs));
	for (int fd = GPU_FD_CONTROL; fd < fd_end(link) && !err; fd++)
		err = fd == GPU_FD_MEMORY
			      ? make_memory(link, &theirs[fd])
			      : make_socket(&link->fds[fd], &theirs[fd]);
	if (!err && send(link->fds[GPU_FD_CONTROL], order, sizeof(*order),
			 MSG_NOSIGNAL) < 0)
		err = -errno;
	err = err ?: spawn(link, theirs);
	close_all(theirs);
	return err;
}

int gpu_link_open(const struct gpu_order *order, struct gpu_link **out,
		  struct why *why)
{
	struct gpu_link *link = calloc(1, sizeof(*link));

	if (!link)
		return why_set(why, -ENOMEM, "out of memory");
	link->slot_count = order->slots;
	memset(link->fds, -1, sizeof(link->fds));

	int err = connect_and_spawn(link, order);
	if (err) {
		gpu_link_close(link);
		return why_set(why, err, "cannot start the helper process: %s",
			       strerror(-err));
	}
	*out = link;
	return 0;
}

/* Receives a message of `size` bytes that starts with a gpu_reply. */
static int receive(int fd, struct gpu_reply *reply, size_t size,
		   int64_t deadline_ns, struct why *why)
{
	struct pollfd readable = { fd, POLLIN, 0 };
	int ready;

	do {
		int64_t left_ns = deadline_ns - monotonic_ns();
		struct timespec left = { 0 };

		if (left_ns > 0)
			left = (struct timespec){ left_ns / SECOND_NS,
						  left_ns % SECOND_NS };
		ready = ppoll(&readable, 1, &left, NULL);
	} while (ready < 0 && errno == EINTR);
	if (!ready)
		return why_set(why, -ETIMEDOUT, "it stopped answering");

	ssize_t got = recv(fd, reply, size, MSG_DONTWAIT | MSG_TRUNC);
	if (got <= 0)
		return why_set(why, -EIO, "the helper process died");
	if ((size_t)got != size || reply->err > 0 || reply->err < -ERRNO_MAX)
		return why_set(why, -EIO, "the helper process sent nonsense");
	if (!reply->err)
		return 0;
	/* To our callers, -ETIMEDOUT means that a reply may still come. */
	return why_set(why, reply->err == -ETIMEDOUT ? -EIO : reply->err,
		       "%.*s", (int)sizeof(reply->why.text), reply->why.text);
}

static bool make_safe(struct gpu_greeting *greeting)
{
	struct gpu_list *list = &greeting->list;

	if (list->count > GPU_LIST_MAX || greeting->opened >= list->count)
		return false;
	for (uint32_t i = 0; i < list->count; i++) {
		struct gpu_info *info = &list->devices[i];

		info->index = i;
		info->name[sizeof(info->name) - 1] = '\0';
		info->driver[sizeof(info->driver) - 1] = '\0';
		info->passed_over[sizeof(info->passed_over) - 1] = '\0';
	}
	return true;
}

int gpu_link_greet(struct gpu_link *link, int64_t deadline_ns,
		   struct gpu_greeting *out, struct why *why)
{
	int err = receive(link->fds[GPU_FD_CONTROL], &out->reply, sizeof(*out),
			  deadline_ns, why);

	if (!err && !make_safe(out))
		err = why_set(why, -EIO, "the helper process sent nonsense");
	if (err || !link->slot_count)
		return err;

	void *slots =
		mmap(NULL, memory_bytes(link), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_POPULATE, link->fds[GPU_FD_MEMORY], 0);
	if (slots == MAP_FAILED)
		return why_set(why, -errno, "cannot map staging memory: %m");
	link->slots = slots;
	return 0;
}

struct gpu_slot *gpu_link_slot(struct gpu_link *link, unsigned slot)
{
	return &link->slots[slot];
}

int gpu_link_submit(struct gpu_link *link, unsigned slot,
		    const struct gpu_job *job, struct why *why)
{
	if (send(link->fds[GPU_FD_FIRST_SLOT + slot], job, sizeof(*job),
		 MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		return why_set(why, -EIO, "the helper process died");
	return 0;
}

int gpu_link_await(struct gpu_link *link, unsigned slot, int64_t deadline_ns,
		   struct why *why)
{
	struct gpu_reply reply;

	return receive(link->fds[GPU_FD_FIRST_SLOT + slot], &reply,
		       sizeof(reply), deadline_ns, why);
}

void gpu_link_cut(struct gpu_link *link)
{
	for (int fd = GPU_FD_CONTROL; fd < fd_end(link); fd++)
		if (fd != GPU_FD_MEMORY && link->fds[fd] >= 0)
			shutdown(link->fds[fd], SHUT_RDWR);
}

/*
 * Waits for the process, but not for ever: one that is stuck in a driver
 * ignores even SIGKILL.
 */
static bool reap(pid_t pid)
{
	int64_t deadline_ns = monotonic_ns() + EXIT_PATIENCE_NS;
	struct timespec pause = { 0, MS_NS / 8 };

	while (waitpid(pid, NULL, WNOHANG) == 0) {
		if (monotonic_ns() > deadline_ns)
			return false;
		nanosleep(&pause, NULL);
		pause.tv_nsec = MIN(pause.tv_nsec * 2, 16 * MS_NS);
	}
	return true;
}

void gpu_link_close(struct gpu_link *link)
{
	if (!link)
		return;
	gpu_link_cut(link);
	if (link->pid > 0 && !reap(link->pid)) {
		kill(link->pid, SIGKILL);
		reap(link->pid);
	}
	if (link->slots)
		munmap(link->slots, memory_bytes(link));
	close_all(link->fds);
	free(link);
}
