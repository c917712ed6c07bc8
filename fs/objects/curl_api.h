/*
 * libcurl, loaded when S3 is first used. Linking it would make every command
 * need it, and load its thirty libraries.
 */
#ifndef FS_OBJECTS_CURL_API_H
#define FS_OBJECTS_CURL_API_H

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/log.h"

/* clang-format off */
#define CURL_FUNCTIONS(X) \
	X(global_init) X(free) \
	X(easy_init) X(easy_reset) X(easy_cleanup) X(easy_perform) \
	X(easy_setopt) X(easy_getinfo) X(easy_strerror) \
	X(easy_escape) X(easy_unescape) \
	X(slist_append) X(slist_free_all) \
	X(url) X(url_set) X(url_get) X(url_cleanup)
/* clang-format on */

#define CURL_MEMBER(name) __typeof__(curl_##name) *(name);
struct curl_api {
	CURL_FUNCTIONS(CURL_MEMBER)
};

int curl_api_load(struct curl_api *api, struct why *why);

#endif
