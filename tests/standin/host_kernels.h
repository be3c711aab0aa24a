// The GPU's kernels, compiled for the host. Threads run last to first, as nobody may count on their order.

#pragma once

namespace {
// The thread that runs, in the whole grid. For a kernel whose threads wait for each other, it is the block.
thread_local int index_x, index_y;
}  // namespace

#define KERNEL static
#define DEVICE static
#define GLOBAL_INDEX(axis) index_##axis
#define TAKE_NUMBER(counter) (*(counter))++
#define BLOCK_INDEX(axis) index_##axis
#define SHARED
#define EACH_THREAD(thread) for (int thread = kSmoothingThreads - 1; thread >= 0; --thread)
#include "kernels.cu"

template <typename Kernel>
void run_grid(int across, int down, Kernel kernel) {
    for (index_y = down - 1; index_y >= 0; --index_y) {
        for (index_x = across - 1; index_x >= 0; --index_x) kernel();
    }
}
