/*
 * The checksum in the reserved bytes of each database page. It covers the
 * page's number and the store's UUID, so a page out of place fails too.
 */
#ifndef META_DB_PAGE_H
#define META_DB_PAGE_H

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#include "base/crc.h"
#include "base/format.h"

enum {
	DB_PAGE_BYTES = 4096,
	DB_CHECKSUM_BYTES = 4,
	DB_CHECKSUM_AT = DB_PAGE_BYTES - DB_CHECKSUM_BYTES,
	/* SQLite keeps this page, at 1 GiB, for locks and never writes it. */
	DB_LOCK_PAGE = (1 << 30) / DB_PAGE_BYTES + 1,
};

/* Pages are numbered from 1. */
static inline uint32_t db_page_checksum(const uint8_t *uuid, uint32_t number,
					const uint8_t *page)
{
	uint32_t stored_number = htole32(number);
	uint32_t crc = crc32c(0, uuid, UUID_BYTES);

	crc = crc32c(crc, &stored_number, sizeof(stored_number));
	return htole32(crc32c(crc, page, DB_CHECKSUM_AT));
}

static inline void db_page_stamp(const uint8_t *uuid, uint32_t number,
				 uint8_t *page)
{
	uint32_t checksum = db_page_checksum(uuid, number, page);

	memcpy(page + DB_CHECKSUM_AT, &checksum, sizeof(checksum));
}

static inline bool db_page_is_sound(const uint8_t *uuid, uint32_t number,
				    const uint8_t *page)
{
	uint32_t checksum = db_page_checksum(uuid, number, page);

	return number == DB_LOCK_PAGE ||
	       !memcmp(page + DB_CHECKSUM_AT, &checksum, sizeof(checksum));
}

#endif
