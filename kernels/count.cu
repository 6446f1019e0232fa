// Counts packed bit planes. The bits stay packed until a whole run of planes has been added up: a number is held as
// one word for each of its binary digits, so every instruction adds 32 pixels.
//
// A block takes TILE bytes of up to RUN planes of one slice. Each of its warps reads every eighth plane, 512 adjacent
// bytes at a time. launcher.py defines TILE, RUN and BLOCK.

constexpr int LANES = TILE / 16, WORDS = TILE / 4, WARPS = BLOCK / LANES;
constexpr int WARP_DIGITS = 5, BLOCK_DIGITS = 8;
static_assert(RUN <= WARPS * ((1 << WARP_DIGITS) - 1) && RUN < 1 << BLOCK_DIGITS, "a run's count must fit its digits");

// Adds `a` and `b` to `digit` and returns the carry. It compiles to two instructions.
__device__ __forceinline__ unsigned full_add(unsigned& digit, unsigned a, unsigned b) {
    const unsigned odd = digit ^ a, carry = (digit & a) | (odd & b);
    digit = odd ^ b;
    return carry;
}

// Harley and Seal's tree of adders.
__device__ __forceinline__ void add_eight(unsigned (&digits)[WARP_DIGITS], const unsigned (&bits)[8]) {
    unsigned twos[4], fours[2];
#pragma unroll
    for (int i = 0; i < 4; i++) twos[i] = full_add(digits[0], bits[2 * i], bits[2 * i + 1]);
#pragma unroll
    for (int i = 0; i < 2; i++) fours[i] = full_add(digits[1], twos[2 * i], twos[2 * i + 1]);
    digits[4] ^= full_add(digits[3], full_add(digits[2], fours[0], fours[1]), 0);
}

// `batch` holds planes `first` up to `stop` of the exposure, each padded to `pitch` units of 16 bytes.
// The grid is tiles × runs × slices, from `first_slice` on. `slices` starts at zero.
extern "C" __global__ void __launch_bounds__(BLOCK, 4) count_bits(
    const uint4* __restrict__ batch, unsigned* __restrict__ slices, long long first, long long stop, long long planes,
    int slice_shift, int first_slice, int pitch, int stored) {
    __shared__ uint4 of_warp[WARPS][WARP_DIGITS][LANES];
    __shared__ unsigned of_block[BLOCK_DIGITS][WORDS];

    const int slice = first_slice + blockIdx.z;
    const long long begin = max(slice * planes >> slice_shift, first) + (long long)blockIdx.y * RUN;
    const long long left = min((slice + 1) * planes >> slice_shift, stop) - begin;
    if (left <= 0) return;

    const int lane = threadIdx.x % LANES, warp = threadIdx.x / LANES, column = blockIdx.x * LANES + lane;
    const int length = column < pitch ? (int)min(left, (long long)RUN) : 0;
    const uint4* run = batch + (begin - first) * pitch + column;
    unsigned digits[4][WARP_DIGITS] = {};
    for (int plane = warp; plane < length; plane += 8 * WARPS) {
        unsigned bits[4][8];
#pragma unroll
        for (int i = 0; i < 8; i++) {  // several loads in flight hide the memory's latency
            const int row = plane + i * WARPS;
            const uint4 loaded = row < length ? run[row * pitch] : make_uint4(0, 0, 0, 0);
            bits[0][i] = loaded.x, bits[1][i] = loaded.y, bits[2][i] = loaded.z, bits[3][i] = loaded.w;
        }
#pragma unroll
        for (int word = 0; word < 4; word++) add_eight(digits[word], bits[word]);
    }
#pragma unroll
    for (int d = 0; d < WARP_DIGITS; d++)
        of_warp[warp][d][lane] = make_uint4(digits[0][d], digits[1][d], digits[2][d], digits[3][d]);
    __syncthreads();

    if (threadIdx.x < WORDS) {
        unsigned sum[BLOCK_DIGITS] = {};
#pragma unroll
        for (int other = 0; other < WARPS; other++) {
            unsigned carry = 0;
#pragma unroll
            for (int d = 0; d < BLOCK_DIGITS; d++)
                carry = full_add(sum[d], d < WARP_DIGITS ? ((unsigned*)of_warp[other][d])[threadIdx.x] : 0, carry);
        }
#pragma unroll
        for (int d = 0; d < BLOCK_DIGITS; d++) of_block[d][threadIdx.x] = sum[d];
    }
    __syncthreads();

    // A thread unpacks one bit of each byte of a word, four counts at once. Neighbours write neighbouring counts.
    unsigned* counts = slices + (size_t)slice * stored;
#pragma unroll
    for (int word = threadIdx.x / 8, pass = 0; pass < WORDS * 8 / BLOCK; word += BLOCK / 8, pass++) {
        const int bit = threadIdx.x % 8;
        unsigned four = 0;
#pragma unroll
        for (int d = 0; d < BLOCK_DIGITS; d++) four += (of_block[d][word] >> bit & 0x01010101u) << d;
#pragma unroll
        for (int byte = 0; byte < 4; byte++) {
            const int position = (blockIdx.x * WORDS + word) * 32 + byte * 8 + bit;
            // Integer sums do not depend on their order, so a replay gives the same counts.
            if (position < stored) atomicAdd(counts + position, four >> 8 * byte & 0xff);
        }
    }
}
