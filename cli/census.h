/*
 * Follows each member, which is a process that has asked for a CUDA library, to its end, and keeps
 * the deaths. Of other processes it knows only the name and what their parents report.
 */
#ifndef CUTRACE_CLI_CENSUS_H
#define CUTRACE_CLI_CENSUS_H

#include "format/news.h"

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct census;

struct census *census_create(const char *pages);
void census_destroy(struct census *census);

void census_hear(struct census *census, const struct news_item *news);
void census_note_lost_news(struct census *census);

/* Becomes readable when a member ends; then call census_note_ends(). */
int census_descriptor(const struct census *census);
void census_note_ends(struct census *census);

/* To be called regularly. With `last`, it waits for no more news. */
void census_look(struct census *census, bool last);

bool census_has_member(const struct census *census, pid_t pid);
/* pid_t: the members that were alive at the last look. */
void census_add_members(const struct census *census, GArray *pids);
/* Whether the process has started a program under the preload since then. */
bool census_saw_start(const struct census *census, pid_t pid, uint64_t since);

/* Grows whenever the next would give something new. */
uint64_t census_version(const struct census *census);
json_t *census_deaths(const struct census *census);
uint64_t census_deaths_dropped(const struct census *census);

#endif
