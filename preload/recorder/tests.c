#include "preload/recorder/tests.h"

void tests_look(struct record *record)
{
    (void)record;
}

void tests_note_error(struct record *record)
{
    (void)record;
}
