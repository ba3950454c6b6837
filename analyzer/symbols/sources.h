/* The text of the lines in a trace's stacks: stored with it, or read here just after the run. */
#ifndef CUTRACE_ANALYZER_SYMBOLS_SOURCES_H
#define CUTRACE_ANALYZER_SYMBOLS_SOURCES_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct frame;

struct sources *sources_create(void);
void sources_destroy(struct sources *sources);

/* Where the trace keeps them. The file is read when a line is first wanted, and may be missing. */
void sources_set_path(struct sources *sources, const char *path);

/* The run was just made here, so lines that are not stored may be read from this machine. */
void sources_trust_local_files(struct sources *sources);

/* Code from the file ran at this time of day, so a file that was written later is another text. */
void sources_note_use(struct sources *sources, const char *file, int64_t nanoseconds);

/* The statement that begins on the frame's line, on one line and without secrets; or NULL. */
const char *sources_statement(struct sources *sources, const struct frame *frame);

/* What torch.compile made a line of its output from. Either list may be empty. */
struct compiled_from {
    GPtrArray *operators; /* names */
    GPtrArray *frames;    /* struct frame: the program's lines, the likeliest to fault first */
};

/* NULL if the frame is in no such output, or nothing is known of it. */
const struct compiled_from *sources_compiled_from(struct sources *sources,
                                                  const struct frame *frame);

/* Writes all that has been read, if there is any. A failure sets *error; free() it. */
bool sources_save(struct sources *sources, const char *path, char **error);

#endif
