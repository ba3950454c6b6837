// Throws through a few frames, before and after the recorder and its unwinder are loaded.
#include <cstdio>
#include <stdexcept>
#include <string>

extern "C" int cuInit(unsigned flags);

static void descend(int depth)
{
    std::string text(100, 'x');
    if (depth == 0)
        throw std::runtime_error("caught");
    descend(depth - 1);
}

int main()
{
    for (int round = 0; round < 2; round++) {
        try {
            descend(5);
        } catch (const std::exception &error) {
            std::printf("%s, cuInit: %d\n", error.what(), cuInit(0));
        }
    }
}
