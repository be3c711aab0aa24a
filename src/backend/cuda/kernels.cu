// The GPU's kernels. `scripts/build-kernels` turns this into kernels.ptx, with no CUDA header.
// The tests compile it for the host as well, where they define KERNEL, DEVICE and GLOBAL_INDEX.

#ifndef KERNEL
#define KERNEL extern "C" __attribute__((global))
#define DEVICE static __attribute__((device, always_inline)) inline
#define GLOBAL_INDEX(axis) \
    (__nvvm_read_ptx_sreg_ctaid_##axis() * __nvvm_read_ptx_sreg_ntid_##axis() + __nvvm_read_ptx_sreg_tid_##axis())
#endif

// These two mirror the structs in src/vision, which explain their fields.
struct Channel {
    int offset, x_step, y_step, x_shift, y_shift;
};

struct Sampling {
    Channel channels[3];
    float matrix[3][4];
    float scale[3], bias[3], pad, rounding;
    int frame_size[2], tensor_size[2], content_origin[2], content_size[2];
    float step[2];
    int tensor_channels, pixel_stride, channel_stride, element_size;
};

struct Taps {
    int first, second;
    float second_weight;
};

DEVICE float clamp(float value, float high) { return value < 0.0f ? 0.0f : value > high ? high : value; }

DEVICE Taps taps(int inside, float step, int extent) {
    const float position = clamp((static_cast<float>(inside) + 0.5f) * step - 0.5f, static_cast<float>(extent - 1));
    const int first = static_cast<int>(position);
    return {first, first + 1 < extent ? first + 1 : first, position - static_cast<float>(first)};
}

DEVICE float sample_row(const unsigned char* frame, const Channel& channel, const Taps& across, int y) {
    const unsigned char* row = frame + (channel.offset + (y >> channel.y_shift) * channel.y_step);
    const float left = row[(across.first >> channel.x_shift) * channel.x_step];
    const float right = row[(across.second >> channel.x_shift) * channel.x_step];
    return left + (right - left) * across.second_weight;
}

// To the nearest FP16, ties to even. In integers, so that the host runs the very same code.
DEVICE unsigned short to_half(float value) {
    unsigned bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    const unsigned sign = bits >> 16 & 0x8000U;
    const unsigned magnitude = bits & 0x7fffffffU;
    if (magnitude >= 0x477ff000U) return static_cast<unsigned short>(sign | 0x7c00U);
    if (magnitude < 0x38800000U) {
        const float steps = (value < 0.0f ? -value : value) * 16777216.0f;
        return static_cast<unsigned short>(sign | static_cast<unsigned>(steps + 0.5f));
    }
    return static_cast<unsigned short>(sign | (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1U)) >> 13);
}

// Resize, letterbox, colour conversion and normalisation: one thread for each pixel of the tensor.
KERNEL void preprocess(const Sampling sampling, const unsigned char* __restrict__ frame, void* __restrict__ tensor) {
    const int x = GLOBAL_INDEX(x);
    const int y = GLOBAL_INDEX(y);
    if (x >= sampling.tensor_size[0] || y >= sampling.tensor_size[1]) return;

    const int column = x - sampling.content_origin[0];
    const int row = y - sampling.content_origin[1];
    const bool is_content =
        column >= 0 && row >= 0 && column < sampling.content_size[0] && row < sampling.content_size[1];
    float source[3] = {};
    if (is_content) {
        const Taps across = taps(column, sampling.step[0], sampling.frame_size[0]);
        const Taps down = taps(row, sampling.step[1], sampling.frame_size[1]);
#pragma unroll
        for (int channel = 0; channel < 3; ++channel) {
            const float upper = sample_row(frame, sampling.channels[channel], across, down.first);
            const float lower = sample_row(frame, sampling.channels[channel], across, down.second);
            source[channel] = upper + (lower - upper) * down.second_weight;
        }
    }
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
        if (channel >= sampling.tensor_channels) continue;
        const float mixed = sampling.matrix[channel][0] * source[0] + sampling.matrix[channel][1] * source[1] +
                            sampling.matrix[channel][2] * source[2] + sampling.matrix[channel][3];
        const float pixel =
            is_content ? static_cast<float>(static_cast<int>(clamp(mixed, 255.0f) + sampling.rounding)) : sampling.pad;
        const float value = pixel * sampling.scale[channel] + sampling.bias[channel];
        const int at = (y * sampling.tensor_size[0] + x) * sampling.pixel_stride + channel * sampling.channel_stride;
        if (sampling.element_size == 4) {
            static_cast<float*>(tensor)[at] = value;
        } else if (sampling.element_size == 2) {
            static_cast<unsigned short*>(tensor)[at] = to_half(value);
        } else {
            static_cast<unsigned char*>(tensor)[at] = static_cast<unsigned char>(clamp(value, 255.0f));
        }
    }
}

// A fixed amount of arithmetic, for `bench --synthetic`. Waiting on the clock would not do: the
// clock goes on while another process has the GPU.
KERNEL void burn(unsigned rounds, float* sink) {
    float value = static_cast<float>(GLOBAL_INDEX(x));
    for (unsigned round = 0; round < rounds; ++round) value = value * 0.999f + 1.0f;
    // Never true, which the compiler cannot know.
    if (value < 0.0f) *sink = value;
}
