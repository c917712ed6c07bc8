#include "fs/backup/database.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "meta/db_page.h"

enum {
	CHUNK_BYTES = CHUNK_PAGES * DB_PAGE_BYTES,
	ZSTD_LEVEL = 3,
};

#define NO_BUNDLE UINT32_MAX

/* The last chunk may be short. */
static size_t chunk_bytes(const struct catalog *catalog, size_t index)
{
	return MIN(catalog->counts.database_pages - index * CHUNK_PAGES,
		   CHUNK_PAGES) *
	       DB_PAGE_BYTES;
}

static uint32_t page_number(size_t chunk, size_t offset)
{
	return chunk * CHUNK_PAGES + offset / DB_PAGE_BYTES + 1;
}

struct sending {
	const struct dest *dest;
	struct sender *sender;
	int fd;
	const uint8_t *uuid;
	struct catalog *catalog;
	size_t bundled_bytes;
	uint8_t plain[CHUNK_BYTES];
	uint8_t bundle[BUNDLE_BYTES_MAX];
};

/*
 * Reads and checks a chunk, and zeroes its checksums. They depend on the
 * store's UUID, so they would make a snapshot differ from its original in every
 * page.
 */
static int read_chunk(struct sending *sending, size_t index)
{
	size_t size = chunk_bytes(sending->catalog, index);
	int err = io_read(sending->fd, sending->plain, size,
			  (uint64_t)index * CHUNK_BYTES);

	for (size_t at = 0; !err && at < size; at += DB_PAGE_BYTES) {
		uint8_t *page = sending->plain + at;

		if (!db_page_is_sound(sending->uuid, page_number(index, at),
				      page))
			err = -EIO;
		memset(page + DB_CHECKSUM_AT, 0, DB_CHECKSUM_BYTES);
	}
	return sending->dest->progress->stop ? -EINTR : err;
}

/* Gives each unchanged chunk its place in the bundles of `previous`. */
static int compare_chunks(struct sending *sending,
			  const struct catalog *previous, uint64_t *used_bytes)
{
	struct catalog *catalog = sending->catalog;

	for (size_t i = 0; i < catalog->counts.chunks; i++) {
		struct catalog_chunk *chunk = &catalog->chunks[i];
		int err = read_chunk(sending, i);

		if (err)
			return err;
		chunk->hash = sha256(sending->plain, chunk_bytes(catalog, i));
		chunk->bundle = NO_BUNDLE;
		if (i < previous->counts.chunks &&
		    !memcmp(&chunk->hash, &previous->chunks[i].hash,
			    sizeof(chunk->hash))) {
			*chunk = previous->chunks[i];
			used_bytes[chunk->bundle] += chunk->size;
		}
	}
	return 0;
}

/*
 * Adds an earlier bundle to the catalog, and gives its index there or
 * NO_BUNDLE. One that is mostly outdated is dropped, so that a restore never
 * fetches more than a few times what it needs.
 */
static int adopt_bundle(struct sending *sending, const struct data_ref *bundle,
			uint64_t used_bytes, uint32_t *index_out)
{
	struct catalog *catalog = sending->catalog;
	int is_kept =
		used_bytes > bundle->size / 4
			? sender_reuse(sending->sender, sending->dest, bundle)
			: 0;

	*index_out = is_kept > 0 ? catalog->counts.bundles++ : NO_BUNDLE;
	if (is_kept > 0)
		catalog->bundles[*index_out] = *bundle;
	return MIN(is_kept, 0);
}

static int reuse_chunks(struct sending *sending, const struct catalog *previous)
{
	struct catalog *catalog = sending->catalog;
	size_t count = previous->counts.bundles;
	uint64_t *used_bytes = calloc(count + 1, sizeof(*used_bytes));
	uint32_t *new_index = calloc(count + 1, sizeof(*new_index));
	int err = used_bytes && new_index
			  ? compare_chunks(sending, previous, used_bytes)
			  : -ENOMEM;

	for (size_t i = 0; !err && i < count; i++)
		err = adopt_bundle(sending, &previous->bundles[i],
				   used_bytes[i], &new_index[i]);
	for (size_t i = 0; !err && i < catalog->counts.chunks; i++)
		if (catalog->chunks[i].bundle != NO_BUNDLE)
			catalog->chunks[i].bundle =
				new_index[catalog->chunks[i].bundle];
	free(used_bytes);
	free(new_index);
	return err;
}

static int send_bundle(struct sending *sending)
{
	struct catalog *catalog = sending->catalog;
	const struct parcel parcel = { .bytes = sending->bundle,
				       .size = sending->bundled_bytes };

	if (!parcel.size)
		return 0;
	sending->bundled_bytes = 0;
	return sender_send(sending->sender, sending->dest, &parcel,
			   &catalog->bundles[catalog->counts.bundles++]);
}

static int add_chunk(struct sending *sending, size_t index)
{
	struct catalog *catalog = sending->catalog;
	struct catalog_chunk *chunk = &catalog->chunks[index];
	size_t room = ZSTD_COMPRESSBOUND(CHUNK_BYTES);
	int err = read_chunk(sending, index);

	if (!err && sending->bundled_bytes + room > BUNDLE_BYTES_MAX)
		err = send_bundle(sending);
	if (err)
		return err;

	size_t size = ZSTD_compress(sending->bundle + sending->bundled_bytes,
				    room, sending->plain,
				    chunk_bytes(catalog, index), ZSTD_LEVEL);
	if (ZSTD_isError(size))
		return -ENOMEM;
	chunk->bundle = catalog->counts.bundles;
	chunk->offset = sending->bundled_bytes;
	chunk->size = size;
	sending->bundled_bytes += size;
	return 0;
}

int database_send(const struct dest *dest, struct sender *sender, int fd,
		  const uint8_t *uuid, const struct catalog *previous,
		  struct catalog *catalog)
{
	struct sending *sending = calloc(1, sizeof(*sending));

	if (!sending)
		return -ENOMEM;
	sending->dest = dest;
	sending->sender = sender;
	sending->fd = fd;
	sending->uuid = uuid;
	sending->catalog = catalog;
	job_begin_step(dest->progress, "sending metadata",
		       (uint64_t)catalog->counts.chunks * CHUNK_BYTES);

	int err = reuse_chunks(sending, previous);
	for (size_t i = 0; !err && i < catalog->counts.chunks; i++) {
		if (catalog->chunks[i].bundle == NO_BUNDLE)
			err = add_chunk(sending, i);
		dest->progress->done_bytes += CHUNK_BYTES;
	}
	if (!err)
		err = send_bundle(sending);
	free(sending);
	return err;
}

struct fetching {
	const struct catalog *catalog;
	const uint8_t *uuid;
	int fd;
	atomic_bool met_damage;
};

/*
 * Each chunk has its own hash, so damage to a bundle costs only what it hits.
 */
static int write_chunk(struct fetching *fetching, const struct data *bundle,
		       size_t index)
{
	const struct catalog_chunk *chunk = &fetching->catalog->chunks[index];
	size_t size = chunk_bytes(fetching->catalog, index), got = 0;
	uint8_t plain[CHUNK_BYTES];

	if (bundle->bytes && chunk->offset + chunk->size <= bundle->size)
		got = ZSTD_decompress(plain, size,
				      bundle->bytes + chunk->offset,
				      chunk->size);
	if (ZSTD_getErrorCode(got) == ZSTD_error_memory_allocation)
		return -ENOMEM;
	if (got != size || !data_has_hash(plain, size, &chunk->hash)) {
		fetching->met_damage = true;
		return 0;
	}
	for (size_t at = 0; at < size; at += DB_PAGE_BYTES)
		db_page_stamp(fetching->uuid, page_number(index, at),
			      plain + at);
	return io_write(fetching->fd, plain, size,
			(uint64_t)index * CHUNK_BYTES);
}

static int fetch_bundle(void *arg, size_t index, const struct dest *dest)
{
	struct fetching *fetching = arg;
	const struct catalog *catalog = fetching->catalog;
	struct data bundle;
	int err = data_fetch(dest, &catalog->bundles[index], &bundle);

	for (size_t i = 0; !err && i < catalog->counts.chunks; i++) {
		if (catalog->chunks[i].bundle != index)
			continue;
		err = write_chunk(fetching, &bundle, i);
		dest->progress->done_bytes += chunk_bytes(catalog, i);
	}
	free(bundle.bytes);
	return err;
}

int database_fetch(const struct dest *dest, const struct catalog *catalog,
		   const uint8_t *uuid, int fd)
{
	struct fetching fetching = { .catalog = catalog,
				     .uuid = uuid,
				     .fd = fd };
	uint64_t size =
		(uint64_t)catalog->counts.database_pages * DB_PAGE_BYTES;
	int err = io_truncate(fd, size);

	job_begin_step(dest->progress, "fetching metadata", size);
	if (!err)
		err = dest_parallel(dest, catalog->counts.bundles, fetch_bundle,
				    &fetching);
	return err ? err : fetching.met_damage;
}
