// Enough of CUDA C++ to run the kernels' own source on the host. Blocks run one after another, last first, and the
// threads of a block take turns at each barrier.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <tuple>
#include <vector>

#define __global__
#define __device__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) int4 { int x, y, z, w; };
struct dim3 { unsigned x, y, z; };
using std::max;
using std::min;

static dim3 gridDim, blockIdx, threadIdx;
static ucontext_t scheduler, fibres[1024];
static bool at_barrier;
static const std::function<void()>* body;

static uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
static unsigned atomicAdd(unsigned* at, unsigned value) { return (*at += value) - value; }
static unsigned atomicInc(unsigned* at, unsigned top) {
    const unsigned old = *at;
    *at = old >= top ? 0 : old + 1;
    return old;
}
static void __threadfence() {}
static void __syncthreads() {
    at_barrier = true;
    swapcontext(&fibres[threadIdx.x], &scheduler);
}

// Runs a thread up to its next barrier, and says whether it met one.
static bool resume(unsigned thread, bool fresh) {
    static char stacks[1024][1 << 15];
    if (fresh) {
        getcontext(&fibres[thread]);
        fibres[thread].uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
        fibres[thread].uc_link = &scheduler;
        makecontext(&fibres[thread], [] { (*body)(); }, 0);
    }
    threadIdx.x = thread, at_barrier = false;
    swapcontext(&scheduler, &fibres[thread]);
    return at_barrier;
}

static void run_block(unsigned threads) {
    if (!resume(0, true)) {  // no barrier, so the others need no stack of their own
        for (threadIdx.x = 1; threadIdx.x < threads; threadIdx.x++) (*body)();
        if (at_barrier) abort();
        return;
    }
    for (unsigned thread = 1; thread < threads; thread++)
        if (!resume(thread, true)) abort();  // every thread must meet every barrier
    for (bool more = true; more;) {
        more = resume(0, false);
        for (unsigned thread = 1; thread < threads; thread++)
            if (resume(thread, false) != more) abort();
    }
}

static void run_grid(dim3 grid, unsigned threads, const std::function<void()>& kernel) {
    gridDim = grid, body = &kernel;
    for (blockIdx.z = grid.z; blockIdx.z--;)
        for (blockIdx.y = grid.y; blockIdx.y--;)
            for (blockIdx.x = grid.x; blockIdx.x--;) run_block(threads);
}

// Reads a kernel's parameters from a packed buffer, as the driver does. A buffer of another size gives nothing.
template <auto kernel, typename... Parameters>
std::function<void()> bind_as(void (*)(Parameters...), const char* buffer, size_t size) {
    std::tuple<Parameters...> values;
    size_t offset = 0;
    const auto read = [&](auto& value) {
        offset = (offset + alignof(decltype(value)) - 1) / alignof(decltype(value)) * alignof(decltype(value));
        if (offset + sizeof value <= size) std::memcpy((void*)&value, buffer + offset, sizeof value);
        offset += sizeof value;
    };
    std::apply([&](auto&... each) { (read(each), ...); }, values);
    if (offset != size) return nullptr;
    return [values] { std::apply(kernel, values); };
}

template <auto kernel>
std::function<void()> bind(const char* buffer, size_t size) { return bind_as<kernel>(kernel, buffer, size); }
