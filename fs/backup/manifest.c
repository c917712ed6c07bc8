#include "fs/backup/manifest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uuid/uuid.h>

#include "base/text.h"

/* The JSON is followed by a line that holds its hash. */
enum { HASH_LINE_BYTES = sizeof(struct sha256_hex), MANIFEST_BYTES_MAX = MIB };

static const char damaged[] = "is damaged";
static const char newer[] = "is of a newer format than this program reads";
static const char gone[] = "has been removed";

struct manifest_key {
	char text[sizeof(MANIFEST_FOLDER) + BACKUP_NAME_BYTES_MAX];
};

static struct manifest_key key_of(const char *name)
{
	struct manifest_key key;

	snprintf(key.text, sizeof(key), MANIFEST_FOLDER "%s", name);
	return key;
}

int manifest_check_name(const char *name, struct why *why)
{
	char printable[TEXT_ESCAPED_BYTES(BACKUP_NAME_BYTES_MAX)];

	if (!*name || strlen(name) > BACKUP_NAME_BYTES_MAX)
		return why_set(why, -EINVAL,
			       "a backup's name has 1 to %d bytes",
			       BACKUP_NAME_BYTES_MAX);
	if (!strcasecmp(name, "latest"))
		return why_set(why, -EINVAL,
			       "'%s' always means the newest backup, so it"
			       " cannot be the name of one",
			       name);
	/* A comma or a backslash could not be given in `mount -o at=NAME`. */
	if (name[0] == '.' || strpbrk(name, "/,\\") ||
	    strcmp(text_escape(printable, sizeof(printable), name), name) != 0)
		return why_set(why, -EINVAL,
			       "'%s' cannot be a backup's name, which is"
			       " printable UTF-8 with no slash, backslash or"
			       " comma, and no dot in front",
			       name);
	return 0;
}

static json_t *encode(const struct manifest *manifest)
{
	const struct store_identity *identity = &manifest->identity;
	char uuid[UUID_STR_LEN];

	uuid_unparse_lower(identity->uuid, uuid);
	/* clang-format off */
	return json_pack("{si sI ss ss ss si sI sI sI sI sI sI ss sI}",
		"version", BACKUP_FORMAT_VERSION,
		"time_ns", (json_int_t)manifest->time_ns,
		"host", manifest->host,
		"store", manifest->store,
		"uuid", uuid,
		"store_version", (int)identity->version,
		"compatible", (json_int_t)identity->compatible,
		"incompatible", (json_int_t)identity->incompatible,
		"files", (json_int_t)manifest->files,
		"logical_bytes", (json_int_t)manifest->logical_bytes,
		"stored_bytes", (json_int_t)manifest->stored_bytes,
		"damaged_pages", (json_int_t)manifest->damaged_pages,
		"catalog", data_key(&manifest->catalog).text,
		"catalog_bytes", (json_int_t)manifest->catalog.size);
	/* clang-format on */
}

int manifest_publish(const struct dest *dest, const struct manifest *manifest)
{
	json_t *json = encode(manifest);
	char text[8 * KIB];
	size_t capacity = sizeof(text) - HASH_LINE_BYTES - 2;
	size_t size =
		json ? json_dumpb(json, text, capacity, JSON_INDENT(1)) : 0;

	json_decref(json);
	if (!size || size > capacity)
		return -ENOMEM;
	text[size++] = '\n';
	size += sprintf(text + size, "%s\n",
			sha256_hex(sha256(text, size)).text);
	return objects_create(dest->objects, key_of(manifest->name).text, text,
			      size, dest_call(dest));
}

int manifest_remove(const struct dest *dest, const char *name)
{
	return objects_remove(dest->objects, key_of(name).text,
			      dest_call(dest));
}

/* Returns the manifest's fault, or NULL. */
static const char *decode(json_t *json, struct manifest *out)
{
	const char *host, *store, *uuid, *catalog;
	json_int_t catalog_bytes;

	if (job_number(json, "version") > BACKUP_FORMAT_VERSION)
		return newer;
	if (json_unpack(json, "{ss ss ss ss sI}", "host", &host, "store",
			&store, "uuid", &uuid, "catalog", &catalog,
			"catalog_bytes", &catalog_bytes) ||
	    uuid_parse(uuid, out->identity.uuid) ||
	    !data_parse_key(catalog, &out->catalog) || catalog_bytes < 0 ||
	    catalog_bytes > UINT32_MAX)
		return damaged;
	out->catalog.size = catalog_bytes;
	text_printable(out->host, sizeof(out->host), host);
	text_printable(out->store, sizeof(out->store), store);
	out->time_ns = job_number(json, "time_ns");
	out->identity.version = job_number(json, "store_version");
	out->identity.compatible = job_number(json, "compatible");
	out->identity.incompatible = job_number(json, "incompatible");
	out->files = job_number(json, "files");
	out->logical_bytes = job_number(json, "logical_bytes");
	out->stored_bytes = job_number(json, "stored_bytes");
	out->damaged_pages = job_number(json, "damaged_pages");
	return NULL;
}

static void parse(const char *text, size_t size, struct manifest *out)
{
	struct manifest parsed = *out;
	size_t json_bytes = size - MIN(size, HASH_LINE_BYTES);

	out->fault = damaged;
	if (!json_bytes ||
	    memcmp(text + json_bytes, sha256_hex(sha256(text, json_bytes)).text,
		   HASH_LINE_BYTES - 1) != 0)
		return;

	json_t *json = json_loadb(text, json_bytes, 0, NULL);
	out->fault = decode(json, &parsed);
	json_decref(json);
	if (!out->fault)
		*out = parsed;
}

/* Fills in a manifest of which only the name is set. */
static int load(void *manifests, size_t index, const struct dest *dest)
{
	struct manifest *manifest = (struct manifest *)manifests + index;
	void *text = NULL;
	size_t size = 0;
	int err =
		objects_get(dest->objects, key_of(manifest->name).text,
			    MANIFEST_BYTES_MAX, &text, &size, dest_call(dest));

	if (err && !data_is_damage(dest, err))
		return err;
	if (err)
		manifest->fault = err == -ENOENT ? gone : damaged;
	else
		parse(text, size, manifest);
	free(text);
	return 0;
}

static int add_name(void *manifests, const struct object_info *object)
{
	const char *name = object->key + strlen(MANIFEST_FOLDER);
	struct manifest manifest = { 0 };

	if (manifest_check_name(name, NULL))
		return 0;
	snprintf(manifest.name, sizeof(manifest.name), "%s", name);
	return array_add(manifests, &manifest, sizeof(manifest));
}

static int newest_first(const void *left, const void *right)
{
	const struct manifest *a = left, *b = right;

	if (!a->fault != !b->fault)
		return a->fault ? 1 : -1;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? 1 : -1;
	return strcmp(b->name, a->name);
}

int manifest_list(const struct dest *dest, struct array *out)
{
	int err = objects_list(dest->objects, MANIFEST_FOLDER, add_name, out,
			       dest_call(dest));

	if (!err)
		err = dest_parallel(dest, out->count, load, out->items);
	if (!err && out->count)
		qsort(out->items, out->count, sizeof(struct manifest),
		      newest_first);
	return err;
}

int manifest_not_found(const struct dest *dest, const char *name)
{
	int err = dest_check_format(dest);

	if (err < 0)
		return err;
	if (!name)
		return why_set(dest->why, -ENOENT, "%s holds no backups",
			       dest_name(dest));
	return why_set(dest->why, -ENOENT,
		       "%s has no backup named '%s'; 'pleatfs backups' lists"
		       " them",
		       dest_name(dest), name);
}

/*
 * A manifest that cannot be read may be the newest, so it is not passed over.
 */
static int find_latest(const struct dest *dest, struct manifest *out)
{
	struct array list = { 0 };
	int err = manifest_list(dest, &list);
	const struct manifest *manifests = list.items;

	for (size_t i = 0; !err && i < list.count; i++)
		if (manifests[i].fault && manifests[i].fault != gone)
			err = why_set(dest->why, -EUCLEAN,
				      "cannot tell which backup is the latest,"
				      " because the manifest of '%s' %s; give"
				      " a backup's name",
				      manifests[i].name, manifests[i].fault);
	if (!err && list.count && !manifests[0].fault)
		*out = manifests[0];
	else if (!err)
		err = manifest_not_found(dest, NULL);
	free(list.items);
	return err;
}

int manifest_find(const struct dest *dest, const char *name,
		  struct manifest *out)
{
	*out = (struct manifest){ 0 };
	if (!name || !strcasecmp(name, "latest"))
		return find_latest(dest, out);
	if (manifest_check_name(name, NULL))
		return manifest_not_found(dest, name);
	snprintf(out->name, sizeof(out->name), "%s", name);

	int err = load(out, 0, dest);
	if (err || !out->fault)
		return err;
	if (out->fault == gone)
		return manifest_not_found(dest, name);
	return why_set(dest->why, -EUCLEAN, "the manifest of backup '%s' %s",
		       name, out->fault);
}

bool manifest_is_of(const struct manifest *manifest, const uint8_t *uuid)
{
	return !manifest->fault &&
	       !memcmp(manifest->identity.uuid, uuid, UUID_BYTES);
}

json_t *manifest_describe(const struct manifest *manifest)
{
	time_t seconds = manifest->time_ns / SECOND_NS;
	char time[32], uuid[UUID_STR_LEN];
	struct tm parts;

	strftime(time, sizeof(time), "%FT%TZ", gmtime_r(&seconds, &parts));
	uuid_unparse_lower(manifest->identity.uuid, uuid);
	/* clang-format off */
	return json_pack("{ss ss ss ss ss sI sI sI sI}",
		"name", manifest->name,
		"time", time,
		"host", manifest->host,
		"store", manifest->store,
		"uuid", uuid,
		"files", (json_int_t)manifest->files,
		"logical_bytes", (json_int_t)manifest->logical_bytes,
		"stored_bytes", (json_int_t)manifest->stored_bytes,
		"damaged_pages", (json_int_t)manifest->damaged_pages);
	/* clang-format on */
}
