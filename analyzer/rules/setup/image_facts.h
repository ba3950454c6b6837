/* What the rules about device code need to know of an image that the driver refused. */
#ifndef CUTRACE_ANALYZER_RULES_SETUP_IMAGE_FACTS_H
#define CUTRACE_ANALYZER_RULES_SETUP_IMAGE_FACTS_H

#include "analyzer/findings/report.h"
#include "format/image.h"

struct refusal {
    struct error *error;
    const struct image *image; /* NULL if unknown */
    struct image_codes codes;  /* empty if unknown */
    /* The error's GPU; without one, a GPU that the code does not fit, or any. May be NULL. */
    const struct event_device *device;
    bool fits;     /* some code is for `device` */
    bool fits_any; /* or, if the error names no GPU, for another */
};

void refusal_init(struct refusal *refusal, struct error *error);

bool codes_fit(const struct image_codes *codes, const struct event_device *device);

/* Whether the place of the refusal also loaded code for this GPU from the same file. */
bool refusal_site_got_others(const struct refusal *refusal);

/* Claims the error for a finding of its file, and gives words for that file in `source`. */
struct finding *report_add_for_refusal(struct report *report, enum finding_kind kind,
                                       const struct refusal *refusal, const char **source);

/* Says how to build machine code for the GPU. */
void finding_help_rebuild(struct finding *finding, const struct event_device *device);

#endif
