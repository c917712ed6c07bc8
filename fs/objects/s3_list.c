/* Lists a prefix with ListObjectsV2, a page at a time. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "fs/objects/s3.h"
#include "fs/objects/xml.h"

/* A thousand keys of a thousand bytes each, all percent-encoded. */
enum { PAGE_BYTES_MAX = 8 * MIB };

struct entry {
	char *key; /* with the prefix, as the server sent it */
	int64_t size, modified_s;
};

#define NO_ENTRY ((struct entry){ NULL, -1, 0 })

struct page {
	struct array entries;
	struct entry next;
	bool is_listing, is_encoded;
	enum { END_UNSTATED, END_REACHED, END_NOT_REACHED } end;
	char *token;
};

static int replace(char **string, const char *text)
{
	free(*string);
	*string = strdup(text);
	return *string ? 0 : -ENOMEM;
}

static int note_field(struct entry *entry, const char *name, const char *text)
{
	struct tm fields = { 0 };
	char *end;

	if (!strcmp(name, "Key"))
		return replace(&entry->key, text);
	if (!strcmp(name, "Size")) {
		entry->size = strtoll(text, &end, 10);
		return end == text || *end ? -EPROTO : 0;
	}
	if (!strcmp(name, "LastModified")) {
		if (!strptime(text, "%Y-%m-%dT%H:%M:%S", &fields))
			return -EPROTO;
		entry->modified_s = timegm(&fields);
	}
	return 0;
}

static int end_entry(struct page *page)
{
	if (!page->next.key || page->next.size < 0)
		return -EPROTO;

	int err = array_add(&page->entries, &page->next, sizeof(page->next));
	if (!err)
		page->next = NO_ENTRY;
	return err;
}

static int note_element(void *arg, unsigned depth, const char *name, char *text)
{
	struct page *page = arg;

	if (depth == 0)
		page->is_listing = !strcmp(name, "ListBucketResult");
	if (depth == 2)
		return note_field(&page->next, name, text);
	if (depth != 1)
		return 0;
	if (!strcmp(name, "Contents"))
		return end_entry(page);
	if (!strcmp(name, "NextContinuationToken") && *text)
		return replace(&page->token, text);
	if (!strcmp(name, "EncodingType"))
		page->is_encoded = !strcmp(text, "url");
	if (!strcmp(name, "IsTruncated") && !strcmp(text, "false"))
		page->end = END_REACHED;
	if (!strcmp(name, "IsTruncated") && !strcmp(text, "true"))
		page->end = END_NOT_REACHED;
	return 0;
}

static void page_free(struct page *page)
{
	struct entry *entries = page->entries.items;

	for (size_t i = 0; i < page->entries.count; i++)
		free(entries[i].key);
	free(entries);
	free(page->next.key);
	free(page->token);
}

struct listing {
	struct s3 *s3;
	const char *folder;
	char *prefix; /* the store's and the folder's */
	char *token;  /* of the next page; NULL for the first */
	objects_visit *visit;
	void *arg;
	struct object_call call;
};

static int listing_fail(const struct listing *listing, int err)
{
	return objects_fail(
		&listing->s3->objects, listing->call,
		err == -EPROTO ? -EIO : err, "list", listing->folder,
		err == -EPROTO ? "the server's listing is malformed" : NULL);
}

/* The parameters are in the sorted order that the signature needs. */
static char *make_query(const struct listing *listing)
{
	const struct curl_api *curl = &listing->s3->curl;
	const char *token = listing->token;
	char *prefix = curl->easy_escape(NULL, listing->prefix, 0);
	char *encoded_token = curl->easy_escape(NULL, token ? token : "", 0);
	char *query = NULL;

	if (prefix && encoded_token)
		query = text_format(
			"%s%s%sencoding-type=url&list-type=2&prefix=%s",
			token ? "continuation-token=" : "", encoded_token,
			token ? "&" : "", prefix);
	curl->free(prefix);
	curl->free(encoded_token);
	return query;
}

/* Only a page that says how the listing goes on is believed (O2). */
static int parse_page(const struct listing *listing,
		      const struct s3_buffer *body, struct page *page)
{
	int err = xml_read(body->bytes, body->size, note_element, page);

	if (err)
		return err;
	if (!page->is_listing || page->end == END_UNSTATED)
		return -EPROTO;
	if (page->end == END_REACHED)
		return 0;
	if (!page->token ||
	    (listing->token && !strcmp(listing->token, page->token)))
		return -EPROTO;
	return 0;
}

static int fetch_page(const struct listing *listing, struct page *page)
{
	struct s3_buffer body = { .limit = PAGE_BYTES_MAX };
	char *query = make_query(listing);
	struct s3_request request = { .method = "GET",
				      .verb = "list",
				      .key = listing->folder,
				      .query = query,
				      .into = &body,
				      .call = listing->call };
	struct s3_reply reply;

	if (!query)
		return listing_fail(listing, -ENOMEM);

	int err = s3_send(listing->s3, &request, &reply);
	if (!err) {
		err = parse_page(listing, &body, page);
		err = err ? listing_fail(listing, err) : 0;
	}
	free(body.bytes);
	free(query);
	return err;
}

static int visit_key(const struct listing *listing, const char *key,
		     const struct entry *entry)
{
	if (strncmp(key, listing->prefix, strlen(listing->prefix)) != 0)
		return listing_fail(listing, -EPROTO);

	/* Consoles make an empty object to stand for a folder. */
	if (!entry->size && *key && key[strlen(key) - 1] == '/')
		return 0;
	return listing->visit(
		listing->arg,
		&(struct object_info){
			key + strlen(listing->s3->settings.prefix), entry->size,
			entry->modified_s });
}

/* An encoded key has '+' for a space, as a form's field does. */
static int visit_encoded_key(const struct listing *listing, struct entry *entry)
{
	const struct curl_api *curl = &listing->s3->curl;

	for (char *at = entry->key; (at = strchr(at, '+'));)
		*at = ' ';

	char *key = curl->easy_unescape(NULL, entry->key, 0, NULL);
	int err = key ? visit_key(listing, key, entry)
		      : listing_fail(listing, -ENOMEM);

	curl->free(key);
	return err;
}

/* Leaves no token after the last page. */
static int list_page(struct listing *listing)
{
	struct page page = { .next = NO_ENTRY };
	int err = fetch_page(listing, &page);
	struct entry *entries = page.entries.items;

	for (size_t i = 0; !err && i < page.entries.count; i++)
		err = page.is_encoded
			      ? visit_encoded_key(listing, &entries[i])
			      : visit_key(listing, entries[i].key, &entries[i]);
	free(listing->token);
	listing->token = NULL;
	if (!err && page.end == END_NOT_REACHED) {
		listing->token = page.token;
		page.token = NULL;
	}
	page_free(&page);
	return err;
}

int s3_list(struct objects *objects, const char *folder, objects_visit *visit,
	    void *arg, struct object_call call)
{
	struct s3 *s3 = s3_of(objects);
	struct listing listing = {
		.s3 = s3,
		.folder = folder,
		.prefix = text_format("%s%s", s3->settings.prefix, folder),
		.visit = visit,
		.arg = arg,
		.call = call,
	};
	int err;

	if (!listing.prefix)
		return listing_fail(&listing, -ENOMEM);
	do
		err = list_page(&listing);
	while (listing.token);
	free(listing.prefix);
	return err;
}
