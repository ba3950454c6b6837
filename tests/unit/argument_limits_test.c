/* Which of a refused call's values is named, and the limit that it breaks. */
#include "tests/unit/fake_trace.h"

enum { FLOAT16 = 6, INT32 = 3, SWIZZLE_128B = 3, MAP = 0x1000, DATA = 0x7f000000 };

struct tiled {
    uint64_t map, type, address, interleave, swizzle, fill;
    uint64_t sizes[2], stride, box[2], steps[2];
};

static const struct tiled good = {
    MAP, FLOAT16, DATA, 0, SWIZZLE_128B, 0, {1001, 512}, 2016, {64, 64}, {1, 1},
};

static void add_error(const char *call, int code, struct words args)
{
    fake_trace_restart();
    fake_trace.trace->exit_code = 1;
    ADD(error, .id = 1, .call = call, .code = code, .args = args, .context = 1);
}

static void add_array(const char *name, const uint64_t *values, uint32_t count)
{
    ADD(error_argument, .error = 1, .parameter = name, .values = {values, count}, .count = count);
}

static void add_field(const char *name, uint64_t value)
{
    ADD(error_argument, .error = 1, .parameter = "pCopy", .field = name, .values = WORDS(value),
        .count = 1);
}

static const char *title(void)
{
    return fake_trace_only_finding("api-error")->title;
}

static const char *refuse(struct tiled map, int code)
{
    add_error("cuTensorMapEncodeTiled", code,
              WORDS(map.map, map.type, 2, map.address, 8, 8, 8, 8, map.interleave, map.swizzle, 0,
                    map.fill));
    add_array("globalDim", map.sizes, 2);
    add_array("globalStrides", &map.stride, 1);
    add_array("boxDim", map.box, 2);
    add_array("elementStrides", map.steps, 2);
    return title();
}

#define ASSERT_NAMED(change, text)                                                                 \
    do {                                                                                           \
        struct tiled map = good;                                                                   \
        change;                                                                                    \
        assert_contains(refuse(map, 1), text);                                                     \
    } while (0)

static void names_each_broken_limit_of_a_tensor_map(void **state)
{
    (void)state;
    ASSERT_NAMED(map.map += 8, "tensorMap is 0x1008, and must be aligned to 64 bytes");
    ASSERT_NAMED(map.address += 2, "and must be aligned to 16 bytes");
    ASSERT_NAMED(map.sizes[1] = 0, "globalDim[1] is 0, and must be at least 1");
    ASSERT_NAMED(map.stride = 2002, "globalStrides[0] is 2002, and must be a multiple of 16");
    ASSERT_NAMED(map.stride = 1ULL << 40, "and must be at most 1099511627775");
    ASSERT_NAMED(map.box[1] = 257, "boxDim[1] is 257, and must be at most 256");
    ASSERT_NAMED(map.box[0] = 12, "boxDim[0] is 12, and must be a multiple of 8");
    ASSERT_NAMED(map.box[0] = 72, "boxDim[0] is 72, and must be at most 64");
    ASSERT_NAMED(map.swizzle = 1, "boxDim[0] is 64, and must be at most 16");
    ASSERT_NAMED(map.steps[1] = 9, "elementStrides[1] is 9, and must be at most 8");
    ASSERT_NAMED(map.interleave = 1, "tensorRank is 2, and must be at least 3");
    ASSERT_NAMED((map.type = INT32, map.box[0] = 32, map.fill = 1), "oobFill is 1, and must be 0");
}

static void blames_no_value_without_evidence(void **state)
{
    (void)state;
    struct tiled bad = good;
    bad.stride = 2002;
    assert_lacks(refuse(good, 1), "must be");
    assert_contains(fake_trace_text(), "globalDim={1001, 512}, globalStrides={2016}");
    assert_lacks(refuse(bad, 801), "must be");
    /* The arrays could not be read, and their addresses are not their values. */
    add_error("cuTensorMapEncodeTiled", 1, WORDS(MAP, FLOAT16, 2, DATA, 0, 3, 999, 99, 0, 0, 0, 0));
    assert_lacks(title(), "must be");
}

static void names_a_pitch_that_is_less_than_a_row(void **state)
{
    (void)state;
    for (uint64_t height = 1; height <= 2; height++) {
        add_error("cuMemcpy2DAsync_v2_ptsz", 1, WORDS(0x2000, 0));
        add_field("WidthInBytes", 128);
        add_field("Height", height);
        add_field("srcMemoryType", 2);
        add_field("srcXInBytes", 4);
        add_field("srcY", 0);
        add_field("srcPitch", 128);
        if (height == 1)
            assert_lacks(title(), "must be");
    }
    assert_contains(title(), "srcPitch is 128, and must be at least 132");
    assert_contains(fake_trace_text(), "srcXInBytes=4, srcPitch=128}, hStream=0");
}

static void checks_plain_arguments_too(void **state)
{
    (void)state;
    add_error("cuMemsetD32_v2", 1, WORDS(DATA + 2, 0, 16));
    assert_contains(title(), "must be aligned to 4 bytes");
    add_error("cuMemAllocPitch_v2", 1, WORDS(8, 8, 128, 4, 12));
    assert_contains(title(), "ElementSizeBytes is 12, and must be 4, 8 or 16");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(names_each_broken_limit_of_a_tensor_map),
        FAKE_TRACE_TEST(blames_no_value_without_evidence),
        FAKE_TRACE_TEST(names_a_pitch_that_is_less_than_a_row),
        FAKE_TRACE_TEST(checks_plain_arguments_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
