/* Tells the user's Julia frames from those of packages and of Julia itself. */
#ifndef CUTRACE_ANALYZER_MODEL_JULIA_FRAMES_H
#define CUTRACE_ANALYZER_MODEL_JULIA_FRAMES_H

#include "analyzer/model/model.h"
#include "analyzer/symbols/symbols.h"

/* Gives the process's stacks the frames of code that was compiled in memory. */
void julia_attach(const struct process *process);

bool julia_file_is_users(const char *file);

/* The end of an installed file's path, from its package's name on; or NULL. */
const char *julia_package(const char *file);

/* Julia's executable, its compiled form of Base or of a package, or a package's library. */
bool julia_owns_object(const char *path);

#endif
