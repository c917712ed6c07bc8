#include "fs/scan/bitset.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"

enum { WORD_BITS = 32, CHUNK_WORDS = 16 };

struct chunk {
	struct tree_node node;
	uint32_t words[CHUNK_WORDS];
};

static struct chunk *chunk_of(struct tree_node *node)
{
	return node ? CONTAINER_OF(node, struct chunk, node) : NULL;
}

int bitset_add(struct bitset *set, uint64_t number)
{
	uint64_t word = number / WORD_BITS;
	uint32_t bit = 1U << number % WORD_BITS;
	struct chunk *chunk =
		chunk_of(tree_find(&set->chunks, 0, word / CHUNK_WORDS));

	if (!chunk) {
		chunk = calloc(1, sizeof(*chunk));
		if (!chunk)
			return -ENOMEM;
		tree_add(&set->chunks, &chunk->node, 0, word / CHUNK_WORDS);
		set->bytes += sizeof(*chunk);
	}

	bool is_new = !(chunk->words[word % CHUNK_WORDS] & bit);
	chunk->words[word % CHUNK_WORDS] |= bit;
	return is_new;
}

bool bitset_has(struct bitset *set, uint64_t number)
{
	uint64_t word = number / WORD_BITS;
	const struct chunk *chunk =
		chunk_of(tree_find(&set->chunks, 0, word / CHUNK_WORDS));

	return chunk &&
	       chunk->words[word % CHUNK_WORDS] >> number % WORD_BITS & 1;
}

uint32_t bitset_next_word(struct bitset *set, uint64_t *word)
{
	for (;; ++*word) {
		const struct chunk *chunk = chunk_of(
			tree_from(&set->chunks, 0, *word / CHUNK_WORDS));

		if (!chunk)
			return 0;
		*word = MAX(*word, chunk->node.minor * CHUNK_WORDS);
		if (chunk->words[*word % CHUNK_WORDS])
			return chunk->words[*word % CHUNK_WORDS];
	}
}

void bitset_absorb(struct bitset *set, struct bitset *from)
{
	for (struct tree_node *node; (node = tree_any(&from->chunks));) {
		struct chunk *own =
			chunk_of(tree_find(&set->chunks, 0, node->minor));

		tree_remove(&from->chunks, node);
		if (!own) {
			tree_add(&set->chunks, node, 0, node->minor);
			set->bytes += sizeof(*own);
			continue;
		}
		for (size_t i = 0; i < CHUNK_WORDS; i++)
			own->words[i] |= chunk_of(node)->words[i];
		free(chunk_of(node));
	}
	from->bytes = 0;
}

void bitset_clear(struct bitset *set)
{
	for (struct tree_node *node; (node = tree_any(&set->chunks));) {
		tree_remove(&set->chunks, node);
		free(chunk_of(node));
	}
	set->bytes = 0;
}
