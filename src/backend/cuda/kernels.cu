// The GPU's kernels. `scripts/build-kernels` turns this into kernels.ptx, with no CUDA header.
// The tests compile it for the host as well, where they define the macros below.

#ifndef KERNEL
#define KERNEL extern "C" __attribute__((global))
#define DEVICE static __attribute__((device, always_inline)) inline
#define GLOBAL_INDEX(axis) \
    (__nvvm_read_ptx_sreg_ctaid_##axis() * __nvvm_read_ptx_sreg_ntid_##axis() + __nvvm_read_ptx_sreg_tid_##axis())
#define TAKE_NUMBER(counter) __nvvm_atom_add_gen_i(counter, 1)
#define BLOCK_INDEX(axis) __nvvm_read_ptx_sreg_ctaid_##axis()
#define SHARED __attribute__((shared))
// Each thread of the block runs the statement that follows, and then waits for the others. The host loops over them.
#define EACH_THREAD(thread) \
    for (int thread = __nvvm_read_ptx_sreg_tid_x(), is_done = 0; !is_done; is_done = 1, __syncthreads())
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
    int is_warped;
    float warp[2][3];
    int smoothing, line_axis;
};

// The value of `Smoothing::Bicubic`.
constexpr int kBicubic = 2;

struct Taps {
    int first, second;
    float second_weight;
    // 1 inside the frame, falling to 0 a pixel beyond it.
    float coverage;
};

DEVICE float clamp(float value, float high) { return value < 0.0f ? 0.0f : value > high ? high : value; }

DEVICE Taps taps_at(float position, int extent) {
    const float inside = clamp(position, static_cast<float>(extent - 1));
    const float beyond = position < inside ? inside - position : position - inside;
    const int first = static_cast<int>(inside);
    return {first, first + 1 < extent ? first + 1 : first, inside - static_cast<float>(first),
            clamp(1.0f - beyond, 1.0f)};
}

// Where in the frame a pixel of the tensor lies, along one axis.
DEVICE float position_of(const Sampling& sampling, int axis, int x, int y) {
    if (sampling.is_warped != 0) {
        const float* warp = sampling.warp[axis];
        return warp[0] * static_cast<float>(x) + warp[1] * static_cast<float>(y) + warp[2];
    }
    const int inside = (axis == 0 ? x : y) - sampling.content_origin[axis];
    return (static_cast<float>(inside) + 0.5f) * sampling.step[axis] - 0.5f;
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

// Converts the colour of one pixel, rounds it to a whole grey level, normalises it and writes it to the tensor.
DEVICE void store_pixel(const Sampling& sampling, int x, int y, bool is_content, const float (&source)[3],
                        float coverage, void* tensor) {
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
        if (channel >= sampling.tensor_channels) continue;
        const float mixed = sampling.matrix[channel][0] * source[0] + sampling.matrix[channel][1] * source[1] +
                            sampling.matrix[channel][2] * source[2] + sampling.matrix[channel][3];
        const float level = clamp(mixed, 255.0f) * coverage + sampling.rounding;
        const float pixel = is_content ? static_cast<float>(static_cast<int>(level)) : sampling.pad;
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

// Resize, letterbox or warp, colour conversion and normalisation: one thread for each pixel of the tensor.
KERNEL void preprocess(const Sampling sampling, const unsigned char* __restrict__ frame, void* __restrict__ tensor) {
    const int x = GLOBAL_INDEX(x);
    const int y = GLOBAL_INDEX(y);
    if (x >= sampling.tensor_size[0] || y >= sampling.tensor_size[1]) return;

    const int column = x - sampling.content_origin[0];
    const int row = y - sampling.content_origin[1];
    const bool is_content = sampling.is_warped != 0 || (column >= 0 && row >= 0 && column < sampling.content_size[0] &&
                                                        row < sampling.content_size[1]);
    float source[3] = {};
    float coverage = 1.0f;
    if (is_content) {
        const Taps across = taps_at(position_of(sampling, 0, x, y), sampling.frame_size[0]);
        const Taps down = taps_at(position_of(sampling, 1, x, y), sampling.frame_size[1]);
        if (sampling.is_warped != 0) coverage = across.coverage * down.coverage;
#pragma unroll
        for (int channel = 0; channel < 3; ++channel) {
            const float upper = sample_row(frame, sampling.channels[channel], across, down.first);
            const float lower = sample_row(frame, sampling.channels[channel], across, down.second);
            source[channel] = upper + (lower - upper) * down.second_weight;
        }
    }
    store_pixel(sampling, x, y, is_content, source, coverage, tensor);
}

// Smoothing is separable. A line is a row of the picture as it lies in memory, so a warp of threads that goes along
// one reads neighbouring bytes. Each block makes a stretch of one line of the tensor: it mixes the frame's lines into
// one in shared memory, and then filters along that. However much the frame shrinks, each of its pixels is then read
// about twice by the bilinear filter and four times by the bicubic. A thread for each pixel of the tensor would read
// it 4 and 16 times, at scattered addresses.

// The threads of a block, each of which makes one pixel. stream.rs has the same number.
constexpr int kSmoothingThreads = 128;
// The pixels of the mixed line that shared memory holds at a time.
constexpr int kMixedPixels = 512;

// The frame's pixels that one pixel of the tensor averages, along one axis. It is empty in the padding.
struct Window {
    int start, end;
    float centre;
    // From a distance in the frame's pixels to one in the filter's own units.
    float scale;
};

// These choose, where an index would make the compiler copy the whole argument to slow memory.
DEVICE int on_axis(int axis, int x, int y) { return axis == 0 ? x : y; }
DEVICE int on_axis(int axis, const int (&pair)[2]) { return on_axis(axis, pair[0], pair[1]); }

DEVICE int smaller(int first, int second) { return first < second ? first : second; }
DEVICE int larger(int first, int second) { return first > second ? first : second; }

// This and `filter_weight` mirror src/vision/resample/filter.rs.
DEVICE Window window_at(const Sampling& sampling, int axis, int at) {
    const int inside = at - on_axis(axis, sampling.content_origin);
    if (inside < 0 || inside >= on_axis(axis, sampling.content_size)) return {};
    const float x_step = sampling.step[0], y_step = sampling.step[1];
    const float step = axis == 0 ? x_step : y_step;
    const float widening = step > 1.0f ? step : 1.0f;
    const float radius = sampling.smoothing == kBicubic ? 2.0f * widening : widening;
    const float centre = (static_cast<float>(inside) + 0.5f) * step;
    const float start = centre - radius + 0.5f, end = centre + radius + 0.5f;
    return {larger(static_cast<int>(start), 0), smaller(static_cast<int>(end), on_axis(axis, sampling.frame_size)),
            centre, 1.0f / widening};
}

DEVICE float filter_weight(const Sampling& sampling, const Window& window, int pixel) {
    const float distance = __builtin_fabsf(static_cast<float>(pixel) + 0.5f - window.centre) * window.scale;
    if (sampling.smoothing != kBicubic) return distance < 1.0f ? 1.0f - distance : 0.0f;
    if (distance < 1.0f) return (1.5f * distance - 2.5f) * distance * distance + 1.0f;
    return distance < 2.0f ? ((2.5f - 0.5f * distance) * distance - 4.0f) * distance + 2.0f : 0.0f;
}

// In bytes, from a channel's first sample to the one for a pixel along one axis.
DEVICE int offset_on_axis(const Channel& channel, int axis, int pixel) {
    return (pixel >> on_axis(axis, channel.x_shift, channel.y_shift)) * on_axis(axis, channel.x_step, channel.y_step);
}

struct WeightedSum {
    float channels[3], weight;
};

// The sum over `lines` of the pixels that lie at one place along them.
DEVICE WeightedSum sum_across(const Sampling& sampling, const unsigned char* frame, const Window& lines, int pixel) {
    WeightedSum sum = {};
    for (int line = lines.start; line < lines.end; ++line) {
        const float weight = filter_weight(sampling, lines, line);
        sum.weight += weight;
#pragma unroll
        for (int index = 0; index < 3; ++index) {
            const Channel& channel = sampling.channels[index];
            const int at = channel.offset + offset_on_axis(channel, sampling.line_axis, pixel) +
                           offset_on_axis(channel, 1 - sampling.line_axis, line);
            sum.channels[index] += weight * static_cast<float>(frame[at]);
        }
    }
    return sum;
}

// As `preprocess`, for a sampling with smoothing. The grid's x goes along the tensor's lines, and its y counts them.
KERNEL void smooth(const Sampling sampling, const unsigned char* __restrict__ frame, void* __restrict__ tensor) {
    SHARED float mixed[3][kMixedPixels];
    SHARED WeightedSum sums[kSmoothingThreads];
    const int axis = sampling.line_axis;
    const int line = BLOCK_INDEX(y);
    const int first = BLOCK_INDEX(x) * kSmoothingThreads;
    const int end = smaller(first + kSmoothingThreads, on_axis(axis, sampling.tensor_size));
    const Window lines = window_at(sampling, 1 - axis, line);

    // The block reads from the first window's start to the last window's end, and nothing if it is all padding.
    const int origin = on_axis(axis, sampling.content_origin);
    const int first_content = larger(first, origin);
    const int last_content = smaller(end, origin + on_axis(axis, sampling.content_size)) - 1;
    const bool has_content = lines.start < lines.end && first_content <= last_content;
    const int read_start = window_at(sampling, axis, first_content).start;
    const int read_end = has_content ? window_at(sampling, axis, last_content).end : read_start;

    EACH_THREAD(thread) { sums[thread] = {}; }
    for (int part_start = read_start; part_start < read_end; part_start += kMixedPixels) {
        const int part_end = smaller(part_start + kMixedPixels, read_end);
        EACH_THREAD(thread) {
            for (int pixel = part_start + thread; pixel < part_end; pixel += kSmoothingThreads) {
                const WeightedSum sum = sum_across(sampling, frame, lines, pixel);
                const float share = 1.0f / sum.weight;
                for (int channel = 0; channel < 3; ++channel)
                    mixed[channel][pixel - part_start] = sum.channels[channel] * share;
            }
        }
        EACH_THREAD(thread) {
            const Window window = window_at(sampling, axis, first + thread);
            WeightedSum sum = sums[thread];
            for (int pixel = larger(window.start, part_start); pixel < smaller(window.end, part_end); ++pixel) {
                const float weight = filter_weight(sampling, window, pixel);
                sum.weight += weight;
                for (int channel = 0; channel < 3; ++channel)
                    sum.channels[channel] += weight * mixed[channel][pixel - part_start];
            }
            sums[thread] = sum;
        }
    }
    EACH_THREAD(thread) {
        const int at = first + thread;
        if (at < end) {
            const bool is_content = has_content && at >= first_content && at <= last_content;
            const WeightedSum sum = sums[thread];
            const float share = is_content ? 1.0f / sum.weight : 0.0f;
            const float source[3] = {sum.channels[0] * share, sum.channels[1] * share, sum.channels[2] * share};
            store_pixel(sampling, on_axis(axis, at, line), on_axis(axis, line, at), is_content, source, 1.0f, tensor);
        }
    }
}

// This and the kernel mirror src/vision/thumbnail/sampling.rs, which explains the fields.
struct ThumbnailSampling {
    int line_axis, offset, pixel_step, line_step, line_length, line_count, run_length;
    int weights[3];
    int rounding, black, scale;
};

constexpr int kThumbnailWidth = 160;
constexpr int kThumbnailHeight = 96;

// One thread for each sample. `preprocess` would average only four pixels, and `smooth` would read the whole frame.
KERNEL void thumbnail(const ThumbnailSampling sampling, const unsigned char* __restrict__ frame,
                      unsigned char* __restrict__ samples) {
    const int x = GLOBAL_INDEX(x);
    const int y = GLOBAL_INDEX(y);
    if (x >= kThumbnailWidth || y >= kThumbnailHeight) return;

    const int axis = sampling.line_axis;
    const int runs = on_axis(axis, kThumbnailWidth, kThumbnailHeight);
    const int line_pairs = on_axis(axis, kThumbnailHeight, kThumbnailWidth);
    const int first =
        ((2 * on_axis(axis, x, y) + 1) * sampling.line_length - (sampling.run_length - 1) * runs) / (2 * runs);
    int sum = 0;
    for (int quarter = 1; quarter < 4; quarter += 2) {
        const int line = (4 * on_axis(axis, y, x) + quarter) * sampling.line_count / (4 * line_pairs);
        for (int pixel = first; pixel < first + sampling.run_length; ++pixel) {
            const int at = sampling.offset + line * sampling.line_step + pixel * sampling.pixel_step;
#pragma unroll
            for (int byte = 0; byte < 3; ++byte) {
                if (sampling.weights[byte] != 0) sum += sampling.weights[byte] * frame[at + byte];
            }
        }
    }
    const int level = (larger(sum + sampling.rounding - sampling.black, 0) * sampling.scale) >> 16;
    samples[y * kThumbnailWidth + x] = static_cast<unsigned char>(smaller(level, 255));
}

// Mirrors the struct in readback.rs. Steps are in elements.
struct Thinning {
    int rows, columns, row_step, column_step, score_columns[2];
    float floor;
    int element_size, capacity;
};

DEVICE float from_half(unsigned short half) {
    const unsigned magnitude = half & 0x7fffU;
    const unsigned bits = (magnitude << 13) + (magnitude >= 0x7c00U ? 0x70000000U : 0x38000000U);
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    if (magnitude < 0x400U) value = static_cast<float>(magnitude) / 16777216.0f;
    return (half & 0x8000U) != 0 ? -value : value;
}

DEVICE float cell(const Thinning& thinning, const void* table, int row, int column) {
    const int at = row * thinning.row_step + column * thinning.column_step;
    return thinning.element_size == 4 ? static_cast<const float*>(table)[at]
                                      : from_half(static_cast<const unsigned short*>(table)[at]);
}

// One thread for each row of a score table. `kept` starts with a count, which must be 0. Each row
// with a score that is not below the floor adds to it, and if there is room, appends its index and
// its values as FP32.
KERNEL void thin(const Thinning thinning, const void* __restrict__ table, int* __restrict__ kept) {
    const int row = GLOBAL_INDEX(x);
    if (row >= thinning.rows) return;
    bool is_kept = false;
    for (int column = thinning.score_columns[0]; column < thinning.score_columns[1]; ++column)
        is_kept |= !(cell(thinning, table, row, column) < thinning.floor);
    if (!is_kept) return;

    const int place = TAKE_NUMBER(kept);
    if (place >= thinning.capacity) return;
    int* entry = kept + (1 + place * (1 + thinning.columns));
    entry[0] = row;
    for (int column = 0; column < thinning.columns; ++column) {
        const float value = cell(thinning, table, row, column);
        __builtin_memcpy(&entry[1 + column], &value, sizeof value);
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
