/* libfuse's low-level API, at the version that this folder is written for. */
#ifndef FS_FUSE_LIBFUSE_H
#define FS_FUSE_LIBFUSE_H

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

#endif
