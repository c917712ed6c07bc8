/*
 * usage: page_codecs DIR [SHIFT]
 *
 * Cuts every file under DIR into pages as a store would, and prints the ratio
 * and the speed on one core of each way to encode them. SHIFT puts that many
 * bytes in front of each file. Every page is decoded and compared. Exits 1 if
 * the warp encoder's twin, or the automatic choice, is beaten by liblz4.
 */
#include <err.h>
#include <ftw.h>
#include <lz4.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/crc.h"
#include "base/util.h"
#include "cpu_ref/lz4_ref.h"
#include "cpu_ref/page.h"

enum { BATCH_PAGES = 128 };
enum way { LIBLZ4, TWIN, LZ4, RZE, NUMERIC, AUTO, WAYS };

static const char *const way_names[WAYS] = { "liblz4", "twin",	  "lz4",
					     "rze",    "numeric", "auto" };

/* Global because nftw() passes no context. */
static struct {
	size_t shift, pages, plain_bytes, batches;
	size_t encoded_bytes[WAYS], chosen[CODEC_COUNT];
	int64_t encode_ns[WAYS], decode_ns[WAYS];
	struct page_info infos[BATCH_PAGES];
	bool starts_file[BATCH_PAGES];
	_Alignas(64) uint8_t plain[BATCH_PAGES][PAGE_BYTES];
	uint8_t encoded[BATCH_PAGES][PAGE_BYTES];
	uint8_t decoded[BATCH_PAGES][PAGE_BYTES];
} bench;

static int64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static void encode_bare_lz4(enum way way, const uint8_t *plain,
			    struct page_info *info, uint8_t *out)
{
	size_t size =
		way == TWIN ? lz4_ref_encode(plain, info->plain_bytes, out)
			    : (size_t)LZ4_compress_default(
				      (const char *)plain, (char *)out,
				      info->plain_bytes, info->plain_bytes - 1);

	info->codec = size ? CODEC_LZ4 : CODEC_RAW;
	info->param = 0;
	info->encoded_bytes = size ? (uint16_t)size : info->plain_bytes;
	if (!size)
		memcpy(out, plain, info->plain_bytes);
}

static void encode(enum way way, size_t i, struct page_history *history)
{
	static const enum codec_id named[WAYS] = {
		[LZ4] = CODEC_LZ4, [RZE] = CODEC_RZE, [NUMERIC] = CODEC_NUMERIC
	};

	if (way == AUTO)
		page_encode(bench.plain[i], CODECS_AUTO, history,
			    &bench.infos[i], bench.encoded[i]);
	else if (named[way])
		page_encode_as(bench.plain[i], named[way], history,
			       &bench.infos[i], bench.encoded[i]);
	else
		encode_bare_lz4(way, bench.plain[i], &bench.infos[i],
				bench.encoded[i]);
}

/* liblz4 is timed alone. The others also pay for the page's checksum. */
static bool decode(enum way way, size_t i)
{
	const struct page_info *info = &bench.infos[i];

	if (way == LIBLZ4 && info->codec == CODEC_LZ4)
		return LZ4_decompress_safe((const char *)bench.encoded[i],
					   (char *)bench.decoded[i],
					   info->encoded_bytes,
					   PAGE_BYTES) == info->plain_bytes;
	return page_decode(info, bench.encoded[i], bench.decoded[i]) == 0;
}

static void run_way(enum way way)
{
	struct page_history history = { 0 };
	bool good = true;
	int64_t start = cpu_ns();

	for (size_t i = 0; i < bench.pages; i++) {
		if (bench.starts_file[i])
			history = (struct page_history){ 0 };
		encode(way, i, &history);
	}

	int64_t middle = cpu_ns();
	for (size_t i = 0; i < bench.pages; i++)
		good &= decode(way, i);
	bench.decode_ns[way] += cpu_ns() - middle;
	bench.encode_ns[way] += middle - start;

	for (size_t i = 0; i < bench.pages; i++) {
		const struct page_info *info = &bench.infos[i];

		if (!good || memcmp(bench.plain[i], bench.decoded[i],
				    info->plain_bytes) != 0)
			errx(1, "%s: a page did not come back", way_names[way]);
		bench.encoded_bytes[way] += info->encoded_bytes;
		bench.chosen[info->codec] += way == AUTO;
	}
}

/* The ways take turns to go first, so that none gets the warmer cache. */
static void run_batch(void)
{
	for (size_t i = 0; i < WAYS; i++)
		run_way((bench.batches + i) % WAYS);
	bench.batches++;
	bench.pages = 0;
}

static bool read_page(FILE *file, bool first)
{
	uint8_t *plain = bench.plain[bench.pages];
	size_t gap = first ? bench.shift : 0;

	memset(plain, 0, PAGE_BYTES);

	size_t size = fread(plain + gap, 1, PAGE_BYTES - gap, file);
	if (size == 0)
		return false;
	bench.starts_file[bench.pages] = first;
	bench.infos[bench.pages++] = (struct page_info){
		.crc = crc32c(0, plain, PAGE_BYTES),
		.plain_bytes = (uint16_t)(gap + size),
	};
	bench.plain_bytes += gap + size;
	return true;
}

static int visit(const char *path, const struct stat *st, int type,
		 struct FTW *place)
{
	(void)place;
	if (type != FTW_F || !S_ISREG(st->st_mode))
		return 0;

	FILE *file = fopen(path, "rb");
	if (!file)
		err(1, "%s", path);
	for (bool first = true; read_page(file, first); first = false)
		if (bench.pages == BATCH_PAGES)
			run_batch();
	if (ferror(file))
		err(1, "%s", path);
	return fclose(file);
}

static void report(void)
{
	double plain = (double)bench.plain_bytes;

	printf("%-8s %12s %7s %12s %12s\n", "", "bytes", "ratio", "encode GB/s",
	       "decode GB/s");
	for (int way = 0; way < WAYS; way++)
		printf("%-8s %12zu %7.3f %12.2f %12.2f\n", way_names[way],
		       bench.encoded_bytes[way],
		       plain / (double)bench.encoded_bytes[way],
		       plain / (double)bench.encode_ns[way],
		       plain / (double)bench.decode_ns[way]);
	printf("auto takes %.1f%% of lz4's time; pages:",
	       100.0 * (double)bench.encode_ns[AUTO] /
		       (double)bench.encode_ns[LZ4]);
	for (int codec = 0; codec < CODEC_ZSTD; codec++)
		printf(" %s %zu", codec_name(codec), bench.chosen[codec]);
	putchar('\n');
}

int main(int argc, char **argv)
{
	if (argc == 3)
		bench.shift = strtoul(argv[2], NULL, 10);
	if (argc < 2 || argc > 3 || bench.shift >= PAGE_BYTES)
		errx(2, "usage: page_codecs DIR [SHIFT]");
	if (nftw(argv[1], visit, 16, FTW_PHYS))
		err(1, "%s", argv[1]);
	run_batch();
	if (bench.plain_bytes == 0)
		errx(1, "%s: no file has any bytes", argv[1]);

	report();
	return bench.encoded_bytes[TWIN] > bench.encoded_bytes[LIBLZ4] ||
	       bench.encoded_bytes[AUTO] > bench.encoded_bytes[LIBLZ4];
}
