#include "base/host.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/util.h"

enum {
	AUFS_MAGIC = 0x61756673,
	BEEGFS_MAGIC = 0x19830326,
	GPFS_MAGIC = 0x47504653,
	LUSTRE_MAGIC = 0x0bd00bd0,
	ORANGEFS_MAGIC = 0x20030528,
	VBOXSF_MAGIC = 0x786f4256,
};

static bool is_remote_magic(uint32_t magic)
{
	static const uint32_t remote[] = {
		NFS_SUPER_MAGIC,  SMB_SUPER_MAGIC, CIFS_SUPER_MAGIC,
		SMB2_SUPER_MAGIC, AFS_SUPER_MAGIC, AFS_FS_MAGIC,
		CEPH_SUPER_MAGIC, V9FS_MAGIC,	   CODA_SUPER_MAGIC,
		LUSTRE_MAGIC,	  GPFS_MAGIC,	   BEEGFS_MAGIC,
		ORANGEFS_MAGIC,	  VBOXSF_MAGIC,
	};

	for (size_t i = 0; i < ARRAY_COUNT(remote); i++)
		if (magic == remote[i])
			return true;
	return false;
}

/* `name` may go on after a '#', as in "curlftpfs#ftp://host/". */
static bool is_remote_name(const char *name)
{
	static const char *const remote[] = {
		"alluxio-fuse", "blobfuse",    "blobfuse2",
		"ceph",		"ceph-fuse",   "curlftpfs",
		"cvmfs2",	"daos",	       "davfs",
		"gcsfuse",	"geesefs",     "glusterfs",
		"goofys",	"gvfsd-fuse",  "google-drive-ocamlfuse",
		"juicefs",	"kbfs",	       "kio-fuse",
		"lizardfs",	"mfs",	       "moosefs",
		"onedriver",	"ossfs",       "mountpoint-s3",
		"rclone",	"s3fs",	       "s3ql",
		"seaweedfs",	"smbnetfs",    "sshfs",
		"virtiofs",	"vmhgfs-fuse",
	};
	size_t size = strcspn(name, "#");

	for (size_t i = 0; i < ARRAY_COUNT(remote); i++)
		if (strlen(remote[i]) == size &&
		    !strncasecmp(name, remote[i], size))
			return true;
	return false;
}

/* The kernel writes a space, and a few other bytes, as "\040". */
static void unescape(char *text)
{
	char *end = text;

	for (const char *at = text; *at; at++) {
		if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
			*end++ = (char)((at[1] - '0') << 6 |
					(at[2] - '0') << 3 | (at[3] - '0'));
			at += 3;
		} else {
			*end++ = *at;
		}
	}
	*end = '\0';
}

/* Takes a line of mountinfo apart, if it is about `device`. */
static bool parse_mount(char *line, const char *device, const char **type_out,
			const char **source_out)
{
	char *rest = strstr(line, " - ");

	strsep(&line, " ");
	strsep(&line, " ");
	if (!rest || !line || strcmp(strsep(&line, " "), device) != 0)
		return false;
	rest += strlen(" - ");

	char *type = strsep(&rest, " "), *source = strsep(&rest, " ");
	if (!source)
		return false;
	unescape(source);
	*type_out = type;
	*source_out = source;
	return true;
}

/*
 * Many FUSE filesystems give their name as the subtype in `type`. The others
 * give it as the source, or have a URL there.
 */
static void classify_fuse(const char *type, const char *source,
			  struct host_kind *kind)
{
	const char *dot = strchr(type, '.'), *name = dot ? dot + 1 : type;

	kind->is_pleatfs = !strcmp(name, "pleatfs");
	kind->is_remote = is_remote_name(name) ||
			  (source[0] != '/' &&
			   (is_remote_name(source) || strstr(source, "://")));
	/*
	 * pleatfs, gocryptfs and fuseblk are not views. Below them lies a
	 * store, ciphertext or a device, and not the same files.
	 */
	kind->is_view = !kind->is_pleatfs && strcmp(name, "gocryptfs") != 0 &&
			strncmp(type, "fuseblk", strlen("fuseblk")) != 0;
	if (source[0] == '/')
		snprintf(kind->backing, sizeof(kind->backing), "%s", source);
}

static void read_mount_table(int fd, struct host_kind *kind)
{
	const char *type, *source;
	char device[32], *line = NULL;
	size_t capacity = 0;
	struct stat status;
	FILE *table =
		fstat(fd, &status) ? NULL : fopen("/proc/self/mountinfo", "re");

	if (!table)
		return;
	snprintf(device, sizeof(device), "%u:%u", major(status.st_dev),
		 minor(status.st_dev));
	while (getline(&line, &capacity, table) > 0) {
		if (!parse_mount(line, device, &type, &source))
			continue;
		snprintf(kind->type, sizeof(kind->type), "%s", type);
		if (kind->is_fuse)
			classify_fuse(type, source, kind);
		break;
	}
	free(line);
	fclose(table);
}

static void identify(int fd, struct host_kind *out, unsigned depth)
{
	struct statfs host = { 0 };

	fstatfs(fd, &host);

	uint32_t magic = host.f_type;
	*out = (struct host_kind){
		.type = "an unknown filesystem",
		.is_remote = is_remote_magic(magic),
		.is_fuse = magic == FUSE_SUPER_MAGIC,
		.is_view = magic == FUSE_SUPER_MAGIC || magic == AUFS_MAGIC ||
			   magic == OVERLAYFS_SUPER_MAGIC,
	};
	read_mount_table(fd, out);

	/*
	 * The filesystem under a pleatfs store was checked when that store was
	 * mounted, so it is not followed.
	 */
	int below_fd =
		out->backing[0] && !out->is_pleatfs && depth < HOST_STACK_MAX
			? open(out->backing, O_PATH | O_CLOEXEC)
			: -1;
	if (below_fd >= 0) {
		struct host_kind below;

		identify(below_fd, &below, depth + 1);
		out->is_remote |= below.is_remote;
		close(below_fd);
	}
	out->is_view |= out->is_remote;
}

void host_identify(int fd, struct host_kind *out)
{
	identify(fd, out, 0);
}

bool host_is_journaled_ext4(int fd)
{
	char path[PATH_MAX], device[PATH_MAX];
	struct stat status;
	unsigned char first = 0;

	if (fstat(fd, &status))
		return false;
	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u",
		 major(status.st_dev), minor(status.st_dev));
	if (!realpath(path, device))
		return false;

	/* This holds the id of the journal's thread, or "<none>". */
	snprintf(path, sizeof(path), "/sys/fs/ext4%.*s/journal_task", NAME_MAX,
		 strrchr(device, '/'));
	int task_fd = open(path, O_RDONLY | O_CLOEXEC);
	if (task_fd < 0)
		return false;

	bool has_journal = read(task_fd, &first, 1) == 1 && isdigit(first);
	close(task_fd);
	return has_journal;
}

int host_sync_backing(const struct host_kind *kind)
{
	struct host_kind host = *kind;
	int err = 0;

	for (int depth = 0; !err && depth < HOST_STACK_MAX; depth++) {
		if (!host.is_fuse || host.is_pleatfs || host.is_remote)
			break;

		int fd = open(host.backing, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (fd < 0) {
			/*
			 * gocryptfs -fsname hides the backing directory, so
			 * sync everything.
			 */
			if (!strcmp(host.type, "fuse.gocryptfs"))
				sync();
			break;
		}
		/*
		 * The kernel does not pass syncfs(2) on to a FUSE daemon, but
		 * it does pass on fsync(2) of a directory. Both are needed.
		 */
		if (syncfs(fd) || (fsync(fd) && errno != EINVAL))
			err = -errno;
		host_identify(fd, &host);
		close(fd);
	}
	return err;
}
