/*
 * Makes one call on an object store, and exits with its errno.
 * usage: objects-tool DEST get|remove KEY | read KEY OFFSET SIZE | list FOLDER
 *                          | create KEY TEXT | put KEY FILE HASHED_FILE
 *                          | link KEY FILE | sweep | name
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/objects/objects.h"

static char buffer[8 * MIB];

static int print_object(void *arg, const struct object_info *object)
{
	(void)arg;
	printf("%llu %lld %s\n", (unsigned long long)object->size,
	       (long long)object->modified_s, object->key);
	return 0;
}

static int put(struct objects *objects, char **words, struct object_call call)
{
	size_t size = read(open(words[2], O_RDONLY), buffer, sizeof(buffer));
	struct sha256 hash = sha256(buffer, size);

	return objects_put(
		objects, words[0],
		&(struct object_body){ .fd = open(words[1], O_RDONLY),
				       .size = size,
				       .hash = &hash },
		call);
}

static int create(struct objects *objects, char **words,
		  struct object_call call)
{
	bool is_atomic;
	int err = objects_probe_create(objects, "probe", &is_atomic, call);

	if (err)
		return err;
	puts(is_atomic ? "atomic" : "not atomic");
	return objects_create(objects, words[0], words[1], strlen(words[1]),
			      call);
}

static int act(struct objects *objects, const char *verb, char **words,
	       struct object_call call)
{
	void *bytes = NULL;
	size_t size = 0;
	int err = -EINVAL;

	if (!strcmp(verb, "get")) {
		err = objects_get(objects, words[0], 4 * MIB, &bytes, &size,
				  call);
		if (!err)
			fwrite(bytes, 1, size, stdout);
		free(bytes);
	} else if (!strcmp(verb, "read")) {
		size = strtoul(words[2], NULL, 10);
		err = objects_read(objects, words[0], buffer, size,
				   strtoul(words[1], NULL, 10), call);
		fwrite(buffer, 1, err ? 0 : size, stdout);
	} else if (!strcmp(verb, "list")) {
		err = objects_list(objects, words[0], print_object, NULL, call);
	} else if (!strcmp(verb, "put")) {
		err = put(objects, words, call);
	} else if (!strcmp(verb, "create")) {
		err = create(objects, words, call);
	} else if (!strcmp(verb, "link")) {
		err = objects_link(objects, words[0], AT_FDCWD, words[1], call);
	} else if (!strcmp(verb, "remove")) {
		err = objects_remove(objects, words[0], call);
	} else if (!strcmp(verb, "sweep")) {
		err = objects_sweep(objects, call);
	} else if (!strcmp(verb, "name")) {
		err = puts(objects_name(objects)) < 0 ? -EIO : 0;
	}
	return err;
}

int main(int argc, char **argv)
{
	struct objects *objects = NULL;
	struct why why = { "" };

	if (argc < 3)
		return EINVAL;

	int err = objects_open(argv[1], true, &objects, &why);
	if (!err)
		err = act(objects, argv[2], argv + 3,
			  (struct object_call){ .why = &why });
	if (err)
		log_line(LOG_ERR, "%s", why.text);
	objects_close(objects);
	return -err;
}
