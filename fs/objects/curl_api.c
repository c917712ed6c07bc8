#include "fs/objects/curl_api.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define SYMBOL(name) { "curl_" #name, offsetof(struct curl_api, name) },
static const struct {
	const char *name;
	size_t offset;
} symbols[] = { CURL_FUNCTIONS(SYMBOL) };

int curl_api_load(struct curl_api *api, struct why *why)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);

	for (size_t i = 0; i < ARRAY_COUNT(symbols); i++) {
		void *function =
			library ? dlsym(library, symbols[i].name) : NULL;

		if (!function)
			return why_set(why, -ENOSYS,
				       "S3 needs libcurl 7.62 or later (%s);"
				       " install the package libcurl4",
				       dlerror());
		memcpy((char *)api + symbols[i].offset, &function,
		       sizeof(function));
	}
	if (api->global_init(CURL_GLOBAL_DEFAULT))
		return why_set(why, -EIO, "libcurl cannot start");
	return 0;
}
