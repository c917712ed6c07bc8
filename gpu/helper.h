/*
 * The helper process. A kernel fault ends CUDA for the process that caused it,
 * and a driver can hang, so a mount never loads one itself.
 */
#ifndef GPU_HELPER_H
#define GPU_HELPER_H

/*
 * The first call in main() of any program that uses gpu/link.h. In a helper it
 * never returns. Elsewhere it makes LD_LIBRARY_PATH absolute, so that a later
 * helper finds the same driver from another working directory.
 */
void gpu_helper_enter(int argc, char **argv);

#endif
