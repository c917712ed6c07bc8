#include "fs/fuse/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/crc.h"
#include "fs/backup/backup.h"
#include "fs/backup/view.h"
#include "fs/folder/folder.h"
#include "fs/fuse/bdi.h"
#include "fs/fuse/handshake.h"
#include "fs/fuse/mount_state.h"
#include "fs/fuse/mount_table.h"
#include "fs/fuse/mountpoint.h"
#include "fs/fuse/server.h"
#include "fs/optimize/optimize.h"
#include "fs/policy/policy.h"
#include "fs/snapshot/snapshot.h"
#include "fs/stats/stats.h"
#include "fs/status/status.h"
#include "fs/verify/verify.h"

/* The jobs that a command can ask the daemon to run. */
static const struct job_kind *const jobs[] = {
	&job_backup, &job_optimize, &job_policy, &job_snapshot,
	&job_stats,  &job_status,   &job_verify, NULL,
};

enum { POLL_MS = 50 };

/* Reads that wait for a network must leave threads for the other requests. */
enum { WORKERS_MAX = 48, REMOTE_WORKERS_MAX = 1024 };

struct daemon {
	struct server server;
	struct mount_state state;
	struct backup_view *backup; /* NULL if it serves a store */
	struct mountpoint point;
	dev_t device; /* of our mount */
	int signal_fd;
	int pin_fd; /* keeps a detached mount alive; -1 if none */
	/* A pipe to the waiting `pleatfs mount`, or -1 in the foreground. */
	int ready_fd;
};

static void log_libfuse(enum fuse_log_level level, const char *format,
			va_list args)
{
	struct why line;

	vsnprintf(line.text, sizeof(line.text), format, args);
	line.text[strcspn(line.text, "\n")] = '\0';
	log_line((int)level, "%s", line.text);
}

/*
 * signalfd() delivers a blocked signal even if it is ignored, so a signal that
 * nohup(1) has set to be ignored must stay out of the set.
 */
static void add_unless_ignored(sigset_t *set, int number)
{
	struct sigaction inherited;

	sigaction(number, NULL, &inherited);
	if (inherited.sa_handler != SIG_IGN)
		sigaddset(set, number);
}

/* Returns a descriptor that delivers the signals that stop the daemon. */
static int prepare_process(void)
{
	sigset_t ending;

	/*
	 * When memory is short, the kernel makes an allocating thread wait for
	 * dirty pages to be written. Those may be pages of this mount, which
	 * only the daemon can write. This flag prevents that deadlock. It needs
	 * root.
	 */
	prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
	fuse_set_log_func(log_libfuse);

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	add_unless_ignored(&ending, SIGINT);
	add_unless_ignored(&ending, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &ending, NULL);
	return signalfd(-1, &ending, SFD_CLOEXEC);
}

/*
 * An NFS file handle holds an inode number and a generation. A snapshot or a
 * restored copy of a store will give new files the inode numbers that other
 * files had in the original. A snapshot has a different UUID, and a restored
 * copy has a newer database file, so a generation derived from both makes the
 * old handles stale.
 */
static uint32_t generation_of(const struct store *store)
{
	const struct store_identity *identity = &store->label.identity;
	struct statx status = { 0 };

	statx(store->dir_fd, DATABASE_FILE, 0, STATX_BTIME, &status);
	return crc32c(crc32c(0, identity->uuid, sizeof(identity->uuid)),
		      &status.stx_btime, sizeof(status.stx_btime));
}

static int start_session(struct daemon *daemon,
			 const struct mount_options *options, struct why *why)
{
	struct server *server = &daemon->server;
	struct fuse_lowlevel_ops ops = server_operations();
	char *argv[] = { "pleatfs", "-o",
			 mount_options_for_kernel(
				 options, volume_store(server->volume)->path) };
	struct fuse_args args = FUSE_ARGS_INIT(ARRAY_COUNT(argv), argv);
	int err = argv[2] ? channel_open(server->volume, jobs, &server->channel)
			  : -ENOMEM;

	server->is_remote = daemon->backup;
	server->generation = generation_of(volume_store(server->volume));
	if (!err)
		server->session =
			fuse_session_new(&args, &ops, sizeof(ops), server);
	fuse_opt_free_args(&args);
	free(argv[2]);
	if (!server->session)
		return why_set(why, -ENOMEM, "cannot start a FUSE session");

	/* If this fails, libfuse or fusermount3 has printed the reason. */
	int sealed_fd = folder_begin_mount(daemon->point.path);
	bool has_failed =
		fuse_session_mount(server->session, daemon->point.path);
	folder_end_mount(sealed_fd);
	if (has_failed)
		return -EPERM;
	daemon->device = mountpoint_device(daemon->point.path);
	server->kernel_reads_far_ahead = bdi_raise_readahead(daemon->device);
	bdi_raise_dirty_limit(daemon->device);
	err = mount_state_watch(&daemon->state, daemon->point.path,
				daemon->device);
	if (!err)
		err = handshake_prepare(server->session);
	if (!err)
		err = loop_start(server->session,
				 server->is_remote ? REMOTE_WORKERS_MAX
						   : WORKERS_MAX,
				 &server->loop);
	if (err) {
		server->loop = NULL;
		return why_set(why, err, "cannot start serving: %s",
			       strerror(-err));
	}
	return 0;
}

static void go_to_background(int ready_fd)
{
	int null = open("/dev/null", O_RDWR);

	log_to_syslog();
	for (int fd = 0; null >= 0 && fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	if (null > STDERR_FILENO)
		close(null);
	if (write(ready_fd, "", 1) < 0)
		log_line(LOG_WARNING, "nobody waited for the mount");
	close(ready_fd);
}

/*
 * Our mount may have been moved or bound elsewhere, and another mount may have
 * taken its place. So it is recognised by its device number.
 */
static int find_own_mount(void *arg, const struct mntent *mount)
{
	struct daemon *daemon = arg;

	if (strcmp(mount->mnt_fsname,
		   volume_store(daemon->server.volume)->path) != 0)
		return 0;
	snprintf(daemon->point.path, sizeof(daemon->point.path), "%s",
		 mount->mnt_dir);
	return mountpoint_device(daemon->point.path) == daemon->device;
}

/*
 * Unmounts lazily, so files that are still open are served until they are
 * closed. The kernel would end the session as soon as the last one closes, and
 * drop the dirty pages of shared mappings. An O_PATH descriptor, which causes
 * no request, keeps the mount alive until they have arrived.
 */
static void detach(struct daemon *daemon)
{
	struct why why;
	int err = 0;

	volume_sync(daemon->server.volume);
	while (!err && mounts_each(find_own_mount, daemon)) {
		if (daemon->pin_fd < 0)
			daemon->pin_fd =
				open(daemon->point.path, O_PATH | O_CLOEXEC);
		err = mountpoint_detach(&daemon->point, MNT_DETACH, &why);
	}
	if (err)
		log_line(LOG_ERR, "%s", why.text);
}

static void await_end(struct daemon *daemon)
{
	struct pollfd fds[] = { { loop_end_fd(daemon->server.loop), POLLIN, 0 },
				{ daemon->signal_fd, POLLIN, 0 },
				{ daemon->state.table_fd, POLLPRI, 0 },
				{ daemon->state.calls[0], POLLIN, 0 } };
	struct signalfd_siginfo signal;

	while (!fds[0].revents) {
		bool is_waiting =
			daemon->pin_fd >= 0 || daemon->state.is_behind;
		int timeout = is_waiting ? POLL_MS : -1;

		if (poll(fds, ARRAY_COUNT(fds), timeout) > 0 &&
		    fds[1].revents &&
		    read(daemon->signal_fd, &signal, sizeof(signal)) > 0)
			detach(daemon);
		if (fds[3].revents)
			mount_state_answer(&daemon->state);
		if (fds[2].revents || daemon->state.is_behind)
			mount_state_follow(&daemon->state);
		if (daemon->pin_fd >= 0 && !daemon->server.handles.mappable) {
			close(daemon->pin_fd);
			daemon->pin_fd = -1;
		}
	}
}

static void end_session(struct server *server)
{
	if (server->loop)
		loop_finish(server->loop);
	mount_state_unwatch(server->state);
	if (server->session) {
		fuse_session_unmount(server->session);
		fuse_session_destroy(server->session);
	}
	channel_close(server->channel);
	handles_close_all(&server->handles);
	ranges_clear(&server->kernel_cache.pages);
}

/* Closes the volume. Fails if anything that programs wrote was not saved. */
static int save(struct server *server, struct outcome_writer *outcome,
		struct why *why)
{
	uint64_t lost_files = server->writeback.lost_files;
	int err = volume_close(server->volume);

	if (err)
		why_set(why, err, "the last changes were not saved: %s",
			strerror(-err));
	else if (lost_files)
		err = why_set(why, -EIO, WRITEBACK_LOST, lost_files);
	outcome_end(outcome, err ? why : NULL);
	return err;
}

static int serve(struct daemon *daemon, const char *store_path,
		 const struct mount_options *options, struct why *why)
{
	struct volume_options volume = {
		.store = { .purpose = "mount",
			   .read_only = options->flags & MOUNT_READ_ONLY,
			   .refuse_network =
				   !(options->flags & MOUNT_ALLOW_NETWORK) },
		.codec = options->codec,
		.bounds = options->bounds,
	};

	volume.codec.serves_mount = true;

	struct why cause;
	int err = daemon->backup
			  ? backup_view_attach(daemon->backup, &volume.codec,
					       &daemon->server.volume, why)
			  : volume_open(store_path, &volume,
					&daemon->server.volume, why);

	if (err)
		return err;
	volume_override_policy(daemon->server.volume, &options->policy);
	mount_state_init(&daemon->state, &daemon->server, options, &volume);
	if (chdir("/"))
		log_line(LOG_WARNING, "cannot leave the working directory: %m");
	err = start_session(daemon, options, why);
	if (!err && daemon->ready_fd >= 0)
		go_to_background(daemon->ready_fd);
	if (!err) {
		volume_prefetch_metadata(daemon->server.volume);
		mount_state_start_threads(&daemon->state);
		await_end(daemon);
		mount_state_stop_threads(&daemon->state);
	}
	/*
	 * Reads that the kernel began ahead of a program may still be waiting.
	 */
	backup_view_stop(daemon->backup);
	end_session(&daemon->server);

	int close_err = save(&daemon->server, &daemon->state.outcome, &cause);
	if (err || !close_err)
		return err;
	return why_set(why, close_err, "%s: %s", store_path, cause.text);
}

/*
 * Fetching a backup's metadata may take long. Signals are not blocked yet, and
 * if one ends the command that waits for the daemon, it ends the daemon too.
 */
static int fetch_backup(struct daemon *daemon, const char *path,
			const struct mount_options *options, struct why *why)
{
	if (!options->backup[0] && backup_is_dest(path))
		return why_set(why, -EINVAL,
			       "that is a place for backups, not a store; name"
			       " one with -o at=NAME, or use -o at=latest");
	if (!options->backup[0])
		return 0;
	if (daemon->ready_fd >= 0)
		prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);

	int err = backup_view_open(path, options->backup, options->cache_bytes,
				   &daemon->backup, why);
	prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
	return err;
}

static int run(struct daemon *daemon, const char *store_path,
	       const struct mount_options *options)
{
	struct why why = { "" };
	int err = fetch_backup(daemon, store_path, options, &why);

	if (!err && (daemon->signal_fd = prepare_process()) < 0)
		err = why_set(&why, -errno, "cannot await signals: %m");
	if (!err)
		err = serve(daemon, store_path, options, &why);
	backup_view_close(daemon->backup);
	if (err && why.text[0])
		log_line(LOG_ERR, "%s", why.text);
	return err;
}

static int await_child(pid_t child, int ready_fd)
{
	int status = 0;
	char byte;
	bool is_ready = TEMP_FAILURE_RETRY(read(ready_fd, &byte, 1)) == 1;

	close(ready_fd);
	if (is_ready)
		return 0;
	waitpid(child, &status, 0);
	if (WIFSIGNALED(status))
		log_line(LOG_ERR, "the daemon died while starting: %s",
			 strsignal(WTERMSIG(status)));
	return -ECHILD;
}

/*
 * Forks before anything is opened, because threads, SQLite connections and GPU
 * contexts do not survive a fork.
 */
static int run_in_child(struct daemon *daemon, const char *store_path,
			const struct mount_options *options)
{
	int ready[2];
	pid_t child = pipe2(ready, O_CLOEXEC) ? -1 : fork();

	if (child < 0) {
		log_line(LOG_ERR, "cannot start the daemon: %m");
		return -ECHILD;
	}
	if (child) {
		close(ready[1]);
		return await_child(child, ready[0]);
	}

	/*
	 * Close the inherited descriptors, or the daemon would keep the
	 * caller's files and filesystems busy.
	 */
	daemon->ready_fd = STDERR_FILENO + 1;
	if (ready[1] != daemon->ready_fd)
		dup3(ready[1], daemon->ready_fd, O_CLOEXEC);
	closefrom(daemon->ready_fd + 1);
	setsid();
	exit(run(daemon, store_path, options) ? EXIT_FAILURE : EXIT_SUCCESS);
}

int daemon_mount(const char *store_path, const char *mountpoint,
		 const struct mount_options *options, bool foreground)
{
	struct daemon daemon = { .server.handles = HANDLES_INIT,
				 .server.sync_queue = SYNC_QUEUE_INIT,
				 .server.kernel_cache = KERNEL_CACHE_INIT,
				 .pin_fd = -1,
				 .ready_fd = -1 };
	struct why why;
	int err = mountpoint_resolve(mountpoint, &daemon.point);

	if (err)
		why_set(&why, err,
			"cannot mount on %s: %s; the mountpoint must be an"
			" existing directory",
			mountpoint, strerror(-err));
	else
		err = mountpoint_check(&daemon.point, store_path, options,
				       &why);
	if (err) {
		log_line(LOG_ERR, "%s", why.text);
		return err;
	}
	return foreground ? run(&daemon, store_path, options)
			  : run_in_child(&daemon, store_path, options);
}
