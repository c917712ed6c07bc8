/*
 * Corner cases of the instructions, worked out from the PTX ISA. They have not
 * been compared with hardware.
 */
#include <stdlib.h>

#include "tests/gpusim/rig.h"

struct vector {
	const char *body;
	unsigned lane;
	uint32_t expected; /* %r0 in that lane */
};

#define HIGH_HALF "shr.u64 %d0, %d0, 32; cvt.u32.u64 %r0, %d0;"
#define TRUTH "selp.u32 %r0, 1, 0, %p0;"
#define STORED "st.global.u32 [%mine], 0x80818283;"
#define ODD "and.b32 %r1, %t, 1; setp.eq.u32 %p1, %r1, 1;"
#define SYNC "bar.warp.sync -1;"

/* clang-format off */
static const struct vector vectors[] = {
	{ "shl.b32 %r0, 1, %t;", 31, 0x80000000 },
	{ "shl.b32 %r0, 1, 32;", 0, 0 },
	{ "shl.b32 %r0, 1, 257;", 0, 0 },
	{ "shr.u32 %r0, -1, 32;", 0, 0 },
	{ "shr.b32 %r0, -1, 31;", 0, 1 },
	{ "shr.s32 %r0, 0x80000000, 4;", 0, 0xf8000000 },
	{ "shr.s32 %r0, 0x80000000, 64;", 0, 0xffffffff },
	{ "shr.s32 %r0, 0x7fffffff, 33;", 0, 0 },
	{ "shl.b64 %d0, 1, 63;" HIGH_HALF, 0, 0x80000000 },
	{ "shl.b64 %d0, -1, 64;" HIGH_HALF, 0, 0 },
	{ "shf.r.wrap.b32 %r0, 0x03020100, 0x07060504, 8;", 0, 0x04030201 },
	{ "shf.r.wrap.b32 %r0, 1, 2, 32;", 0, 1 },
	{ "shf.r.clamp.b32 %r0, 1, 2, 40;", 0, 2 },
	{ "shf.l.wrap.b32 %r0, 0x03020100, 0x07060504, 40;", 0, 0x06050403 },
	{ "shf.l.wrap.b32 %r0, 1, 2, 0;", 0, 2 },
	{ "shf.l.clamp.b32 %r0, 1, 2, 40;", 0, 1 },
	{ "prmt.b32 %r0, 0x33221100, 0x77665544, 0x0527;", 0, 0x00552277 },
	{ "prmt.b32 %r0, 0x807f, 0, 0xffff1098;", 0, 0x807fff00 },
	{ "bfe.u32 %r0, 0xabcd1234, 12, 8;", 0, 0xd1 },
	{ "bfe.u32 %r0, 0xabcd1234, 28, 8;", 0, 0xa },
	{ "bfe.u32 %r0, 0xabcd1234, 256, 40;", 0, 0xabcd1234 },
	{ "bfe.s32 %r0, 0xabcd1234, 12, 8;", 0, 0xffffffd1 },
	{ "bfe.s32 %r0, 0x80000000, 40, 1;", 0, 0xffffffff },
	{ "bfe.s32 %r0, -1, 4, 0;", 0, 0 },
	{ "bfi.b32 %r0, 0xfab, 0x11111111, 8, 8;", 0, 0x1111ab11 },
	{ "bfi.b32 %r0, 0xab, 0x11111111, 28, 8;", 0, 0xb1111111 },
	{ "bfi.b32 %r0, 0xab, 7, 32, 8;", 0, 7 },
	{ "popc.b64 %r0, -2;", 0, 63 },
	{ "popc.b32 %r0, %lanemask_lt;", 9, 9 },
	{ "clz.b32 %r0, %t;", 0, 32 },
	{ "clz.b32 %r0, %t;", 5, 29 },
	{ "bfind.u32 %r0, %t;", 0, 0xffffffff },
	{ "bfind.u32 %r0, %t;", 5, 2 },
	{ "brev.b32 %r0, 0x12345678;", 0, 0x1e6a2c48 },
	{ "sub.u32 %r0, %t, 1;", 0, 0xffffffff },
	{ "neg.s32 %r0, %t;", 2, 0xfffffffe },
	{ "abs.s32 %r0, -5;", 0, 5 },
	{ "add.u64 %d0, 0xffffffff, 1;" HIGH_HALF, 0, 1 },
	{ "mul.lo.u32 %r0, 0x10001, 0x10001;", 0, 0x20001 },
	{ "mul.hi.u32 %r0, -1, -1;", 0, 0xfffffffe },
	{ "mul.hi.s32 %r0, -1, 2;", 0, 0xffffffff },
	{ "mad.hi.u32 %r0, 0x80000000, 4, 5;", 0, 7 },
	{ "mul.wide.u32 %d0, -1, 2;" HIGH_HALF, 0, 1 },
	{ "mad.wide.s32 %d0, -1, 1, 0x500000000;" HIGH_HALF, 0, 4 },
	{ "div.u32 %r0, -7, 2;", 0, 0x7ffffffc },
	{ "div.s32 %r0, -7, 2;", 0, 0xfffffffd },
	{ "rem.u32 %r0, -1, 10;", 0, 5 },
	{ "min.u32 %r0, -1, 1;", 0, 1 },
	{ "min.s32 %r0, -1, 1;", 0, 0xffffffff },
	{ "max.u32 %r0, -1, 1;", 0, 0xffffffff },
	{ "setp.lt.u32 %p0, -1, 0;" TRUTH, 0, 0 },
	{ "setp.lt.s32 %p0, -1, 0;" TRUTH, 0, 1 },
	{ "setp.ge.u32 %p0, 3, 3;" TRUTH, 0, 1 },
	{ "setp.gt.u32 %p0, 3, 3;" TRUTH, 0, 0 },
	{ "setp.eq.u64 %p0, 0x100000000, 0;" TRUTH, 0, 0 },
	{ "not.pred %p0, %keep;" TRUTH, 0, 0 },
	{ "cvt.s64.s32 %d0, -1;" HIGH_HALF, 0, 0xffffffff },
	{ "cvt.u64.u32 %d0, -1;" HIGH_HALF, 0, 0 },
	{ "mov.u32 %r1, 0x1280; cvt.s32.s8 %r0, %r1;", 0, 0xffffff80 },
	{ STORED "ld.global.u8 %r0, [%mine+1];", 0, 0x82 },
	{ STORED "ld.global.s8 %r0, [%mine+1];", 0, 0xffffff82 },
	{ STORED "ld.global.s16 %r0, [%mine+2];", 0, 0xffff8081 },
	{ STORED "st.global.u8 [%mine+1], 0x1ff; ld.global.u32 %r0, [%mine];",
	  0, 0x8081ff83 },
	{ "st.global.u32 [%mine], %t;" SYNC
	  "ld.global.v4.u32 {%r1, %r2, %r0, %r3}, [%out+16];" SYNC, 0, 6 },
	{ "ld.const.u32 %r0, [primes+8];", 0, 5 },
	{ "st.global.u32 [%mine], 0;" SYNC "atom.global.add.u32 %r1, [%out], %t;"
	  SYNC "ld.global.u32 %r0, [%mine];", 0, 496 },
	{ "st.global.u32 [%mine], 9; atom.global.exch.b32 %r1, [%mine], 4;"
	  "ld.global.u32 %r0, [%mine]; mad.lo.u32 %r0, %r1, 10, %r0;", 0, 94 },
	{ "shfl.sync.idx.b32 %r0, %t, 37, 31, -1;", 0, 5 },
	{ "shfl.sync.idx.b32 %r0, %t, 9, 7, -1;", 3, 3 },
	{ "shfl.sync.idx.b32 %r0, %t, 9, 0x181f, -1;", 20, 17 },
	{ "shfl.sync.up.b32 %r0, %t, 4, 0, -1;", 4, 0 },
	{ "shfl.sync.up.b32 %r0, %t, 4, 0, -1;", 3, 3 },
	{ "shfl.sync.up.b32 %r0, %t, 4, 31, -1;", 20, 20 },
	{ "shfl.sync.up.b32 %r0, %t, 1, 0x1800, -1;", 8, 8 },
	{ "shfl.sync.down.b32 %r0, %t, 4, 31, -1;", 27, 31 },
	{ "shfl.sync.down.b32 %r0, %t, 4, 31, -1;", 28, 28 },
	{ "shfl.sync.down.b32 %r1|%p0, %t, 4, 31, -1;" TRUTH, 28, 0 },
	{ "mov.u32 %r0, %t; shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;", 1, 0 },
	{ ODD "vote.sync.ballot.b32 %r0, %p1, -1;", 0, 0xaaaaaaaa },
	{ ODD "@%p1 ret; vote.sync.ballot.b32 %r0, %keep, -1;", 0, 0x55555555 },
	{ ODD "vote.sync.any.pred %p0, %p1, -1;" TRUTH, 0, 1 },
	{ ODD "vote.sync.all.pred %p0, %p1, -1;" TRUTH, 1, 0 },
	{ ODD "vote.sync.uni.pred %p0, %p1, -1;" TRUTH, 1, 0 },
	{ "shr.u32 %r1, %t, 2; match.any.sync.b32 %r0, %r1, -1;", 5, 0xf0 },
	{ ODD "@%p1 activemask.b32 %r0;", 1, 0xaaaaaaaa },
	/* Lanes leave a loop one by one and meet again at a shuffle. */
	{ "AGAIN: add.u32 %r0, %r0, 3; setp.le.u32 %p0, %r0, %t; @%p0 bra AGAIN;"
	  "shfl.sync.idx.b32 %r0, %r0, 31, 31, -1;", 0, 33 },
};
/* clang-format on */

static void test_vector(void **state)
{
	const struct vector *vector = *state;
	uint32_t out[RIG_WORDS];

	for (int highest_first = 0; highest_first < 2; highest_first++) {
		setenv("GPUSIM_HIGHEST_FIRST", highest_first ? "1" : "0", 1);
		assert_int_equal(rig_run(vector->body, 1, 32, out), SUCCESS);
		assert_int_equal(out[vector->lane], vector->expected);
	}
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_COUNT(vectors)];

	for (size_t i = 0; i < ARRAY_COUNT(vectors); i++)
		tests[i] = (struct CMUnitTest){
			.name = vectors[i].body,
			.test_func = test_vector,
			.initial_state = (void *)&vectors[i],
		};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
