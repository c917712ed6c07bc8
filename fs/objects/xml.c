#include "fs/objects/xml.h"

#include <errno.h>
#include <expat.h>
#include <string.h>

struct reader {
	xml_visit *visit;
	void *arg;
	int err;
	unsigned depth;
	size_t size;
	char text[16384];
};

static void start_element(void *arg, const char *name, const char **attributes)
{
	struct reader *reader = arg;

	(void)name;
	(void)attributes;
	reader->depth++;
	reader->size = 0;
}

static void add_text(void *arg, const char *text, int size)
{
	struct reader *reader = arg;

	if (reader->err)
		return;
	if ((size_t)size >= sizeof(reader->text) - reader->size) {
		reader->err = -EPROTO;
		return;
	}
	memcpy(reader->text + reader->size, text, size);
	reader->size += size;
}

static void end_element(void *arg, const char *name)
{
	struct reader *reader = arg;

	reader->text[reader->size] = '\0';
	reader->size = 0;
	reader->depth--;
	if (!reader->err)
		reader->err = reader->visit(reader->arg, reader->depth, name,
					    reader->text);
}

int xml_read(const void *bytes, size_t size, xml_visit *visit, void *arg)
{
	struct reader reader = { .visit = visit, .arg = arg };
	XML_Parser parser = XML_ParserCreate(NULL);

	if (!parser)
		return -ENOMEM;
	XML_SetUserData(parser, &reader);
	XML_SetElementHandler(parser, start_element, end_element);
	XML_SetCharacterDataHandler(parser, add_text);
	if (!XML_Parse(parser, bytes, (int)size, XML_TRUE) && !reader.err)
		reader.err = -EPROTO;
	XML_ParserFree(parser);
	return reader.err;
}
