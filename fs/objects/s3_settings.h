/* Where an S3 URL leads and with which key, as AWS's own tools would see it. */
#ifndef FS_OBJECTS_S3_SETTINGS_H
#define FS_OBJECTS_S3_SETTINGS_H

#include <stdbool.h>

#include "fs/objects/curl_api.h"

/* S3 allows keys of 1,024 bytes, and ours need some of them. */
enum { S3_PREFIX_BYTES_MAX = 768 };

struct s3_settings {
	char *bucket;
	char *prefix; /* "", or ends with '/' */

	char *key_id, *secret;	 /* both NULL for a public bucket */
	char *token, *ca_bundle; /* may be NULL */
	char *region;

	bool uses_tls;
	char *host;	   /* with its port, if that is not the usual one */
	char *bucket_path; /* what precedes a key in a URL; ends with '/' */
	int patience_s;	   /* how long a request is retried */
};

/* Free the settings afterwards, whatever this returns. */
int s3_settings_load(struct s3_settings *settings, const char *url,
		     const struct curl_api *curl, struct why *why);
void s3_settings_free(struct s3_settings *settings);

#endif
