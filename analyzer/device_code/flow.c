#include "analyzer/device_code/flow.h"

#include <string.h>

enum { PASSES_MAX = 64, MEMORY_MAX = 128 << 20 };

struct solver {
    const struct step *steps;
    size_t count, width;
    uint64_t *registers;
    /* The registers as jumps bring them to each step. The last is for jumps to anywhere. */
    uint64_t **arriving;
    size_t memory;
    bool changed;
};

void step_add_source(struct step *step, uint32_t source)
{
    for (size_t i = 0; i < STEP_SOURCES_MAX; i++) {
        if (!step->sources[i] || step->sources[i] == source) {
            step->sources[i] = source;
            return;
        }
    }
    step->origins |= ORIGIN_ANY;
}

static bool merge(uint64_t *into, const uint64_t *from, size_t width)
{
    uint64_t added = 0;
    for (size_t i = 0; from && i < width; i++) {
        added |= from[i] & ~into[i];
        into[i] |= from[i];
    }
    return added;
}

static void jump(struct solver *solver, size_t from, uint32_t target)
{
    size_t to = MIN((size_t)target - 1, solver->count);
    if (!solver->arriving[to]) {
        solver->arriving[to] = g_new0(uint64_t, solver->width);
        solver->memory += solver->width * sizeof(uint64_t);
    }
    if (merge(solver->arriving[to], solver->registers, solver->width) &&
        (to <= from || to == solver->count))
        solver->changed = true;
}

static void run_pass(struct solver *solver)
{
    uint64_t *registers = solver->registers;
    bool is_reached = false;
    for (size_t i = 0; i < solver->count && solver->memory <= MEMORY_MAX; i++) {
        const struct step *step = &solver->steps[i];
        if (!is_reached)
            memset(registers, 0, solver->width * sizeof *registers);
        if (!is_reached || solver->arriving[i])
            merge(registers, solver->arriving[solver->count], solver->width);
        merge(registers, solver->arriving[i], solver->width);

        uint64_t value = step->origins;
        for (size_t source = 0; source < STEP_SOURCES_MAX && step->sources[source]; source++)
            value |= registers[step->sources[source]];
        if (step->access)
            step->access->origins |= value;
        if (step->target)
            registers[step->target] = value | (step->keeps_old ? registers[step->target] : 0);
        if (step->jump)
            jump(solver, i, step->jump);
        is_reached = !step->stops;
    }
}

void flow_solve(const GArray *steps, uint32_t last_register)
{
    struct solver solver = {.steps = (const struct step *)steps->data,
                            .count = steps->len,
                            .width = last_register + 1,
                            .registers = g_new(uint64_t, last_register + 1),
                            .arriving = g_new0(uint64_t *, steps->len + 1),
                            .changed = true};
    for (int pass = 0; solver.changed && pass < PASSES_MAX; pass++) {
        solver.changed = false;
        run_pass(&solver);
    }
    for (size_t i = 0; i < solver.count; i++)
        if (solver.steps[i].access && (solver.changed || solver.memory > MEMORY_MAX))
            solver.steps[i].access->origins |= ORIGIN_ANY;
    for (size_t i = 0; i <= solver.count; i++)
        g_free(solver.arriving[i]);
    g_free(solver.arriving);
    g_free(solver.registers);
}
