/*
 * Each kernel here has one planted bug, which the simulator must name. Each
 * also runs with the bug mended, so that nothing else can be what it caught.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpusim/rig.h"

struct plant {
	const char *name;
	const char *body; /* with a $ where the two versions differ */
	const char *buggy, *mended;
	enum result result;
	const char *message;
	unsigned threads, blocks; /* 0: one warp, one block */
};

#define SYNC "bar.warp.sync 0xffffffff;"
#define OWN_WORD "mad.lo.u32 %r1, %t, 4, %page;"
#define FILL OWN_WORD "st.shared.u32 [%r1], %t;"
#define OTHER_WORD "xor.b32 %r2, %r1, 4;"
#define FIRST_LANE "setp.eq.u32 %p0, %t, 0;"
#define LOW_HALF "setp.lt.u32 %p0, %t, 16;"
#define QUIET "mov.pred %keep, 0;"
#define ONE_BYTE OWN_WORD "st.shared.u8 [%r1], 1; ld.shared.u32 %r2, [%r1];"

/* clang-format off */
static const struct plant plants[] = {
	/* The first four are the bugs of trueno-gpu's LZ4 kernel. */
	{ "a word loaded at a byte position",
	  FILL SYNC "ld.shared.u32 %r0, [%page+$];", "1", "4",
	  ERROR_MISALIGNED_ADDRESS, "misaligned", 0, 0 },
	{ "state just past the warp's slice",
	  "shr.u32 %r1, %t, 5; mad.lo.u32 %r1, %r1, 128, %page;"
	  "setp.eq.u32 %p0, %laneid, 0; @%p0 st.shared.u32 [%r1+$], 1;",
	  "128", "124", ERROR_ILLEGAL_ADDRESS, "page+128, outside 0..128", 64, 0 },
	{ "a hash table never cleared",
	  "mad.lo.u32 %r1, %t, 2, %table; $ ld.shared.u16 %r2, [%r1];"
	  "setp.eq.u32 %p0, %r2, 0; @%p0 bra DONE; DONE:",
	  "", "st.shared.u16 [%r1], 0;",
	  ERROR_LAUNCH_FAILED, "reaches a condition", 0, 0 },
	{ "a block-wide barrier that one lane runs",
	  FIRST_LANE "@!%p0 bra DONE; $ DONE: bar.sync 0;", "bar.sync 0;", "",
	  ERROR_ILLEGAL_INSTRUCTION, "block-wide barrier", 0, 0 },

	{ "a vector aligned only as a word",
	  FIRST_LANE "@%p0 st.global.v4.u32 [%out+$], {%t, %t, %t, %t};", "520", "512",
	  ERROR_MISALIGNED_ADDRESS, "misaligned", 0, 0 },
	{ "a vector in a variable declared with less alignment",
	  FIRST_LANE "@%p0 st.shared.v4.u32 [$], {%t, %t, %t, %t};", "%table", "%page",
	  ERROR_MISALIGNED_ADDRESS, "4-byte aligned", 0, 0 },
	{ "only the last lane past an allocation",
	  "st.global.u32 [%mine+$], 1;", "900", "896",
	  ERROR_ILLEGAL_ADDRESS, "lane 31", 0, 0 },
	{ "before an allocation",
	  "st.global.u32 [%mine+$], 1;", "-4", "0",
	  ERROR_ILLEGAL_ADDRESS, "allocation0-4", 0, 0 },
	{ "a null pointer",
	  "mov.u64 %d0, $; st.global.u32 [%d0], 1;", "0", "%mine",
	  ERROR_ILLEGAL_ADDRESS, "no such memory", 0, 0 },
	{ "from one shared variable into the next",
	  FIRST_LANE "@%p0 st.shared.u8 [%page+$], 1;", "256", "255",
	  ERROR_ILLEGAL_ADDRESS, "page+256", 0, 0 },
	{ "a shared address used as a global one",
	  OWN_WORD "cvt.u64.u32 %d0, %r1; st.$.u32 [%d0], 1;", "global", "shared",
	  ERROR_ILLEGAL_ADDRESS, "no such memory", 0, 0 },

	{ "a register written in some lanes only",
	  LOW_HALF "$ mov.u32 %r1, 1; mov.u32 %r0, %r1;", "@%p0", "",
	  ERROR_LAUNCH_FAILED, "lane 16 reads uninitialised register %r1", 0, 0 },
	{ "a shuffle from an unwritten register",
	  LOW_HALF "@%p0 mov.u32 %r1, 1; shfl.sync.idx.b32 %r0, %r1, $, 31, -1;",
	  "16", "15", ERROR_LAUNCH_FAILED, "uninitialised register", 0, 0 },
	{ "global memory read before it is written",
	  "st.global.$ [%mine], 1; ld.global.u32 %r1, [%mine];", "u16", "u32",
	  ERROR_LAUNCH_FAILED, "uninitialised memory", 0, 0 },
	{ "padding that survives a mask",
	  ONE_BYTE "and.b32 %r0, %r2, $;", "0x1ff", "0xff",
	  ERROR_LAUNCH_FAILED, "reaches global memory", 0, 0 },
	{ "padding that survives a funnel shift",
	  ONE_BYTE "shf.r.wrap.b32 %r0, 0, %r2, $;", "9", "8",
	  ERROR_LAUNCH_FAILED, "reaches global memory", 0, 0 },
	{ "padding through a shuffle and shared memory",
	  ONE_BYTE "shfl.sync.bfly.b32 %r2, %r2, 1, 31, -1;"
	  "st.shared.u32 [%r1], %r2; ld.shared.u8 %r0, [%r1+$];", "1", "0",
	  ERROR_LAUNCH_FAILED, "reaches global memory", 0, 0 },
	{ "padding in an address",
	  ONE_BYTE "and.b32 %r2, %r2, $; add.u32 %r1, %r1, %r2;"
	  "st.shared.u8 [%r1], 0;", "0x101", "1",
	  ERROR_LAUNCH_FAILED, "reaches an address", 0, 0 },
	{ "padding in a ballot",
	  ONE_BYTE "setp.eq.u32 %p0, %r2, $; vote.sync.ballot.b32 %r0, %p0, -1;",
	  "1", "2", ERROR_LAUNCH_FAILED, "reaches global memory", 0, 0 },
	{ "an atomic on a word never cleared",
	  FIRST_LANE "$" SYNC "red.shared.or.b32 [%page], 1;",
	  "", "@%p0 st.shared.u32 [%page], 0;",
	  ERROR_LAUNCH_FAILED, "uninitialised memory", 0, 0 },
	{ "what the block before left in shared memory",
	  QUIET OWN_WORD "setp.le.u32 %p0, %ctaid.x, $; @%p0 st.shared.u32 [%r1], 0;"
	  "ld.shared.u32 %r2, [%r1]; setp.eq.u32 %p0, %r2, 0; @%p0 ret;", "0", "1",
	  ERROR_LAUNCH_FAILED, "block 1", 0, 2 },

	{ "a read after another lane's write",
	  FILL OTHER_WORD "$ ld.shared.u32 %r0, [%r2];", "", SYNC,
	  ERROR_LAUNCH_FAILED, "another lane wrote", 0, 0 },
	{ "a write after another lane's read",
	  FILL SYNC OTHER_WORD "ld.shared.u32 %r0, [%r2]; $ st.shared.u32 [%r1], 0;",
	  "", SYNC, ERROR_LAUNCH_FAILED, "another lane read", 0, 0 },
	{ "a write by the last of several readers",
	  FILL SYNC "ld.shared.u32 %r0, [%page]; setp.eq.u32 %p0, %t, 31;"
	  "@%p0 ld.shared.u32 %r0, [%page]; $ @%p0 st.shared.u8 [%page+3], 0;",
	  "", SYNC, ERROR_LAUNCH_FAILED, "another lane read", 0, 0 },
	{ "two lanes storing to one byte",
	  "shr.u32 %r1, %t, $; add.u32 %r1, %r1, %page; st.shared.u8 [%r1], %t;",
	  "1", "0", ERROR_LAUNCH_FAILED, "another lane wrote", 0, 0 },
	{ "a shuffle taken for a barrier",
	  FILL OTHER_WORD "$ ld.shared.u32 %r0, [%r2];",
	  "shfl.sync.idx.b32 %r3, %t, 0, 31, -1;", SYNC,
	  ERROR_LAUNCH_FAILED, "race", 0, 0 },
	{ "atomics after a plain store",
	  FIRST_LANE "@%p0 st.shared.u32 [%page], 0; $ red.shared.add.u32 [%page], 1;",
	  "", SYNC, ERROR_LAUNCH_FAILED, "race", 0, 0 },
	{ "atomics after another warp's plain store",
	  FIRST_LANE "@%p0 st.global.u32 [%out+512], 0; $ red.global.add.u32 [%out+512], 1;",
	  SYNC, "bar.sync 0;", ERROR_LAUNCH_FAILED, "another warp", 64, 0 },
	{ "a plain load after atomics",
	  FILL SYNC "red.shared.add.u32 [%page], 1; setp.eq.u32 %p0, %t, 31;"
	  "$ @%p0 ld.shared.u32 %r0, [%page];",
	  "", SYNC, ERROR_LAUNCH_FAILED, "race", 0, 0 },
	{ "lanes racing in global memory",
	  QUIET "st.global.u32 [%mine], 1; xor.b64 %d0, %mine, 4;"
	  "$ ld.global.u32 %r0, [%d0];",
	  "", SYNC, ERROR_LAUNCH_FAILED, "another lane wrote", 0, 0 },
	{ "a warp barrier between warps",
	  QUIET "st.global.u32 [%mine], 1; $ ld.global.u32 %r0, [%out];",
	  SYNC, "bar.sync 0;", ERROR_LAUNCH_FAILED, "another warp wrote", 64, 0 },
	{ "blocks writing the same output",
	  "bar.sync 0; mad.wide.u32 %mine, %ctaid.x, $, %mine;", "124", "128",
	  ERROR_LAUNCH_FAILED, "another block wrote", 0, 2 },

	{ "a mask without its caller",
	  "shfl.sync.idx.b32 %r0, %t, 0, 31, $;", "0xffff", "-1",
	  ERROR_ILLEGAL_INSTRUCTION, "leaves out its own lane 16", 0, 0 },
	{ "masks that disagree",
	  LOW_HALF "selp.b32 %r1, 0xffff, $, %p0; vote.sync.ballot.b32 %r0, %p0, %r1;",
	  "0xffff8000", "0xffff0000", ERROR_ILLEGAL_INSTRUCTION, "has another", 0, 0 },
	{ "a shuffle from a lane that has exited",
	  LOW_HALF "@!%p0 ret; shfl.sync.idx.b32 %r0, %t, $, 31, -1;", "16", "15",
	  ERROR_ILLEGAL_INSTRUCTION, "reads lane 16", 0, 0 },
	{ "a full mask in divergent code",
	  LOW_HALF "@!%p0 bra DONE; shfl.sync.idx.b32 %r0, %t, 0, 31, $; DONE:" SYNC,
	  "-1", "0xffff", ERROR_ILLEGAL_INSTRUCTION, "deadlock", 0, 0 },
	{ "a uniform branch that is not",
	  LOW_HALF "@%p0 $ DONE; DONE:", "bra.uni", "bra",
	  ERROR_ILLEGAL_INSTRUCTION, "not uniform", 0, 0 },
	{ "a loop with no end",
	  "AGAIN: add.u32 %r0, %r0, 2; setp.ne.u32 %p0, %r0, $; @%p0 bra AGAIN;",
	  "101", "100", ERROR_LAUNCH_TIMEOUT, "step budget", 0, 0 },
	{ "a division by zero",
	  "add.u32 %r1, %t, $; rem.u32 %r0, 7, %r1;", "0", "1",
	  ERROR_ILLEGAL_INSTRUCTION, "division by zero", 0, 0 },

	{ "an unknown instruction", "add.$ %r0, %t, %t;", "f32", "u32",
	  ERROR_INVALID_PTX, "unknown instruction 'add.f32'", 0, 0 },
	{ "an unknown modifier", "add$.s32 %r0, %t, %t;", ".sat", "",
	  ERROR_INVALID_PTX, "unknown instruction", 0, 0 },
	{ "a generic address", "st$.u32 [%mine], 1;", "", ".global",
	  ERROR_INVALID_PTX, "unknown instruction", 0, 0 },
	{ "an undeclared register", "mov.u32 $, 1;", "%r8", "%r7",
	  ERROR_INVALID_PTX, "not a declared register", 0, 0 },
	{ "a register of the wrong width", "add.u32 %r0, $, 1;", "%out", "%t",
	  ERROR_INVALID_PTX, "has 64 bits", 0, 0 },
	{ "a missing operand", "add.u32 %r0, %t $;", "", ", 1",
	  ERROR_INVALID_PTX, "expected ','", 0, 0 },
	{ "a missing label", "bra $; DONE:", "GONE", "DONE",
	  ERROR_INVALID_PTX, "unknown label", 0, 0 },
	{ "too much shared memory", ".shared .b8 big[$]; mov.u32 %r1, big;",
	  "48641", "48640", ERROR_INVALID_PTX, "too much shared", 0, 0 },
};
/* clang-format on */

static enum result run_version(const struct plant *plant, const char *version)
{
	int split = (int)strcspn(plant->body, "$");
	uint32_t out[RIG_WORDS];
	char body[1024];

	snprintf(body, sizeof(body), "%.*s%s%s", split, plant->body, version,
		 plant->body + split + 1);
	return rig_run(body, MAX(plant->blocks, 1), MAX(plant->threads, 32),
		       out);
}

static void test_plant(void **state)
{
	const struct plant *plant = *state;

	for (int highest_first = 0; highest_first < 2; highest_first++) {
		setenv("GPUSIM_HIGHEST_FIRST", highest_first ? "1" : "0", 1);
		assert_int_equal(run_version(plant, plant->mended), SUCCESS);
		assert_int_equal(run_version(plant, plant->buggy),
				 plant->result);
		assert_non_null(strstr(gpusim_last_fault(), plant->message));
	}
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_COUNT(plants)];

	for (size_t i = 0; i < ARRAY_COUNT(plants); i++)
		tests[i] = (struct CMUnitTest){
			.name = plants[i].name,
			.test_func = test_plant,
			.initial_state = (void *)&plants[i],
		};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
