#include "fs/cli/estimate_print.h"

#include "fs/cli/cli.h"
#include "fs/job/job.h"

static void print_stage(const json_t *result, const char *label,
			const char *key)
{
	uint64_t now = job_number(result, "disk_bytes"),
		 then = job_number(result, key);
	uint64_t freed = now - job_number(result, "linked_bytes");

	printf("%-16s%10s", label, size_format(then).text);
	if (then < freed)
		printf("   saves %s (%.0f%%)", size_format(freed - then).text,
		       100 * (double)(freed - then) / (double)now);
	putchar('\n');
}

static void print_directories(const json_t *directories)
{
	const json_t *entry;
	size_t index;

	if (json_array_size(directories))
		printf("\n%10s %10s %10s  %s\n", "now", "written", "optimized",
		       "directories that gain most");
	json_array_foreach (directories, index, entry)
		printf("%10s %10s %10s  %s\n",
		       size_format(job_number(entry, "disk_bytes")).text,
		       size_format(job_number(entry, "written_bytes")).text,
		       size_format(job_number(entry, "optimized_bytes")).text,
		       job_string(entry, "name"));
}

void estimate_print_sizes(const json_t *result)
{
	json_int_t files = job_number(result, "files");
	json_int_t linked = job_number(result, "linked_files");

	printf("%-16s%10s   %lld file%s\n", "on disk now",
	       size_format(job_number(result, "disk_bytes")).text, files,
	       files == 1 ? "" : "s");
	if (linked)
		printf("%-16s%10s   %lld file%s with hard links outside the "
		       "tree\n",
		       "stays on disk",
		       size_format(job_number(result, "linked_bytes")).text,
		       linked, linked == 1 ? "" : "s");
	print_stage(result, "as written", "written_bytes");
	print_stage(result, "after optimize", "optimized_bytes");
}

void estimate_print(const json_t *result)
{
	estimate_print_sizes(result);
	print_directories(json_object_get(result, "directories"));
	printf("\nFrom a sample of %s. A store also keeps a reserve of %s.\n",
	       size_format(job_number(result, "sampled_bytes")).text,
	       size_format(job_number(result, "reserve_bytes")).text);
	if (json_is_false(json_object_get(result, "worthwhile")))
		puts("Not worth it: with the reserve, a store would save less"
		     " than a tenth.");
}
