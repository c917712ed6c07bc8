/*
 * A bounded sample of a tree's data, chosen in one pass that reads nothing.
 *
 * The pages of all files are taken as one sequence, which is cut into stretches
 * as long as a run. The sequence is divided into many equal parts, and one
 * stretch is drawn from each, to show how well the data compresses. Single
 * pages, called probes, are drawn too. Their rule picks the same pages from any
 * two files of one size, to show how much is duplicated. The same tree always
 * gives the same sample.
 */
#ifndef FS_ESTIMATE_SAMPLE_H
#define FS_ESTIMATE_SAMPLE_H

#include "fs/job/job.h"
#include "meta/policy.h"

enum { SAMPLE_STRETCHES_MAX = 1024, SAMPLE_PROBES_MAX = 4096 };

/* The sizes of some sampled data, plain and encoded. */
struct sample_tally {
	uint64_t plain_bytes, written_bytes, solid_bytes;
	uint64_t pages; /* not counting pages of zeros */
	/* What all the probes, and the duplicate ones, take in solid runs. */
	uint64_t probed_bytes, repeated_bytes;
};

/* Part of a file, and the tally that it counts towards. */
struct piece {
	struct piece *next; /* in its stretch */
	struct sample_tally *tally;
	uint64_t offset, size;
	uint64_t key; /* of a probe: it is kept while its low bits are zero */
	/* These are set when the piece is read. */
	bool was_read;
	uint32_t paged_bytes; /* with each page encoded alone */
	uint32_t written_bytes, solid_bytes, pages, crc;
	char path[];
};

struct sample {
	uint64_t total_pages;
	uint64_t part_stretches; /* a power of two */
	uint64_t next_page;	 /* where the stretch being drawn starts */
	size_t stretch_count;	 /* complete; one more may be begun */
	struct piece *stretches[SAMPLE_STRETCHES_MAX];
	uint64_t probe_mask;
	size_t probe_count;
	struct piece *probes[SAMPLE_PROBES_MAX];
	unsigned short random[3];
};

/* A range of a file that holds data. It starts with a whole page. */
struct sample_range {
	const char *path; /* as in fs/trees/trees.h */
	uint64_t file_bytes, offset, size;
	struct sample_tally *tally;
};

/* Returns NULL without memory. */
struct sample *sample_new(void);
void sample_free(struct sample *sample);

int sample_add(struct sample *sample, const struct sample_range *range);

/*
 * Reads the sample from the tree at `top`, on all cores, and adds it to the
 * tallies. What cannot be read is left out of them.
 */
int sample_measure(struct sample *sample, const char *top,
		   const struct policy *policy, struct job_progress *progress);

#endif
