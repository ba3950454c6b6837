/* An inspection for people. */
#include <inttypes.h>

#include "analyzer/binary/inspection.h"
#include "common/text.h"

enum { LACKING_SHOWN = 4 };

static void write_target_summary(const struct target_summary *target_summary, FILE *out)
{
    char name[CODE_NAME_SIZE], kind[24];
    const struct code *code = &target_summary->code;
    code_name(code, name);
    if (code->kind == CODE_PTX)
        snprintf(kind, sizeof kind, "PTX ISA %u.%u", code->ptx_version / 10,
                 code->ptx_version % 10);
    else
        g_strlcpy(kind, code->kind == CODE_LTO ? "LTO code" : "machine code", sizeof kind);
    fprintf(out, "  %-13s %-12s  in %" PRIu64 " image%s", name, kind, target_summary->images,
            plural(target_summary->images));
    if (target_summary->bytes) {
        g_autofree char *size = g_format_size(target_summary->bytes);
        g_auto(GStrv) words = g_strsplit(size, "\u00a0", -1);
        g_autofree char *plain = g_strjoinv(" ", words);
        fprintf(out, ", %s", plain);
    }
    fprintf(out, "%s%s\n", target_summary->by_compression[COMPRESSION_LZ4] ? ", LZ4" : "",
            target_summary->by_compression[COMPRESSION_ZSTD] ? ", zstd" : "");
}

static void write_target_summaries(const struct binary *binary, FILE *out)
{
    static const char *const headings[] = {[ROLE_MODULE] = "device code",
                                           [ROLE_LINKED] = "device-linked code",
                                           [ROLE_RELOCATABLE] = "relocatable device code",
                                           [ROLE_EMBEDDED] = "device code kept as data"};
    for (enum role role = ROLE_MODULE; role < ROLE_STUB; role++) {
        uint64_t images = binary->by_role[role];
        if (images)
            fprintf(out, "%s, %" PRIu64 " image%s:\n", headings[role], images, plural(images));
        for (unsigned i = 0; i < binary->target_summaries->len; i++) {
            const struct target_summary *target_summary = binary->target_summaries->pdata[i];
            if (target_summary->role == role)
                write_target_summary(target_summary, out);
        }
    }
}

static void write_group(const struct group *group, FILE *out)
{
    fprintf(out, "  note: %" PRIu64 " image%s only", group->images,
            group->images == 1 ? " has" : "s have");
    for (unsigned i = 0; i < group->codes.count; i++) {
        char name[CODE_NAME_SIZE];
        code_name(&group->codes.codes[i], name);
        fprintf(out, " %s", name);
    }
    const char *which = group->images == 1 ? "" : "the first ";
    if (group->member) {
        g_autofree char *member = printable(group->member);
        fprintf(out, " (%sin %s)", which, member);
    } else if (group->offset) {
        fprintf(out, " (%sat byte %" PRIu64 ")", which, group->offset);
    }
    fputc('\n', out);
}

static void write_lacking(const struct fit *fit, const struct binary *binary, FILE *out)
{
    uint64_t others = 0;
    for (unsigned i = 0, shown = 0; i < binary->groups->len; i++) {
        const struct group *group = binary->groups->pdata[i];
        if (!fit_lacks(fit, binary, group))
            continue;
        if (shown++ < LACKING_SHOWN)
            write_group(group, out);
        else
            others += group->images;
    }
    if (others)
        fprintf(out, "  note: and %" PRIu64 " more; --format json lists every kind\n", others);
}

static void write_answer(const struct fit *fit, FILE *out)
{
    static const char *const answers[] = {[ANSWER_RUNS] = "runs",
                                          [ANSWER_UNKNOWN] = "unknown",
                                          [ANSWER_PARTLY] = "runs partly",
                                          [ANSWER_DOES_NOT_RUN] = "does not run"};
    fprintf(out, "\nsm_%u", fit->arch);
    if (fit->gpu) {
        g_autofree char *gpu = printable(fit->gpu);
        fprintf(out, " (%s)", gpu);
    }
    fprintf(out, ": %s", answers[fit->answer]);
    if (fit->answer == ANSWER_PARTLY)
        fprintf(out, ", %" PRIu64 " of %" PRIu64 " images", fit->running, fit->images);
    fputc('\n', out);
}

static void write_route(const struct fit *fit, enum route route, const char *what, FILE *out)
{
    uint64_t count = fit->by_route[route];
    if (count == fit->images)
        fprintf(out, "  note: %s\n", what);
    else if (count)
        fprintf(out, "  note: for %" PRIu64 " of %" PRIu64 " images, %s\n", count, fit->images,
                what);
}

static void write_fit(const struct fit *fit, const struct binary *binary, FILE *out)
{
    unsigned needed = fit->ptx_needed, newest = fit->newest_ptx;
    write_answer(fit, out);
    write_route(fit, ROUTE_PTX, "the driver must first compile PTX", out);
    write_route(fit, ROUTE_LTO, "LTO code must first be linked, by nvcc -dlto or nvJitLink", out);
    write_route(fit, ROUTE_UNKNOWN, "only entries of an unknown kind might fit", out);
    write_route(fit, ROUTE_PTX_TOO_NEW, "the PTX that fits is too new for the driver", out);
    if (fit->by_route[ROUTE_PTX_TOO_NEW])
        fprintf(out, "  note: the driver reads PTX ISA up to %u.%u\n", newest / 10, newest % 10);
    else if (needed && !newest)
        fprintf(out, "  note: the driver must read PTX ISA %u.%u\n", needed / 10, needed % 10);
    write_lacking(fit, binary, out);
    if (fit->answer == ANSWER_PARTLY)
        fputs("  note: that does no harm if those are meant only for other GPUs\n", out);

    g_autofree char *flag = fit_nvcc_flag(fit);
    if (flag)
        fprintf(out, "  help: build %s with nvcc %s\n",
                fit->answer == ANSWER_DOES_NOT_RUN ? "it" : "them", flag);
    if (fit->by_route[ROUTE_PTX_TOO_NEW])
        fprintf(out, "  help: %supdate the driver to one that reads PTX ISA %u.%u\n",
                fit->by_route[ROUTE_NONE] ? "for the PTX, you can instead " : "or ", needed / 10,
                needed % 10);
}

void inspection_write_text(const struct inspection *inspection, FILE *out)
{
    const struct binary *binary = inspection->binary;
    bool empty = binary_images(binary) == 0;
    g_autofree char *path = printable(inspection->path);
    fprintf(out, "%s: %s%s\n", path, binary->type, empty ? " with no device code" : "");
    write_target_summaries(binary, out);
    if (binary->unread_entries)
        fprintf(out, "note: entries of an unknown kind, not listed: %" PRIu64 "\n",
                binary->unread_entries);
    if (binary->unread_members)
        fprintf(out, "note: members of an unknown kind, not read: %" PRIu64 "\n",
                binary->unread_members);
    if (empty) {
        if (binary->by_role[ROLE_STUB])
            fprintf(out, "note: small fat binaries that it never registers: %" PRIu64 "\n",
                    binary->by_role[ROLE_STUB]);
        fputs("note: code that it loads or compiles as it runs, or embeds as bare cubins or PTX, "
              "is not seen\n",
              out);
        return;
    }
    for (unsigned i = 0; i < inspection->fit_count; i++)
        write_fit(&inspection->fits[i], binary, out);
    if (inspection->no_gpu) {
        g_autofree char *why = printable(inspection->no_gpu);
        fprintf(out, "\nno GPU to check it against: %s\n  help: name one, as in --arch sm_90\n",
                why);
    }
}
