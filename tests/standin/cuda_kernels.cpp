// libcuda's modules and launches. It runs kernels from their own source.

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "cuda.h"
#include "host_kernels.h"

using namespace standin;

namespace {

template <typename T>
T argument(void** arguments, int index) {
    return *static_cast<T*>(arguments[index]);
}

// How far into the frame the kernel can read.
size_t frame_extent(const Sampling& sampling) {
    int last = 0;
    for (const Channel& channel : sampling.channels) {
        const int across = ((sampling.frame_size[0] - 1) >> channel.x_shift) * channel.x_step;
        const int down = ((sampling.frame_size[1] - 1) >> channel.y_shift) * channel.y_step;
        require(channel.offset + std::min(across, 0) + std::min(down, 0) >= 0,
                "the kernel would read before the frame");
        last = std::max(last, channel.offset + std::max(across, 0) + std::max(down, 0));
    }
    return static_cast<size_t>(last) + 1;
}

template <typename Kernel>
bool launch(Stream& stream, int across, int down, const std::vector<uint64_t>& uses, Kernel kernel) {
    const bool is_at_idle_clock = has_fault("idle-clock") && modelled_milliseconds() < 150;
    spend((0.02 + 1e-6 * across * down) * (is_at_idle_clock ? 10 : 1));
    stream.queue(uses, [=] { run_grid(across, down, kernel); });
    return true;
}

Operation burning(int across, int down, void** arguments) {
    return [=, rounds = argument<unsigned>(arguments, 0), address = argument<uint64_t>(arguments, 1)](Stream& stream) {
        auto* sink = reinterpret_cast<float*>(device_bytes(address, sizeof(float), "burn"));
        spend(0.05 * rounds);
        // A trial reads only the modelled time, so the test machine is spared the work.
        const unsigned real_rounds = is_child() ? 1 : rounds;
        return launch(stream, across, down, {address}, [=] { burn(real_rounds, sink); });
    };
}

template <bool kSmooths>
Operation preprocessing(int across, int down, void** arguments) {
    return [=, given = argument<Sampling>(arguments, 0), from = argument<uint64_t>(arguments, 1),
            to = argument<uint64_t>(arguments, 2)](Stream& stream) {
        Sampling sampling = given;
        const int bytes =
            sampling.tensor_size[0] * sampling.tensor_size[1] * sampling.tensor_channels * sampling.element_size;
        const auto* frame = reinterpret_cast<unsigned char*>(device_bytes(from, frame_extent(sampling), "preprocess"));
        char* tensor = device_bytes(to, static_cast<size_t>(bytes), "preprocess");
        if (is_mapped_host_memory(from)) {
            log("read mapped frame", &stream);
            if (has_fault("mapped-wrong")) std::swap(sampling.channels[1], sampling.channels[2]);
            if (has_fault("mapped-slow")) spend(10);
            if (has_fault("mapped-uncached")) spend(5e-7 * sampling.content_size[0] * sampling.content_size[1]);
        }
        require((sampling.smoothing != 0) == kSmooths, "the kernel is not the one for this sampling");
        if (kSmooths)
            return launch(stream, across / kSmoothingThreads, down, {from, to},
                          [=] { smooth(sampling, frame, tensor); });
        return launch(stream, across, down, {from, to}, [=] { preprocess(sampling, frame, tensor); });
    };
}

Operation making_thumbnail(int across, int down, void** arguments) {
    return [=, given = argument<ThumbnailSampling>(arguments, 0), from = argument<uint64_t>(arguments, 1),
            to = argument<uint64_t>(arguments, 2)](Stream& stream) {
        ThumbnailSampling sampling = given;
        const int along = (sampling.line_length - 1) * sampling.pixel_step;
        const int between = (sampling.line_count - 1) * sampling.line_step;
        require(sampling.offset + std::min(along, 0) + std::min(between, 0) >= 0,
                "the kernel would read before the frame");
        const int pixel_bytes = sampling.weights[2] != 0 ? 3 : 1;
        const int extent = sampling.offset + std::max(along, 0) + std::max(between, 0) + pixel_bytes;
        const auto bytes_at = [](uint64_t address, int count) {
            return reinterpret_cast<unsigned char*>(device_bytes(address, static_cast<size_t>(count), "thumbnail"));
        };
        const unsigned char* frame = bytes_at(from, extent);
        unsigned char* samples = bytes_at(to, kThumbnailWidth * kThumbnailHeight);
        if (has_fault("thumbnail-wrong")) sampling.scale /= 2;
        return launch(stream, across, down, {from, to}, [=] { thumbnail(sampling, frame, samples); });
    };
}

Operation thinning(int across, int down, void** arguments) {
    maybe_crash("thin");
    return [=, given = argument<Thinning>(arguments, 0), from = argument<uint64_t>(arguments, 1),
            to = argument<uint64_t>(arguments, 2)](Stream& stream) {
        Thinning table = given;
        const int last = (table.rows - 1) * table.row_step + (table.columns - 1) * table.column_step;
        const int table_bytes = (last + 1) * table.element_size;
        const int kept_bytes = (1 + table.capacity * (1 + table.columns)) * 4;
        const char* scores = device_bytes(from, static_cast<size_t>(table_bytes), "thin");
        auto* kept = reinterpret_cast<int*>(device_bytes(to, static_cast<size_t>(kept_bytes), "thin"));
        require(to % 4 == 0 && table.score_columns[1] <= table.columns, "thin would be misaligned, or read too far");
        if (has_fault("thin-wrong")) table.rows /= 2;
        if (has_fault("thin-slow")) spend(10);
        return launch(stream, across, down, {from, to}, [=] { thin(table, scores, kept); });
    };
}

struct Function {
    const char* name;
    Operation (*bind)(int across, int down, void** arguments);
};

constexpr Function kFunctions[] = {{"burn", burning},
                                   {"preprocess", preprocessing<false>},
                                   {"smooth", preprocessing<true>},
                                   {"thin", thinning},
                                   {"thumbnail", making_thumbnail}};

}  // namespace

extern "C" {

int cuModuleLoadDataEx(std::string** module, const char* ptx, unsigned, void*, void**) {
    const int status = enter(__func__);
    int major = 0, minor = 0, target = 0;
    const char* header = std::strstr(ptx, ".version");
    const int newest = CUDA_VERSION >= 12000 ? 80 : CUDA_VERSION >= 10020 ? 65 : 63;
    if (header == nullptr || std::sscanf(header, ".version %d.%d .target sm_%d", &major, &minor, &target) != 3)
        return kInvalidPtx;
    if (major * 10 + minor > newest || target > 53) return kInvalidPtx;
    require(std::strstr(ptx, ("preprocess_param_0[" + std::to_string(sizeof(Sampling)) + "]").c_str()) != nullptr,
            "the PTX is not from this kernel source");
    // It lasts as long as the context.
    static auto& modules = *new std::deque<std::string>;
    *module = &modules.emplace_back(ptx);
    return status;
}

int cuModuleGetFunction(const Function** function, const std::string* module, const char* name) {
    const auto is_named = [&](const Function& known) { return std::strcmp(known.name, name) == 0; };
    *function = std::find_if(std::begin(kFunctions), std::end(kFunctions), is_named);
    const bool is_in_ptx = module->find(".entry " + std::string(name) + "(") != std::string::npos;
    return is_in_ptx && *function != std::end(kFunctions) ? enter(__func__) : kNotFound;
}

int cuLaunchKernel(const Function* function, int grid_x, int grid_y, int grid_z, int block_x, int block_y, int block_z,
                   unsigned, void* handle, void** arguments, void**) {
    Stream& stream = Stream::of(handle, __func__);
    if (grid_x < 1 || grid_y < 1 || grid_y > 65535 || grid_z * block_z != 1 || block_x * block_y > 1024)
        return kInvalidValue;
    require(std::strcmp(function->name, "smooth") != 0 || (block_x == kSmoothingThreads && block_y == 1),
            "smooth needs blocks of the size that it was written for");
    if (has_fault("thumbnail-refused-later") && !is_child() && std::strcmp(function->name, "thumbnail") == 0)
        return kInvalidValue;
    stream.submit(function->bind(grid_x * block_x, grid_y * block_y, arguments));
    return enter(__func__, handle, function->name);
}

int cuLaunchHostFunc(void* handle, void (*function)(void*), void* data) {
    Stream::of(handle, __func__).submit([=](Stream& stream) {
        stream.has_host_function = true;
        stream.queue({}, [=, downloads = stream.downloads] {
            for (const auto& complete : downloads) complete();
            function(data);
        });
        return true;
    });
    return enter(__func__, handle);
}

}  // extern "C"
