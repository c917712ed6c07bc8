/* Tells whether a name still leads to a file that is held open. */
#ifndef BASE_NAMED_H
#define BASE_NAMED_H

/*
 * Returns -ESTALE if `name` in `dir_fd` is gone, or is not the file of `fd`.
 * Otherwise returns 0, also if the host cannot say. It opens nothing.
 */
int named_check(int dir_fd, const char *name, int fd);

#endif
