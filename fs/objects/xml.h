/* Reads the small XML documents that S3 answers with. */
#ifndef FS_OBJECTS_XML_H
#define FS_OBJECTS_XML_H

#include <stddef.h>

/*
 * Called as each element ends, with the text that precedes its end tag. The
 * root has depth 0. Anything but 0 ends the reading, and is returned from it.
 */
typedef int xml_visit(void *arg, unsigned depth, const char *name, char *text);

/* -EPROTO if the document is malformed, or has a text too long for S3. */
int xml_read(const void *bytes, size_t size, xml_visit *visit, void *arg);

#endif
