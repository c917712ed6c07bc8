/*
 * The LZ4 block format. A sequence is a token of two nibbles, more bytes of the
 * literal length, the literals, a 16-bit offset, and more bytes of the match
 * length. The last sequence ends after its literals.
 */
#ifndef PTXGEN_KERNELS_LZ4_H
#define PTXGEN_KERNELS_LZ4_H

enum {
	LZ4_NIBBLE_MAX = 15, /* length bytes follow */
	LZ4_BYTE_MAX = 255,  /* another length byte follows */
	LZ4_OFFSET_BYTES = 2,
};

#endif
