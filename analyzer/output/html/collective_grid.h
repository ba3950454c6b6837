/* Draws ranks against sequence numbers, around the collective that a finding is about. */
#ifndef CUTRACE_ANALYZER_OUTPUT_HTML_COLLECTIVE_GRID_H
#define CUTRACE_ANALYZER_OUTPUT_HTML_COLLECTIVE_GRID_H

#include "analyzer/findings/collective.h"
#include "analyzer/output/html/escape.h"

void collective_grid_write(const struct html *html, const struct collective *collective);

#endif
