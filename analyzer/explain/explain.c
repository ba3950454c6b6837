/* Looks up and prints the explanations. */
#include "analyzer/explain/explain.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/explain/finding_kinds.h"
#include "analyzer/explain/lookup.h"
#include "format/api.h"

enum { WIDTH = 80, NAME_MAX_LENGTH = 64, PART_MIN_LENGTH = 4 };

const char *explain_code_meaning(enum cuda_api api, int code)
{
    const struct code_text *row;
    for (size_t i = 0; (row = explain_code_at(i)); i++)
        if (row->number == code && (api == CUDA_DRIVER_API ? row->driver_name : row->runtime_name))
            return row->meaning;
    return NULL;
}

static void write_paragraph(const char *heading, const char *text, FILE *out)
{
    g_auto(GStrv) words = g_strsplit(text, " ", 0);
    size_t column = WIDTH;
    fprintf(out, "\n%s:", heading);
    for (char **word = words; *word; word++) {
        if (column + 1 + strlen(*word) > WIDTH) {
            fputs("\n ", out);
            column = 1;
        }
        fprintf(out, " %s", *word);
        column += 1 + strlen(*word);
    }
    fputc('\n', out);
}

static void write_example(const char *heading, const char *text, FILE *out)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    fprintf(out, "\n%s:\n", heading);
    for (char **line = lines; *line; line++)
        fprintf(out, "    %s\n", *line);
}

static void write_finding(const struct finding_kind_info *finding, FILE *out)
{
    fprintf(out, "%s: %s\n", finding->id, finding->summary);
    write_paragraph("What it means", finding->meaning, out);
    write_paragraph("Usual causes", finding->causes, out);
    write_paragraph("What to do", finding->fix, out);
    if (finding->failing) {
        write_example("Failing", finding->failing, out);
        write_example("Corrected", finding->corrected, out);
    }
}

static void write_code(const struct code_text *code, FILE *out)
{
    if (code->driver_name)
        fprintf(out, "%s (%d, driver API)\n", code->driver_name, code->number);
    if (code->runtime_name)
        fprintf(out, "%s (%d, runtime API)\n", code->runtime_name, code->number);
    g_autofree char *sentence =
        g_strdup_printf("%c%s.", g_ascii_toupper(code->meaning[0]), code->meaning + 1);
    write_paragraph("What happened", sentence, out);
    write_paragraph("Sticky",
                    api_error_is_sticky(code->number)
                        ? "Yes. Later calls return the same error, and the process has to be "
                          "restarted to use the GPU again."
                        : "No. It does not spoil a working context, though it comes back for as "
                          "long as its cause remains.",
                    out);
    write_paragraph("Usual cause", code->cause, out);
    write_paragraph("What to do", code->fix, out);
    if (code->finding)
        fprintf(out, "\nSee also: cutrace explain %s\n", code->finding);
}

static bool is_named(const char *name, const char *topic)
{
    return name && g_ascii_strcasecmp(name, topic) == 0;
}

static bool parse_number(const char *topic, gint64 *number)
{
    return g_ascii_string_to_signed(topic, 10, G_MININT, G_MAXINT, number, NULL);
}

bool explain_write(const char *topic, FILE *out)
{
    FOR_EACH_FINDING_KIND (finding) {
        if (is_named(finding->id, topic)) {
            write_finding(finding, out);
            return true;
        }
    }
    gint64 number = 0;
    bool is_number = parse_number(topic, &number), found = false;
    const struct code_text *code;
    for (size_t i = 0; (code = explain_code_at(i)); i++) {
        if ((is_number && code->number == number) || is_named(code->driver_name, topic) ||
            is_named(code->runtime_name, topic)) {
            fputs(found ? "\n" : "", out);
            write_code(code, out);
            found = true;
        }
    }
    return found;
}

void explain_write_ids(FILE *out)
{
    FOR_EACH_FINDING_KIND (finding)
        fprintf(out, "%-21s%s\n", finding->id, finding->summary);
}

/* Only the letters and digits that tell names apart, in lower case. */
static void reduce(const char *name, char reduced[NAME_MAX_LENGTH])
{
    static const char prefix[] = "cudaerror";
    size_t length = 0;
    for (; *name && length < NAME_MAX_LENGTH - 1; name++) {
        if (g_ascii_isalnum(*name))
            reduced[length++] = g_ascii_tolower(*name);
        if (length == strlen(prefix) && memcmp(reduced, prefix, length) == 0)
            length = 0;
    }
    reduced[length] = 0;
}

static size_t edit_distance(const char *from, const char *to)
{
    size_t row[NAME_MAX_LENGTH] = {0}, length = strlen(to);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *from; from++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*from != to[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

struct nearest {
    const char *topic, *name;
    size_t score;
};

/* A misspelling beats a part of a name, and of equals the first that starts alike wins. */
static void consider(struct nearest *nearest, const char *name)
{
    char typed[NAME_MAX_LENGTH] = "", known[NAME_MAX_LENGTH] = "";
    if (!name)
        return;
    reduce(nearest->topic, typed);
    reduce(name, known);
    size_t distance = edit_distance(typed, known);
    if (distance > (strlen(typed) + 2) / 3) {
        if (strlen(typed) < PART_MIN_LENGTH || !(strstr(known, typed) || strstr(typed, known)))
            return;
        distance = NAME_MAX_LENGTH;
    }
    size_t score = 2 * distance + (name[0] != nearest->topic[0] || name[1] != nearest->topic[1]);
    if (!nearest->name || score < nearest->score)
        *nearest = (struct nearest){nearest->topic, name, score};
}

static char *nearest_number(gint64 number)
{
    const struct code_text *code;
    int best = 0;
    for (size_t i = 0; (code = explain_code_at(i)); i++)
        if (llabs(code->number - llabs(number)) < llabs(best - llabs(number)))
            best = code->number;
    return llabs(best - llabs(number)) <= 3 ? g_strdup_printf("%d", best) : NULL;
}

/* Their codes resemble CUDA's, and mean something else. */
static bool is_of_other_library(const char *topic)
{
    return g_regex_match_simple(
        "^(cu(blas|dnn|dss|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp|"
        "nv(jitlink|jpeg|ml|rtc|shmem|vm)|hip)|_status_",
        topic, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

const char *explain_finding_of_status(const char *topic)
{
    const GRegexCompileFlags flags = G_REGEX_CASELESS | G_REGEX_RAW;
    if (g_regex_match_simple("^(cu(blas|dnn|fft|rand|solver|sparse)|nccl)", topic, flags, 0))
        return "library-error";
    return g_regex_match_simple("^nv(jitlink|rtc)", topic, flags, 0) ? "compiler-rejected" : NULL;
}

char *explain_suggest(const char *topic)
{
    gint64 number;
    if (parse_number(topic, &number))
        return nearest_number(number);
    if (is_of_other_library(topic))
        return NULL;
    struct nearest nearest = {.topic = topic};
    const struct code_text *code;
    FOR_EACH_FINDING_KIND (finding)
        consider(&nearest, finding->id);
    for (size_t i = 0; (code = explain_code_at(i)); i++) {
        consider(&nearest, code->driver_name);
        consider(&nearest, code->runtime_name);
    }
    return g_strdup(nearest.name);
}
