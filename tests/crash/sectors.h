/*
 * A log of what was written and synced, from which a test learns what a power
 * cut may tear. sectors.py is the other side. Any thread and process may add.
 */
#ifndef TESTS_CRASH_SECTORS_H
#define TESTS_CRASH_SECTORS_H

#include <stdint.h>

void sectors_note_write(int fd, uint64_t offset, uint64_t size);

/* A sync covers the writes noted before it began, which this marks. */
uint64_t sectors_mark(void);
void sectors_note_sync(int fd, uint64_t mark);

#endif
