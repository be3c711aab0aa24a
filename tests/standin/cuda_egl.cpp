// libcuda's view of NVMM buffers: EGL images, and copies out of their planes.

#include <cstring>
#include <map>

#include "cuda.h"
#include "nvmm.h"

using namespace standin;

namespace {

// These two are laid out as in cudaEGL.h and cuda.h.
struct EglFrame {
    uint64_t planes[3];
    unsigned width, height, depth, pitch, planeCount, numChannels, frameType, eglColorFormat, cuFormat;
};

struct Side {
    size_t x, y;
    unsigned memoryType;
    void* host;
    uint64_t device, array;
    size_t pitch;
};

struct Copy2D {
    Side from, to;
    size_t widthInBytes, height;
};

enum MemoryType { kDevice = 2, kArray = 3 };

struct Resource {
    Counted counted{"EGL registration"};
    EglImage* image = nullptr;
    // Stand for the planes' arrays or addresses, neither of which the host may read.
    uint64_t handles[2] = {};
    int unfinished = 0;
};

std::mutex mutex;
auto& by_handle = *new std::map<uint64_t, Resource*>;

}  // namespace

extern "C" {

int cuGraphicsEGLRegisterImage(Resource** resource, EglImage* image, unsigned) {
    maybe_crash("nvmm");
    if (has_fault("nvmm-refused-later") && !is_child()) return kInvalidValue;
    // A registration costs far more than a frame's copy.
    spend(2);
    static uint64_t last_handle = 0;
    const std::lock_guard<std::mutex> lock(mutex);
    *resource = new Resource;
    (*resource)->image = image;
    ++image->registrations;
    for (uint64_t& handle : (*resource)->handles) by_handle[handle = ++last_handle << 40] = *resource;
    return enter(__func__);
}

int cuGraphicsResourceGetMappedEglFrame(EglFrame* frame, const Resource* resource, unsigned, unsigned) {
    const Surface& surface = *resource->image->surface;
    *frame = {{resource->handles[0], resource->handles[1], 0},
              surface.width,
              surface.height,
              1,
              surface.is_tiled ? 0 : surface.pitches[0],
              2,
              1,
              surface.is_tiled ? 0U : 1U,
              1,
              1};
    return enter(__func__);
}

int cuGraphicsUnregisterResource(Resource* resource) {
    const std::lock_guard<std::mutex> lock(mutex);
    require(resource->unfinished == 0, "an image was unregistered before its copy was waited for");
    for (const uint64_t handle : resource->handles) by_handle.erase(handle);
    --resource->image->registrations;
    delete resource;
    return enter(__func__);
}

int cuMemcpy2DAsync_v2(const Copy2D* given, void* handle) {
    Stream& stream = Stream::of(handle, __func__);
    const Copy2D copy = *given;
    const uint64_t source = copy.from.memoryType == kArray ? copy.from.array : copy.from.device;
    std::unique_lock<std::mutex> lock(mutex);
    require(by_handle.count(source) != 0 && copy.to.memoryType == kDevice,
            "a copy that is not from a registered image");
    Resource* resource = by_handle[source];
    lock.unlock();
    const Surface& surface = *resource->image->surface;
    const uint32_t plane = source == resource->handles[0] ? 0 : 1;
    require(copy.from.memoryType == (surface.is_tiled ? kArray : kDevice),
            "an array was taken for memory, or the reverse");
    require(surface.is_tiled || copy.from.pitch == surface.pitches[plane],
            "a copy with another pitch than its plane's");
    require(
        copy.widthInBytes <= surface.width && copy.height <= surface.rows(plane) && copy.to.pitch >= copy.widthInBytes,
        "a copy of more than the plane has");
    char* to = device_bytes(copy.to.device, (copy.height - 1) * copy.to.pitch + copy.widthInBytes, __func__);
    const size_t pitch = has_fault("nvmm-wrong") ? surface.width : surface.pitches[plane];
    // Within the device, at twice the rate of a copy from the host.
    spend_on_copy(copy.widthInBytes * copy.height / 2);
    if (has_fault("nvmm-slow")) spend(10);
    ++resource->unfinished;
    stream.queue(
        {copy.to.device},
        [=, from = surface.planes[plane].data()] {
            for (size_t row = 0; row < copy.height; ++row)
                std::memcpy(to + row * copy.to.pitch, from + row * pitch, copy.widthInBytes);
        },
        [=] { --resource->unfinished; });
    return enter(__func__, handle, std::to_string(copy.widthInBytes * copy.height));
}

}  // extern "C"
