// Looks for NaN and infinity in the outputs, which would take the host longer than all its other work on an exposure.
// `found` starts at zero.
extern "C" __global__ void __launch_bounds__(BLOCK) find_non_finite(const uint4* floats, unsigned* found, int quads) {
    const int quad = blockIdx.x * BLOCK + threadIdx.x;
    if (quad >= quads) return;
    const uint4 bits = floats[quad];
    const unsigned exponent = 0x7f800000;
    if (max(max(bits.x & exponent, bits.y & exponent), max(bits.z & exponent, bits.w & exponent)) == exponent)
        atomicAdd(found, 1u);
}
