/* Tensor maps. Only the check that a real driver was seen to make is made, and no kernel uses one.
 */
#include <string.h>

#include "tests/fakes/cuda/driver.h"

API_SINCE(12000, cuTensorMapEncodeTiled, CUtensorMap *map, CUtensorMapDataType type,
          cuuint32_t rank, void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
          const cuuint32_t *box, const cuuint32_t *steps, CUtensorMapInterleave interleave,
          CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
          CUtensorMapFloatOOBfill fill)
{
    (void)type, (void)interleave, (void)swizzle, (void)promotion, (void)fill;
    ENTER(NEEDS_CONTEXT);
    REQUIRE(map && address && sizes && strides && box && steps);
    for (unsigned i = 0; i + 1 < rank; i++)
        REQUIRE(strides[i] % 16 == 0);
    memset(map, 0, sizeof *map);
    return CUDA_SUCCESS;
}
