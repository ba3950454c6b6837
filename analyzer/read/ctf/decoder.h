/* Turns Babeltrace's event messages into struct event, matching fields by name. */
#ifndef CUTRACE_ANALYZER_READ_CTF_DECODER_H
#define CUTRACE_ANALYZER_READ_CTF_DECODER_H

#include <babeltrace2/babeltrace.h>

#include "analyzer/model/event.h"

struct decoder *decoder_create(void);
void decoder_destroy(struct decoder *decoder);

/*
 * What the event points to lasts until the next call, or the message's end. An event that this
 * version does not know has its origin and the type EVENT_TYPE_COUNT.
 */
void decoder_read(struct decoder *decoder, const bt_message *message, struct event *event);

#endif
