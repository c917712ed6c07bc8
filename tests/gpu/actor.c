#include "tests/gpu/actor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/crc.h"
#include "base/thread.h"
#include "cpu_ref/filter.h"
#include "cpu_ref/lz4_ref.h"
#include "cpu_ref/page.h"
#include "cpu_ref/zstd_frame.h"
#include "gpu/protocol.h"

#define STAGE_VARIABLE "PLEATFS_TEST_STAGE"

/*
 * The page or run that lies are told about. The spot check of pages skips it.
 */
enum { VICTIM = 3 };

struct actor {
	struct stage *stage;
	struct gpu_slot *slot;
	int socket;
	uint8_t input[GPU_SLOT_PAGES * PAGE_BYTES];
	uint8_t text[RUN_BYTES];
	struct zstd_parse parse;
};

static void encode_like_kernel(const uint8_t *plain, uint32_t codecs,
			       struct page_info *info, uint8_t *out)
{
	struct page_history history = { 0 };

	if (codecs != GPU_CODECS_ALL) {
		info->codec = CODEC_LZ4;
		info->encoded_bytes =
			lz4_ref_encode(plain, info->plain_bytes, out);
	}
	if (!info->encoded_bytes || page_is_zero(plain))
		page_encode_as(plain, CODEC_LZ4, &history, info, out);
}

static void encode(struct actor *actor, const struct gpu_job *job)
{
	uint32_t offset = 0;

	for (uint32_t i = 0; i < job->count; i++) {
		struct kernel_page *page = &actor->slot->pages[i];
		struct page_info info = { .plain_bytes = page->plain_bytes };
		const uint8_t *plain = actor->input + i * PAGE_BYTES;
		uint8_t *out = actor->slot->bytes + offset;

		encode_like_kernel(plain, job->codecs, &info, out);
		page->encoded_bytes = info.encoded_bytes;
		page->codec = info.codec;
		page->crc = page->decoded_crc = crc32c(0, plain, PAGE_BYTES);
		page->offset = offset;
		page->encoded_crc = kernel_encoded_crc(page, out);
		page->status = KERNEL_PAGE_OK;
		offset += kernel_packed_bytes(info.encoded_bytes);
	}
}

static void decode(struct actor *actor, const struct gpu_job *job)
{
	for (uint32_t i = 0; i < job->count; i++) {
		struct kernel_page *page = &actor->slot->pages[i];
		struct page_info info = { page->crc, page->plain_bytes,
					  page->encoded_bytes, page->codec,
					  page->param };
		int err = page_decode(&info, actor->input + page->offset,
				      actor->slot->bytes + i * PAGE_BYTES);

		page->status = err ? KERNEL_PAGE_MALFORMED : KERNEL_PAGE_OK;
	}
}

static void encode_runs(struct actor *actor, const struct gpu_job *job,
			enum act act)
{
	uint32_t offset = 0;

	memcpy(actor->input, actor->slot->bytes, job->count * RUN_BYTES);
	for (uint32_t i = 0; i < job->count; i++) {
		struct kernel_run *run = &actor->slot->runs[i];

		filter_ref_apply(actor->input + i * RUN_BYTES,
				 zstd_plan_bytes(&run->plan),
				 act == ACT_OTHER_PARAM ? FILTER_NONE
							: run->filter,
				 actor->text);
		if (zstd_ref_parse(actor->text, &run->plan, &actor->parse))
			_exit(1);
		run->offset = offset;
		run->frame_bytes =
			zstd_ref_frame(actor->text, &run->plan, &actor->parse,
				       actor->slot->bytes + offset);
		offset += kernel_packed_bytes(run->frame_bytes);
	}
}

static void lie_about_run(struct gpu_slot *slot, enum act act)
{
	struct kernel_run *run = &slot->runs[VICTIM];

	if (act == ACT_FLIP_BYTE)
		slot->bytes[run->offset + run->frame_bytes / 2] ^= 4;
	if (act == ACT_OTHER_PAGE)
		*run = slot->runs[0];
	if (act == ACT_FAR_OFFSET)
		run->offset = -16u;
	if (act == ACT_HUGE_SIZE)
		run->frame_bytes = -1u;
}

static void lie(struct gpu_slot *slot, const struct gpu_job *job, enum act act)
{
	struct kernel_page *page = &slot->pages[VICTIM];
	size_t at = job->direction == GPU_ENCODE ? page->offset
						 : VICTIM * PAGE_BYTES;

	switch (act) {
	case ACT_FLIP_BYTE:
		slot->bytes[at + 100] ^= 4;
		break;
	case ACT_REFUSE_PAGE:
		page->status = KERNEL_PAGE_BAD_CRC;
		break;
	case ACT_OTHER_PAGE:
		*page = slot->pages[0];
		break;
	case ACT_OTHER_PARAM:
		page->param ^= 1;
		break;
	case ACT_FAR_OFFSET:
		page->offset = -16u;
		break;
	case ACT_HUGE_SIZE:
		page->encoded_bytes += 1 << 16;
		break;
	case ACT_UNKNOWN_CODEC:
		page->codec = CODEC_ZSTD;
		page->encoded_crc = kernel_encoded_crc(page, slot->bytes + at);
		break;
	case ACT_FALSE_ZERO:
		page->codec = CODEC_ZERO;
		page->encoded_bytes = 0;
		page->encoded_crc = kernel_encoded_crc(page, slot->bytes + at);
		break;
	case ACT_CONSISTENT_GARBAGE:
		slot->bytes[3] ^= 4;
		slot->pages->encoded_crc =
			kernel_encoded_crc(slot->pages, slot->bytes);
		break;
	default:
		break;
	}
}

static void hang_while(struct stage *stage, enum act act)
{
	while (stage->cue == (int)act)
		usleep(1000);
}

static void perform(struct actor *actor, const struct gpu_job *job)
{
	enum act act = actor->stage->cue;
	struct gpu_reply reply = { 0 };

	actor->stage->jobs++;
	hang_while(actor->stage, ACT_HANG);
	if (act == ACT_SHRINK_MEMORY && ftruncate(GPU_FD_MEMORY, 0))
		act = ACT_ERROR;
	if (act == ACT_DIE)
		_exit(1);
	if (act == ACT_ERROR) {
		reply.err = -ETIMEDOUT;
		memset(reply.why.text, 'x', sizeof(reply.why.text));
	}
	if (act != ACT_DO_NOTHING && job->direction == GPU_ENCODE_RUNS) {
		encode_runs(actor, job, act);
		lie_about_run(actor->slot, act);
	} else if (act != ACT_DO_NOTHING) {
		memcpy(actor->input, actor->slot->bytes,
		       job->count * PAGE_BYTES);
		(job->direction == GPU_ENCODE ? encode : decode)(actor, job);
		lie(actor->slot, job, act);
	}
	send(actor->socket, &reply, sizeof(reply) - (act == ACT_BABBLE),
	     MSG_NOSIGNAL);
}

static void *serve(void *arg)
{
	struct actor *actor = arg;
	struct gpu_job job;

	while (recv(actor->socket, &job, sizeof(job), 0) == sizeof(job))
		perform(actor, &job);
	return NULL;
}

static _Noreturn void act_as_helper(struct stage *stage)
{
	static struct actor actors[GPU_SLOTS_MAX];
	struct gpu_greeting greeting = { .list.count = 1 };
	struct gpu_order order;
	pthread_t thread;

	stage->pid = getpid();
	stage->starts++;
	if (recv(GPU_FD_CONTROL, &order, sizeof(order), 0) != sizeof(order))
		_exit(1);
	hang_while(stage, ACT_HANG_AT_START);
	if (stage->cue == ACT_ABSENT)
		greeting.reply.err = -ENODEV;

	struct gpu_slot *slots =
		mmap(NULL, order.slots * sizeof(*slots), PROT_READ | PROT_WRITE,
		     MAP_SHARED, GPU_FD_MEMORY, 0);
	for (uint32_t i = 0; i < order.slots; i++) {
		actors[i].stage = stage;
		actors[i].slot = &slots[i];
		actors[i].socket = GPU_FD_FIRST_SLOT + (int)i;
		if (!thread_start(&thread, "actor", serve, &actors[i]))
			pthread_detach(thread);
	}
	send(GPU_FD_CONTROL, &greeting, sizeof(greeting), MSG_NOSIGNAL);
	recv(GPU_FD_CONTROL, &order, sizeof(order), 0);
	_exit(0);
}

static struct stage *map_stage(int fd)
{
	struct stage *stage = mmap(NULL, sizeof(*stage), PROT_READ | PROT_WRITE,
				   MAP_SHARED, fd, 0);

	if (stage == MAP_FAILED || ftruncate(fd, sizeof(*stage)))
		abort();
	return stage;
}

struct stage *actor_enter(int argc, char **argv)
{
	const char *inherited = getenv(STAGE_VARIABLE);
	char path[64];

	if (inherited && argc == 2 && !strcmp(argv[1], GPU_HELPER_ARGUMENT))
		act_as_helper(map_stage(open(inherited, O_RDWR)));

	int fd = memfd_create("stage", 0);
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	setenv(STAGE_VARIABLE, path, 1);
	return map_stage(fd);
}
