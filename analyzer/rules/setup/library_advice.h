/* Says in a finding which copy of a library won, and how to get another. */
#ifndef CUTRACE_ANALYZER_RULES_SETUP_LIBRARY_ADVICE_H
#define CUTRACE_ANALYZER_RULES_SETUP_LIBRARY_ADVICE_H

#include "analyzer/findings/finding.h"
#include "analyzer/libraries/libraries.h"

/*
 * Adds notes on the winner, why it won and the other copies, and the details "library", "path",
 * "version", "origin" and "reason".
 */
void finding_note_choice(struct finding *finding, const struct library_choice *choice);

/*
 * Adds the help line that makes `copy` win, and the details "other_path" and "other_version". Where
 * a shell command does it, the line ends in ": COMMAND", to be run before the program.
 */
void finding_help_prefer(struct finding *finding, const struct library_choice *choice,
                         const struct library_copy *copy);

/* For a finding that nothing ties to the command's failure but their order. */
void finding_admit_doubt(struct finding *finding);
void finding_withdraw_doubt(struct finding *finding); /* as a warning becomes an error */
/* False unless LD_LIBRARY_PATH has another stub, behind the one that won. */
bool finding_help_drop_stubs(struct finding *finding, const struct library_choice *choice);
void finding_note_copies(struct finding *finding, const char *lead, const GPtrArray *copies);

#endif
