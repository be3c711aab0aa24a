// libcuda.so.1. It has only calls that CUDA 10.0 has, and runs kernels from their own source.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <sstream>

#include "core.h"

namespace {
thread_local int thread_x, thread_y;
}
#define KERNEL static
#define DEVICE static
#define GLOBAL_INDEX(axis) thread_##axis
#include "kernels.cu"

using namespace standin;

namespace {

enum Status {
    kSuccess = 0,
    kInvalidValue = 1,
    kOutOfMemory = 2,
    kNoDevice = 100,
    kInvalidDevice = 101,
    kInvalidPtx = 218,
    kNotFound = 500
};

bool initialised = false;

// By ordinal.
std::vector<int> visible_devices() {
    std::vector<int> visible;
    std::istringstream listed(variable("CUDA_VISIBLE_DEVICES"));
    for (std::string index; std::getline(listed, index, ',');) visible.push_back(std::stoi(index));
    for (size_t index = 0; listed.str().empty() && index < devices().size(); ++index)
        visible.push_back(static_cast<int>(index));
    return visible;
}

struct Event {
    Counted counted{"event"};
    Stream* stream = nullptr;
    uint64_t position = 0;
};

// For each call that needs a context.
int enter(const char* call, const void* stream = nullptr, const std::string& detail = "") {
    require_context(call);
    log(call, stream, detail);
    return sticky_error();
}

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

}  // namespace

extern "C" {

int cuInit(unsigned flags) {
    log("cuInit", nullptr, std::to_string(CUDA_VERSION));
    initialised = flags == 0 && !has_fault("no-device");
    return initialised ? kSuccess : kNoDevice;
}

int cuGetErrorName(int code, const char** name) {
    *name = code == kOutOfMemory ? "CUDA_ERROR_OUT_OF_MEMORY"
            : code == kNoDevice  ? "CUDA_ERROR_NO_DEVICE"
            : code == 700        ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                 : nullptr;
    return *name == nullptr ? kInvalidValue : kSuccess;
}

int cuDeviceGetCount(int* count) {
    require(initialised, "a call before cuInit");
    *count = static_cast<int>(visible_devices().size());
    return kSuccess;
}

int cuDeviceGet(int* device, int ordinal) {
    require(initialised, "a call before cuInit");
    if (static_cast<size_t>(ordinal) >= visible_devices().size()) return kInvalidDevice;
    *device = visible_devices()[static_cast<size_t>(ordinal)];
    return kSuccess;
}

int cuDeviceGetName(char* name, int length, int) {
    std::snprintf(name, static_cast<size_t>(length), "%s", is_jetson() ? "Stand-in TX2" : "Stand-in GPU");
    return kSuccess;
}

int cuDeviceGetPCIBusId(char* id, int length, int device) {
    std::snprintf(id, static_cast<size_t>(length), "%s", bus_id(static_cast<size_t>(device)).c_str());
    return kSuccess;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
    enum { kMultiprocessors = 16, kIntegrated = 18, kMajor = 75, kMinor = 76 };
    *value = attribute == kMajor                                    ? 6
             : attribute == kMinor || attribute == kMultiprocessors ? 2
             : attribute == kIntegrated                             ? is_jetson()
                                                                    : -1;
    return *value < 0 ? kInvalidValue : kSuccess;
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
    *bytes = devices().at(static_cast<size_t>(device)).total;
    return kSuccess;
}

int cuDevicePrimaryCtxRetain(Device** context, int device) {
    log("cuDevicePrimaryCtxRetain", nullptr, std::to_string(device));
    *context = &devices().at(static_cast<size_t>(device));
    (*context)->has_context = true;
    return kSuccess;
}

int cuCtxSetCurrent(Device* context) {
    require(context == nullptr || context->has_context, "a context that was not retained");
    if (context != current) log("cuCtxSetCurrent");
    current = context;
    return kSuccess;
}

int cuCtxGetStreamPriorityRange(int* least, int* greatest) {
    *least = 0;
    *greatest = -1;
    return enter(__func__);
}

int cuStreamCreateWithPriority(Stream** stream, unsigned flags, int priority) {
    require(flags == 1, "a stream that would wait for the NULL stream");
    *stream = new Stream;
    return enter(__func__, *stream, std::to_string(priority));
}

int cuStreamDestroy_v2(void* stream) {
    const int status = enter(__func__, stream);
    delete &Stream::of(stream, __func__);
    return status;
}

int cuEventCreate(Event** event, unsigned flags) {
    require((flags & 1U) != 0, "an event whose wait would spin");
    *event = new Event;
    return enter(__func__);
}

int cuEventRecord(Event* event, void* stream) {
    event->stream = &Stream::of(stream, __func__);
    event->position = event->stream->queued();
    // A fault on the device shows only to those who wait for it.
    enter(__func__, stream);
    return kSuccess;
}

int cuEventSynchronize(Event* event) {
    Stream::of(event->stream, __func__).wait_until(event->position);
    return enter(__func__, event->stream);
}

int cuEventDestroy_v2(Event* event) {
    delete event;
    return enter(__func__);
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
    const int status = enter(__func__);
    *free = current->free;
    *total = current->total;
    return status;
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
    if (const int status = enter(__func__, nullptr, std::to_string(bytes))) return status;
    if (bytes == 0) return kInvalidValue;
    *address = device_allocate(bytes);
    log("held", nullptr, std::to_string(*address) + " " + std::to_string(bytes));
    return *address == 0 ? kOutOfMemory : kSuccess;
}

int cuMemFree_v2(uint64_t address) {
    log("released", nullptr, std::to_string(address));
    device_free(address);
    return enter(__func__);
}

int cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
    if (const int status = enter(__func__, nullptr, std::to_string(bytes))) return status;
    *pointer = pinned_allocate(bytes);
    return kSuccess;
}

int cuMemFreeHost(void* pointer) {
    pinned_free(pointer);
    return enter(__func__);
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const char* from, size_t bytes, void* handle) {
    Stream& stream = Stream::of(handle, __func__);
    require_pinned(from, bytes);
    char* destination = device_bytes(to, bytes, __func__);
    const auto at_call = std::make_shared<std::string>(from, bytes);
    stream.queue(
        {to, reinterpret_cast<uint64_t>(from)}, [=] { std::memcpy(destination, from, bytes); },
        [=] {
            require(std::memcmp(at_call->data(), from, bytes) == 0,
                    "the source of a copy changed before it was waited for");
        });
    return enter(__func__, handle, std::to_string(bytes));
}

int cuMemcpyDtoHAsync_v2(char* to, uint64_t from, size_t bytes, void* handle) {
    Stream& stream = Stream::of(handle, __func__);
    require_pinned(to, bytes);
    const char* source = device_bytes(from, bytes, __func__);
    std::memset(to, 0xff, bytes);
    const auto under_way = std::make_shared<std::string>();
    stream.queue(
        {from, reinterpret_cast<uint64_t>(to)}, [=] { under_way->assign(source, bytes); },
        [=] { under_way->copy(to, bytes); });
    return enter(__func__, handle, std::to_string(bytes));
}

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

int cuModuleGetFunction(const char** function, const std::string* module, const char* name) {
    *function = std::strcmp(name, "burn") == 0 ? "burn" : "preprocess";
    return module->find(".entry " + std::string(name) + "(") == std::string::npos ? kNotFound : enter(__func__);
}

int cuLaunchKernel(const char* function, int grid_x, int grid_y, int grid_z, int block_x, int block_y, int block_z,
                   unsigned, void* handle, void** arguments, void**) {
    Stream& stream = Stream::of(handle, __func__);
    if (grid_x < 1 || grid_y < 1 || grid_y > 65535 || grid_z * block_z != 1 || block_x * block_y > 1024)
        return kInvalidValue;
    const auto launch = [&](const std::vector<uint64_t>& uses, auto kernel) {
        stream.queue(uses, [=] {
            for (thread_y = 0; thread_y < grid_y * block_y; ++thread_y) {
                for (thread_x = 0; thread_x < grid_x * block_x; ++thread_x) kernel();
            }
        });
    };
    const auto first_buffer = argument<uint64_t>(arguments, 1);
    if (std::strcmp(function, "burn") == 0) {
        auto* sink = reinterpret_cast<float*>(device_bytes(first_buffer, sizeof(float), function));
        launch({first_buffer}, [sink, rounds = argument<unsigned>(arguments, 0)] { burn(rounds, sink); });
    } else {
        const auto sampling = argument<Sampling>(arguments, 0);
        const auto tensor_address = argument<uint64_t>(arguments, 2);
        const int tensor_bytes =
            sampling.tensor_size[0] * sampling.tensor_size[1] * sampling.tensor_channels * sampling.element_size;
        const auto* frame =
            reinterpret_cast<unsigned char*>(device_bytes(first_buffer, frame_extent(sampling), function));
        char* tensor = device_bytes(tensor_address, static_cast<size_t>(tensor_bytes), function);
        launch({first_buffer, tensor_address}, [=] { preprocess(sampling, frame, tensor); });
    }
    return enter(__func__, handle, function);
}

}  // extern "C"
