#include "fs/objects/s3_settings.h"

#include <ctype.h>
#include <errno.h>
#include <libeconf.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyz0123456789-"
#define NAME_LETTERS PLAIN "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

enum { PATIENCE_S = 60, PATIENCE_MAX_S = 86400, NAME_BYTES_MAX = 255 };

static bool is_made_of(const char *text, const char *letters)
{
	size_t size = strlen(text);

	return size && size <= NAME_BYTES_MAX && strspn(text, letters) == size;
}

/* Takes `rest` apart at its slashes, and drops the empty parts and ".". */
static int parse_prefix(struct s3_settings *settings, char *rest,
			struct why *why)
{
	char escaped[TEXT_ESCAPED_BYTES(S3_PREFIX_BYTES_MAX)];
	char *end = settings->prefix = calloc(strlen(rest ? rest : "") + 2, 1);

	if (!end)
		return why_set(why, -ENOMEM, "out of memory");
	for (char *part; (part = strsep(&rest, "/"));) {
		if (!strcmp(part, ".."))
			return why_set(why, -EINVAL,
				       "an S3 prefix cannot contain '..'");
		if (*part && strcmp(part, ".") != 0)
			end = stpcpy(stpcpy(end, part), "/");
	}
	if (end - settings->prefix > S3_PREFIX_BYTES_MAX)
		return why_set(why, -ENAMETOOLONG,
			       "an S3 prefix may have at most %d bytes",
			       S3_PREFIX_BYTES_MAX - 1);
	text_printable(escaped, sizeof(escaped), settings->prefix);
	if (strcmp(escaped, settings->prefix) != 0)
		return why_set(why, -EINVAL,
			       "the S3 prefix '%s' is not printable UTF-8",
			       settings->prefix);
	return 0;
}

/* A URL that is refused may hold a password, so no message repeats it. */
static int parse_url(struct s3_settings *settings, const char *url,
		     struct why *why)
{
	if (strncasecmp(url, "s3://", strlen("s3://")) != 0)
		return why_set(why, -EINVAL,
			       "a destination is a directory or"
			       " s3://BUCKET/PREFIX; name a server other than"
			       " Amazon's in AWS_ENDPOINT_URL");

	char *rest = strdup(url + strlen("s3://"));
	if (!rest)
		return why_set(why, -ENOMEM, "out of memory");
	settings->bucket = strsep(&rest, "/");
	if (!is_made_of(settings->bucket, NAME_LETTERS) ||
	    !isalnum((unsigned char)settings->bucket[0]))
		return why_set(
			why, -EINVAL,
			"s3:// must be followed by a bucket's name; the"
			" server goes in AWS_ENDPOINT_URL, and the key in"
			" AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
	return parse_prefix(settings, rest, why);
}

/* A copy without the white space that pasting adds; NULL if nothing is left. */
static char *trimmed(const char *text)
{
	text = text ? text + strspn(text, " \t\r\n") : "";

	size_t size = strlen(text);
	while (size && isspace((unsigned char)text[size - 1]))
		size--;
	return size ? strndup(text, size) : NULL;
}

static char *variable(const char *name)
{
	return trimmed(getenv(name));
}

/* One profile's section of ~/.aws/credentials or ~/.aws/config. */
struct section {
	econf_file *file; /* NULL if there is none */
	char *name;
};

static char *section_get(const struct section *section, const char *key)
{
	char *raw = NULL;

	if (!section->file ||
	    econf_getStringValue(section->file, section->name, key, &raw))
		return NULL;

	char *value = trimmed(raw);
	free(raw);
	return value;
}

static int section_open(struct section *section, const char *path_variable,
			const char *usual_name, struct why *why)
{
	const struct passwd *user = getpwuid(geteuid());
	const char *home = getenv("HOME");
	char *path = variable(path_variable);
	int err = 0;

	if (!home)
		home = user ? user->pw_dir : "";
	if (!path)
		path = text_format("%s/.aws/%s", home, usual_name);
	if (!path || !section->name) {
		err = why_set(why, -ENOMEM, "out of memory");
	} else if (!access(path, F_OK)) {
		econf_err failure =
			econf_readFile(&section->file, path, "=", "#;");

		if (failure) {
			section->file = NULL;
			err = why_set(why, -EINVAL, "cannot read %s: %s", path,
				      econf_errString(failure));
		}
	}
	free(path);
	return err;
}

static void section_close(struct section *section)
{
	if (section->file)
		econf_freeFile(section->file);
	free(section->name);
}

/* The first of two variables that is set, or else the profile's value. */
static char *setting(const char *first, const char *second,
		     const struct section *config, const char *key)
{
	char *value = variable(first);

	if (!value && second)
		value = variable(second);
	return value ? value : section_get(config, key);
}

static bool is_one_word(const char *text)
{
	while (text && isgraph((unsigned char)*text))
		text++;
	return !text || !*text;
}

/* The three parts of a key come from one place, and are never mixed. */
static int load_key(struct s3_settings *settings,
		    const struct section sections[2], struct why *why)
{
	settings->key_id = variable("AWS_ACCESS_KEY_ID");
	settings->secret = variable("AWS_SECRET_ACCESS_KEY");
	if (settings->key_id)
		settings->token = variable("AWS_SESSION_TOKEN");
	for (int i = 0; i < 2 && !settings->key_id && !settings->secret; i++) {
		const struct section *from = &sections[i];

		settings->key_id = section_get(from, "aws_access_key_id");
		settings->secret = section_get(from, "aws_secret_access_key");
		if (settings->key_id)
			settings->token =
				section_get(from, "aws_session_token");
	}
	if (!settings->key_id != !settings->secret)
		return why_set(why, -EINVAL,
			       "only half of an S3 key is set; %s is missing",
			       settings->key_id ? "AWS_SECRET_ACCESS_KEY"
						: "AWS_ACCESS_KEY_ID");
	if (!is_one_word(settings->key_id) || !is_one_word(settings->token))
		return why_set(why, -EINVAL,
			       "the S3 access key or session token has a space"
			       " or a line break in it");
	return 0;
}

/* A bucket with a dot in its name would not match Amazon's certificate. */
static void use_amazon(struct s3_settings *settings)
{
	bool is_in_host = is_made_of(settings->bucket, PLAIN);

	for (char *at = settings->region; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	settings->uses_tls = true;
	settings->host = text_format(
		"%s%ss3.%s.amazonaws.com%s", is_in_host ? settings->bucket : "",
		is_in_host ? "." : "", settings->region,
		strncmp(settings->region, "cn-", 3) ? "" : ".cn");
	settings->bucket_path = is_in_host
					? strdup("/")
					: text_format("/%s/", settings->bucket);
}

static int use_endpoint(struct s3_settings *settings, const char *endpoint,
			const struct curl_api *curl, struct why *why)
{
	char *scheme = NULL, *host = NULL, *port = NULL, *path = NULL;
	CURLU *url = curl->url();
	bool is_valid = url &&
			!curl->url_set(url, CURLUPART_URL, endpoint,
				       CURLU_DISALLOW_USER) &&
			!curl->url_get(url, CURLUPART_SCHEME, &scheme, 0) &&
			(!strcmp(scheme, "http") || !strcmp(scheme, "https")) &&
			!curl->url_get(url, CURLUPART_HOST, &host, 0) &&
			!curl->url_get(url, CURLUPART_PATH, &path, 0);

	if (is_valid) {
		size_t path_size = strlen(path);

		while (path_size && path[path_size - 1] == '/')
			path_size--;
		curl->url_get(url, CURLUPART_PORT, &port,
			      CURLU_NO_DEFAULT_PORT);
		settings->uses_tls = !strcmp(scheme, "https");
		settings->host = text_format("%s%s%s", host, port ? ":" : "",
					     port ? port : "");
		settings->bucket_path = text_format("%.*s/%s/", (int)path_size,
						    path, settings->bucket);
	}
	curl->free(scheme);
	curl->free(host);
	curl->free(port);
	curl->free(path);
	curl->url_cleanup(url);
	return is_valid ? 0
			: why_set(why, -EINVAL,
				  "AWS_ENDPOINT_URL must be https://HOST[:PORT]"
				  " or http://HOST[:PORT]");
}

static int load_server(struct s3_settings *settings,
		       const struct section *config,
		       const struct curl_api *curl, struct why *why)
{
	settings->ca_bundle =
		setting("AWS_CA_BUNDLE", NULL, config, "ca_bundle");
	settings->region =
		setting("AWS_REGION", "AWS_DEFAULT_REGION", config, "region");
	if (!settings->region)
		settings->region = strdup("us-east-1");
	if (!settings->region || !is_made_of(settings->region, NAME_LETTERS))
		return why_set(why, -EINVAL,
			       "AWS_REGION must be a name like eu-west-1");

	char *endpoint = setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL",
				 config, "endpoint_url");
	int err = 0;

	if (endpoint)
		err = use_endpoint(settings, endpoint, curl, why);
	else
		use_amazon(settings);
	free(endpoint);
	if (!err && (!settings->host || !settings->bucket_path))
		err = why_set(why, -ENOMEM, "out of memory");
	return err;
}

static int load_patience(struct s3_settings *settings, struct why *why)
{
	const char *text = getenv("PLEATFS_S3_TIMEOUT");
	char *end = NULL;
	long seconds = text && *text ? strtol(text, &end, 10) : PATIENCE_S;

	if ((end && *end) || seconds < 1 || seconds > PATIENCE_MAX_S)
		return why_set(why, -EINVAL,
			       "PLEATFS_S3_TIMEOUT must be a number of seconds"
			       " from 1 to %d",
			       PATIENCE_MAX_S);
	settings->patience_s = (int)seconds;
	return 0;
}

int s3_settings_load(struct s3_settings *settings, const char *url,
		     const struct curl_api *curl, struct why *why)
{
	char *profile = variable("AWS_PROFILE");
	bool is_default = !profile || !strcmp(profile, "default");
	struct section sections[2] = {
		{ .name = strdup(is_default ? "default" : profile) },
		{ .name = is_default ? strdup("default")
				     : text_format("profile %s", profile) },
	};

	*settings = (struct s3_settings){ 0 };

	int err = parse_url(settings, url, why);
	if (!err)
		err = load_patience(settings, why);
	if (!err)
		err = section_open(&sections[0], "AWS_SHARED_CREDENTIALS_FILE",
				   "credentials", why);
	if (!err)
		err = section_open(&sections[1], "AWS_CONFIG_FILE", "config",
				   why);
	if (!err)
		err = load_key(settings, sections, why);
	if (!err && !is_default && !settings->key_id)
		err = why_set(why, -EINVAL,
			      "the AWS profile '%s' has no aws_access_key_id",
			      profile);
	if (!err)
		err = load_server(settings, &sections[1], curl, why);
	section_close(&sections[0]);
	section_close(&sections[1]);
	free(profile);
	return err;
}

void s3_settings_free(struct s3_settings *settings)
{
	free(settings->bucket);
	free(settings->prefix);
	free(settings->key_id);
	free(settings->secret);
	free(settings->token);
	free(settings->ca_bundle);
	free(settings->region);
	free(settings->host);
	free(settings->bucket_path);
}
