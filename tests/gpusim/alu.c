/*
 * Integer instructions, as the PTX ISA defines them. compute() is the only
 * definition of each; the compiler specialises it into 32-lane loops.
 */
#include "tests/gpusim/machine.h"

struct operands {
	uint64_t a, b, c, d; /* zero-extended */
};

ALWAYS_INLINE uint64_t extend(uint64_t value, unsigned bits, bool is_signed)
{
	if (bits == 32)
		return is_signed ? (uint64_t)(int32_t)value : (uint32_t)value;
	value <<= 64 - bits;
	return is_signed ? (uint64_t)((int64_t)value >> (64 - bits))
			 : value >> (64 - bits);
}

ALWAYS_INLINE bool less(uint64_t a, uint64_t b, unsigned bits, bool is_signed)
{
	if (bits == 32 && !is_signed)
		return (uint32_t)a < (uint32_t)b;
	return is_signed ? (int64_t)a < (int64_t)b : a < b;
}

/* Counts past the width clamp, where C leaves them undefined. */
ALWAYS_INLINE uint64_t shift_left(uint64_t a, uint32_t count, unsigned bits)
{
	if (bits == 32)
		return ((uint32_t)a << (count & 31)) & -(uint32_t)(count < 32);
	return count < bits ? a << count : 0;
}

ALWAYS_INLINE uint64_t shift_right(uint64_t a, uint32_t count, unsigned bits,
				   bool is_signed)
{
	if (is_signed)
		return (int64_t)a >> MIN(count, 63);
	if (bits == 32)
		return ((uint32_t)a >> (count & 31)) & -(uint32_t)(count < 32);
	return count < bits ? a >> count : 0;
}

ALWAYS_INLINE uint32_t funnel_right(uint32_t lo, uint32_t hi, uint32_t count)
{
	return shift_right(lo, count, 32, false) |
	       shift_left(hi, 32 - count, 32);
}

ALWAYS_INLINE uint32_t permute(uint64_t bytes, uint32_t selectors)
{
	uint32_t result = 0;

	for (unsigned i = 0; i < 4; i++, selectors >>= 4) {
		uint32_t byte = bytes >> 8 * (selectors & 7) & 0xff;

		if (selectors & 8)
			byte = byte & 0x80 ? 0xff : 0;
		result |= byte << 8 * i;
	}
	return result;
}

ALWAYS_INLINE uint64_t field_extract(uint64_t a, uint32_t at, uint32_t length,
				     bool is_signed)
{
	if (!is_signed)
		return shift_right(a, at, 32, false) &
		       (shift_left(1, length, 32) - 1);
	return length ? extend((int64_t)a >> MIN(at, 31), MIN(length, 32), true)
		      : 0;
}

ALWAYS_INLINE uint32_t field_insert(uint32_t field, uint32_t into, uint32_t at,
				    uint32_t length)
{
	uint32_t mask = shift_left(low_bits(length), at, 32);

	return (into & ~mask) | (shift_left(field, at, 32) & mask);
}

ALWAYS_INLINE uint32_t reverse(uint32_t a)
{
	a = (a & 0x55555555) << 1 | (a >> 1 & 0x55555555);
	a = (a & 0x33333333) << 2 | (a >> 2 & 0x33333333);
	a = (a & 0x0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f);
	return __builtin_bswap32(a);
}

ALWAYS_INLINE uint64_t divide(uint64_t a, uint64_t b, bool is_signed)
{
	if (!b) /* an idle lane: an active one has already failed */
		return 0;
	if (!is_signed)
		return a / b;
	return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

ALWAYS_INLINE unsigned bit_length(uint64_t a)
{
	return a ? 64 - __builtin_clzll(a) : 0;
}

/* The caller cuts the result to the width of the destination. */
ALWAYS_INLINE uint64_t compute(enum op op, unsigned bits, bool is_signed,
			       struct operands in)
{
	uint64_t a = extend(in.a, bits, is_signed);
	uint64_t b = extend(in.b, bits, is_signed);
	uint32_t c = in.c;

	/* clang-format off */
	switch (op) {
	case OP_ADD: return a + b;
	case OP_SUB: return a - b;
	case OP_NEG: return -a;
	case OP_ABS: return (int64_t)a < 0 ? -a : a;
	case OP_MIN: return less(a, b, bits, is_signed) ? a : b;
	case OP_MAX: return less(a, b, bits, is_signed) ? b : a;
	case OP_DIV: return divide(a, b, is_signed);
	case OP_REM: return b ? a % b : 0;
	case OP_MUL: return a * b;
	case OP_MUL_HI: return a * b >> (bits & 63);
	case OP_MAD: return a * b + in.c;
	case OP_MAD_HI: return (a * b >> (bits & 63)) + in.c;
	case OP_AND: return a & b;
	case OP_OR: return a | b;
	case OP_XOR: return a ^ b;
	case OP_NOT: return ~a;
	case OP_SHL: return shift_left(a, in.b, bits);
	case OP_SHR: return shift_right(a, in.b, bits, is_signed);
	case OP_SHF_L_WRAP: return funnel_right(a, b, 32 - (c & 31));
	case OP_SHF_R_WRAP: return funnel_right(a, b, c & 31);
	case OP_SHF_L_CLAMP: return funnel_right(a, b, 32 - MIN(c, 32));
	case OP_SHF_R_CLAMP: return funnel_right(a, b, MIN(c, 32));
	case OP_PRMT: return permute(in.b << 32 | in.a, c);
	case OP_BFE: return field_extract(a, in.b & 0xff, c & 0xff, is_signed);
	case OP_BFI: return field_insert(a, b, c & 0xff, in.d & 0xff);
	case OP_POPC: return __builtin_popcountll(a);
	case OP_CLZ: return bits - bit_length(a);
	case OP_BREV: return reverse(a);
	case OP_BFIND: return bit_length(a) - 1;
	case OP_EQ: return in.a == in.b;
	case OP_NE: return in.a != in.b;
	case OP_LT: return less(a, b, bits, is_signed);
	case OP_LE: return !less(b, a, bits, is_signed);
	case OP_GT: return less(b, a, bits, is_signed);
	case OP_GE: return !less(a, b, bits, is_signed);
	case OP_SELP: return c ? a : b;
	default: return a; /* mov and cvt */
	}
	/* clang-format on */
}

static uint64_t compute_one(const struct insn *insn, enum op op,
			    struct operands in)
{
	return compute(op, insn->bits, insn->is_signed, in);
}

uint32_t alu_combine(const struct insn *insn, uint32_t old, uint32_t operand)
{
	return compute_one(insn, insn->combine,
			   (struct operands){ .a = operand, .b = old });
}

/* Which bits of a result are undefined, given those of its operands. */
static uint64_t undefined_bits(const struct insn *insn, struct operands in,
			       struct operands un)
{
	uint64_t any = un.a | un.b | un.c | un.d;

	switch (insn->op) {
	case OP_NOT:
	case OP_XOR:
		return any;
	case OP_AND:
		return any & (in.a | un.a) & (in.b | un.b);
	case OP_OR:
		return any & (~in.a | un.a) & (~in.b | un.b);
	case OP_ADD:
	case OP_SUB:
	case OP_MUL:
	case OP_MAD:
		return any | -any; /* carries only travel upwards */
	case OP_EQ:
	case OP_NE:
		return !((in.a ^ in.b) & ~any);
	case OP_CLZ:
	case OP_BFIND:
		return (in.a & ~any) > any ? 0 : UINT64_MAX;
	case OP_SHF_L_WRAP:
	case OP_SHF_R_WRAP:
	case OP_SHF_L_CLAMP:
	case OP_SHF_R_CLAMP:
	case OP_PRMT:
	case OP_BFI:
	case OP_SELP:
		in.b = un.b;
		un.b = 0;
		__attribute__((fallthrough));
	case OP_MOV:
	case OP_CVT:
	case OP_SHL:
	case OP_SHR:
	case OP_BFE:
	case OP_BREV:
		/* These only move bits, and move the undefined ones alike. */
		in.a = un.a;
		return un.b | un.c | un.d ? UINT64_MAX
					  : compute_one(insn, insn->op, in);
	default:
		return UINT64_MAX;
	}
}

ALWAYS_INLINE struct operands operands_of(const struct reg *regs,
					  const uint32_t src[4], unsigned lane)
{
	return (struct operands){ reg_value(&regs[src[0]], lane),
				  reg_value(&regs[src[1]], lane),
				  reg_value(&regs[src[2]], lane),
				  reg_value(&regs[src[3]], lane) };
}

static void propagate_taint(struct warp *warp, const struct insn *insn,
			    uint32_t tainted)
{
	for (; tainted; tainted &= tainted - 1) {
		unsigned lane = first_lane(tainted);
		struct operands un = {
			reg_undefined(warp, insn->src[0], lane),
			reg_undefined(warp, insn->src[1], lane),
			reg_undefined(warp, insn->src[2], lane),
			reg_undefined(warp, insn->src[3], lane),
		};
		uint64_t undefined = undefined_bits(
			insn, operands_of(warp->regs, insn->src, lane), un);

		reg_mark_defined(warp, insn->dst[0], 1U << lane);
		reg_taint(warp, insn->dst[0], lane,
			  undefined & low_bits(insn->dst_bits));
	}
}

ALWAYS_INLINE void narrow_lanes(enum op op, const struct insn *insn,
				const struct reg *regs, uint32_t *restrict out)
{
	const uint32_t *a = regs[insn->src[0]].lo, *b = regs[insn->src[1]].lo;
	const uint32_t *c = regs[insn->src[2]].lo, *d = regs[insn->src[3]].lo;
	uint32_t mask = low_bits(insn->dst_bits);

	for (unsigned i = 0; i < LANES; i++) {
		struct operands in = { a[i], b[i], c[i], d[i] };

		out[i] = (uint32_t)compute(op, 32, false, in) & mask;
	}
}

ALWAYS_INLINE void general_lanes(enum op op, const struct insn *insn,
				 const struct reg *regs, uint32_t *restrict lo,
				 uint32_t *restrict hi)
{
	uint64_t mask = low_bits(insn->dst_bits);

	for (unsigned lane = 0; lane < LANES; lane++) {
		uint64_t value = compute(op, insn->bits, insn->is_signed,
					 operands_of(regs, insn->src, lane)) &
				 mask;

		lo[lane] = value;
		hi[lane] = value >> 32;
	}
}

static bool check_divisor(struct run *run, uint32_t reg, uint32_t lanes)
{
	const struct reg *divisor = &run->warp->regs[reg];

	if (!require_defined(run, reg, lanes, "a divisor"))
		return false;
	lanes &=
		lanes_equal_to(divisor->lo, 0) & lanes_equal_to(divisor->hi, 0);
	return !lanes ||
	       run_fail(run, ERROR_ILLEGAL_INSTRUCTION,
			"division by zero in lane %u", first_lane(lanes));
}

VECTORISED bool alu_execute(struct run *run, const struct insn *insn,
			    uint32_t lanes)
{
	struct warp *warp = run->warp;
	uint32_t lo[LANES], hi[LANES], tainted = 0;
	bool narrow = insn->narrow && !insn->is_signed;

	for (unsigned i = 0; i < 4; i++) {
		if (!require_written(run, insn->src[i], lanes))
			return false;
		tainted |= warp->states[insn->src[i]].tainted & lanes;
	}
	if ((insn->op == OP_DIV || insn->op == OP_REM) &&
	    !check_divisor(run, insn->src[1], lanes))
		return false;

	switch (insn->op) {
#define AS_CASE(name)                                                          \
	case OP_##name:                                                        \
		if (narrow)                                                    \
			narrow_lanes(OP_##name, insn, warp->regs, lo);         \
		else                                                           \
			general_lanes(OP_##name, insn, warp->regs, lo, hi);    \
		break;
		ALU_OPS(AS_CASE)
	default:
		__builtin_unreachable();
	}

	if (tainted)
		propagate_taint(warp, insn, tainted);
	reg_mark_defined(warp, insn->dst[0], lanes & ~tainted);
	lanes_copy(warp->regs[insn->dst[0]].lo, lo, lanes);
	if (!narrow)
		lanes_copy(warp->regs[insn->dst[0]].hi, hi, lanes);
	return true;
}
