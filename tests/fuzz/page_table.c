/*
 * libFuzzer target for page tables. An input is a byte that picks a sound run,
 * paged or solid, the size of its table, and changes to that table. Whatever
 * the parser accepts is fetched: each page must fail or match its checksum.
 */
#include <endian.h>
#include <string.h>
#include <sys/mman.h>

#include "base/crc.h"
#include "base/io.h"
#include "base/util.h"
#include "fs/store/fetch.h"
#include "fs/store/solid_run.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/sample_pages.h"

struct __attribute__((packed)) entry {
	uint32_t crc;
	uint16_t plain_bytes, encoded_bytes;
	uint8_t codec, param;
};

struct __attribute__((packed)) change {
	uint16_t at;
	uint8_t flips;
};

/* By enum run_kind, with room for one entry too many. */
static struct entry tables[2][RUN_PAGES + 1];
static struct pack_file packs[2];
static struct pack_files files;
static struct fetcher *fetcher;

static void keep(const struct meta_run *run, const uint8_t *bytes)
{
	struct pack_file *pack = &packs[run->kind];

	for (unsigned i = 0; i < run->count; i++) {
		const struct page_info *page = &run->pages[i];

		tables[run->kind][i] = (struct entry){
			htole32(page->crc), htole16(page->plain_bytes),
			htole16(page->encoded_bytes), page->codec, page->param
		};
	}
	*pack = (struct pack_file){ .id = run->kind,
				    .fd = memfd_create("pack", 0),
				    .pins = 1 };
	require(!io_write(pack->fd, bytes, meta_run_bytes(run, RUN_ALL), 0));
	files.kept[pack->id] = pack;
}

static void make_runs(void)
{
	static uint8_t plain[RUN_BYTES], encoded[RUN_BYTES];
	struct meta_run run = { .count = RUN_PAGES };
	uint64_t seed = 1;

	for (unsigned i = 0; i < RUN_PAGES; i++) {
		uint8_t *page = plain + solid_run_plain_at(&run, i);
		struct page_history history = { 0 };
		struct page_info *info = &run.pages[i];

		do {
			info->plain_bytes = sample_any_page(&seed, page);
		} while (page_is_zero(page));
		info->crc = crc32c(0, page, PAGE_BYTES);
		page_encode(page, CODECS_AUTO, &history, info,
			    encoded + meta_run_bytes(&run, run_mask(0, i)));
	}
	keep(&run, encoded);

	struct solid_job job = { &run, plain, encoded, 0 };
	solid_runs_encode(NULL, &(struct solid_options){ .level = 1 }, &job, 1);
	require(!job.err);
	keep(&run, encoded);
}

static void start(void)
{
	const struct codec_options options = { .accel = ACCEL_CPU };
	struct codec *codec = NULL;
	struct why why;

	pack_files_init(&files, -1);
	require(!codec_open(&options, &codec, &why));
	require(!fetcher_open(&files, codec, &fetcher));
	make_runs();
}

static void fetch_all(const struct meta_run *run, const struct entry *sound,
		      bool is_sound)
{
	static uint8_t plain[RUN_PAGES + 1][PAGE_BYTES];
	struct page_place places[RUN_PAGES + 1];

	require(meta_run_bytes(run, RUN_ALL) <= RUN_BYTES);
	for (unsigned i = 0; i < ARRAY_COUNT(places); i++) {
		places[i].plain = plain[i];
		fetch_locate(fetcher, run, i, &places[i]);
	}
	fetch_pages(fetcher, places, ARRAY_COUNT(places), CODEC_URGENT);
	for (unsigned i = 0; i < ARRAY_COUNT(places); i++) {
		uint32_t crc = crc32c(0, plain[i], PAGE_BYTES);

		if (places[i].err)
			require(places[i].err == -EIO &&
				page_is_zero(plain[i]));
		else
			require(i < run->count && crc == run->pages[i].crc);
		if (is_sound && i < RUN_PAGES)
			require(crc == le32toh(sound[i].crc));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!fetcher)
		start();
	if (!size)
		return 0;

	struct meta_run run = { .kind = data[0] & 1, .pack = data[0] & 1 };
	size_t entries = data[0] < 128 ? RUN_PAGES : data[0] / 2 % 34;
	size_t bytes = entries * sizeof(struct entry) - (data[0] == 255);
	uint8_t *table = malloc(bytes + !bytes);
	struct change change;

	require(table);
	memcpy(table, tables[run.kind], bytes);
	for (size_t at = 1; bytes && at + sizeof(change) <= size;
	     at += sizeof(change)) {
		memcpy(&change, data + at, sizeof(change));
		table[change.at % bytes] ^= change.flips;
	}

	bool is_sound = bytes == RUN_PAGES * sizeof(struct entry) &&
			!memcmp(table, tables[run.kind], bytes);
	if (meta_run_parse_table(&run, table, bytes))
		require(!is_sound);
	else
		fetch_all(&run, tables[run.kind], is_sound);
	free(table);
	return 0;
}
