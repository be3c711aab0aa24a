// libcuda.so.1: devices, streams, events and memory. These are all calls that CUDA 10.0 has.

#include "cuda.h"

#include <cstdio>
#include <cstring>
#include <memory>
#include <sstream>

using namespace standin;

namespace {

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
    bool has_timing = false;
    double milliseconds = 0;
};

}  // namespace

extern "C" {

int cuInit(unsigned flags) {
    log("cuInit", nullptr, std::to_string(CUDA_VERSION));
    initialised = flags == 0 && !has_fault("no-device");
    start_driver_thread();
    return initialised ? kSuccess : kNoDevice;
}

int cuDriverGetVersion(int* version) {
    *version = CUDA_VERSION;
    return kSuccess;
}

int cuGetErrorName(int code, const char** name) {
    *name = code == kOutOfMemory          ? "CUDA_ERROR_OUT_OF_MEMORY"
            : code == kNoDevice           ? "CUDA_ERROR_NO_DEVICE"
            : code == kCaptureInvalidated ? "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"
            : code == 700                 ? "CUDA_ERROR_ILLEGAL_ADDRESS"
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
    const std::string compute = variable("STANDIN_COMPUTE").empty() ? "6.2" : variable("STANDIN_COMPUTE");
    *value = attribute == kMajor             ? compute.front() - '0'
             : attribute == kMinor           ? compute.back() - '0'
             : attribute == kMultiprocessors ? 2
             : attribute == kIntegrated      ? is_jetson()
                                             : -1;
    return *value < 0 ? kInvalidValue : kSuccess;
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
    *bytes = devices().at(static_cast<size_t>(device)).total;
    return kSuccess;
}

int cuDevicePrimaryCtxRetain(Device** context, int device) {
    log("cuDevicePrimaryCtxRetain", nullptr, std::to_string(device));
    if (has_fault("device-busy")) return kDevicesUnavailable;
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

int cuCtxGetCurrent(Device** context) {
    *context = current;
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
    (*event)->has_timing = (flags & 2U) == 0;
    return enter(__func__);
}

int cuEventRecord(Event* event, void* stream) {
    event->stream = &Stream::of(stream, __func__);
    require(!event->stream->is_capturing(), "an event for the host was recorded in a capture");
    event->position = event->stream->queued();
    event->milliseconds = modelled_milliseconds();
    // A fault on the device shows only to those who wait for it.
    enter(__func__, stream);
    return kSuccess;
}

int cuEventSynchronize(Event* event) {
    require_no_capture(__func__);
    Stream::of(event->stream, __func__).wait_until(event->position);
    return enter(__func__, event->stream);
}

int cuEventElapsedTime(float* milliseconds, const Event* start, const Event* end) {
    require(start->has_timing && end->has_timing && start->stream != nullptr && end->stream != nullptr,
            "the time between events that have no timing, or were not recorded");
    *milliseconds = static_cast<float>(end->milliseconds - start->milliseconds);
    return enter(__func__);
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
    require_no_capture(__func__);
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

int cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
    require_no_capture(__func__);
    if (const int status = enter(__func__, nullptr, std::to_string(bytes))) return status;
    *pointer = pinned_allocate(bytes, (flags & 2U) != 0);
    return kSuccess;
}

int cuMemHostGetDevicePointer_v2(uint64_t* address, void* pointer, unsigned flags) {
    maybe_crash("mapped");
    *address = device_address_of(pointer);
    const int status = enter(__func__);
    return *address == 0 || flags != 0 ? kInvalidValue : status;
}

int cuMemFreeHost(void* pointer) {
    pinned_free(pointer);
    return enter(__func__);
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const char* from, size_t bytes, void* handle) {
    Stream::of(handle, __func__).submit([=](Stream& stream) {
        require_pinned(from, bytes);
        char* destination = device_bytes(to, bytes, "an upload");
        // A host function that is queued before it may still write the source.
        const auto at_call = std::make_shared<std::string>(from, stream.has_host_function ? 0 : bytes);
        spend_on_copy(bytes);
        stream.queue(
            {to, reinterpret_cast<uint64_t>(from)}, [=] { std::memcpy(destination, from, bytes); },
            [=] {
                require(std::memcmp(at_call->data(), from, at_call->size()) == 0,
                        "the source of a copy changed before it was waited for");
            });
        return true;
    });
    return enter(__func__, handle, std::to_string(bytes));
}

int cuMemcpyDtoHAsync_v2(char* to, uint64_t from, size_t bytes, void* handle) {
    Stream::of(handle, __func__).submit([=](Stream& stream) {
        require_pinned(to, bytes);
        const char* source = device_bytes(from, bytes, "a download");
        std::memset(to, 0xff, bytes);
        const auto under_way = std::make_shared<std::string>();
        const auto complete = [=] { under_way->copy(to, bytes); };
        spend_on_copy(bytes);
        stream.downloads.emplace_back(complete);
        stream.queue(
            {from, reinterpret_cast<uint64_t>(to)}, [=] { under_way->assign(source, bytes); }, complete);
        return true;
    });
    return enter(__func__, handle, std::to_string(bytes));
}

int cuMemsetD8Async(uint64_t to, unsigned char value, size_t bytes, void* handle) {
    Stream::of(handle, __func__).submit([=](Stream& stream) {
        char* destination = device_bytes(to, bytes, "a memset");
        spend_on_copy(bytes);
        stream.queue({to}, [=] { std::memset(destination, value, bytes); });
        return true;
    });
    return enter(__func__, handle, std::to_string(bytes));
}

}  // extern "C"
