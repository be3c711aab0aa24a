// libnvbuf_utils.so with JetPack 4's CUDA, and libnvbufsurface.so with later ones.

#include <map>

#include "core.h"
#include "nvmm.h"

using namespace standin;

namespace {

std::mutex mutex;
// Never destroyed: buffers may be freed while the process exits.
auto& images = *new std::map<EglImage*, Counted>;

EglImage* make_image(Surface* surface) {
    if (has_fault("display-unusable") && !variable("DISPLAY").empty()) return nullptr;
    const std::lock_guard<std::mutex> lock(mutex);
    auto* image = new EglImage{surface};
    ++surface->egl_images;
    images.try_emplace(image, "EGL image");
    return image;
}

int destroy_image(EglImage* image) {
    const std::lock_guard<std::mutex> lock(mutex);
    require(images.erase(image) == 1, "destroying an EGL image that does not exist");
    require(image->registrations == 0, "destroying an EGL image that CUDA still has");
    --image->surface->egl_images;
    delete image;
    return 0;
}

#if CUDA_VERSION < 11000
// As in nvbuf_utils.h of L4T 32.7.
struct NvBufferParams {
    uint32_t dmabuf_fd;
    void* nv_buffer;
    uint32_t payloadType;
    int32_t memsize;
    uint32_t nv_buffer_size, pixel_format, num_planes, width[4], height[4], pitch[4], offset[4], psize[4], layout[4];
};

struct Descriptor {
    explicit Descriptor(const NvBuffer& given) : buffer(given) {
        if (!buffer.is_pooled) counted.emplace_back("NVMM descriptor");
    }
    NvBuffer buffer;
    std::deque<Counted> counted;
};
auto& descriptors = *new std::map<int, Descriptor>;

const NvBuffer& buffer_of(int fd) {
    const std::lock_guard<std::mutex> lock(mutex);
    require(descriptors.count(fd) != 0, "a descriptor that is no NVMM buffer's");
    return descriptors.at(fd).buffer;
}
#endif

}  // namespace

extern "C" {

#if CUDA_VERSION < 11000
int ExtractFdFromNvBuffer(const NvBuffer* buffer, int* fd) {
    const std::lock_guard<std::mutex> lock(mutex);
    *fd = descriptors.empty() ? 1000 : descriptors.rbegin()->first + 1;
    descriptors.try_emplace(*fd, *buffer);
    return 0;
}

int NvReleaseFd(int fd) {
    require(!buffer_of(fd).is_pooled, "releasing the descriptor of a buffer in nvvidconv's own pool");
    const std::lock_guard<std::mutex> lock(mutex);
    descriptors.erase(fd);
    return 0;
}

int NvBufferGetParams(int fd, NvBufferParams* params) {
    const Surface& surface = *buffer_of(fd).surface;
    *params = {};
    params->dmabuf_fd = static_cast<uint32_t>(fd);
    // NV12, whose number went up by one in L4T 32.7.
    params->pixel_format = variable("STANDIN_BEFORE_L4T_32_7").empty() ? 5 : 4;
    params->num_planes = 2;
    for (uint32_t plane = 0; plane < 2; ++plane) {
        params->width[plane] = surface.width >> plane;
        params->height[plane] = surface.rows(plane);
        params->pitch[plane] = surface.pitches[plane];
        params->layout[plane] = surface.is_tiled ? 1 : 0;
    }
    return 0;
}

EglImage* NvEGLImageFromFd(void*, int fd) { return make_image(buffer_of(fd).surface); }

int NvDestroyEGLImage(void*, EglImage* image) { return destroy_image(image); }
#else
int NvBufSurfaceMapEglImage(NvBufSurface* batch, int index) {
    require(index == 0 && batch->memType == 4, "mapping what is not a surface array");
    NvBufSurfaceParams& params = *batch->surfaceList;
    require(params.mappedAddr.eglImage == nullptr, "mapping a surface twice");
    params.mappedAddr.eglImage = make_image(params.surface);
    return 0;
}

int NvBufSurfaceUnMapEglImage(NvBufSurface* batch, int) {
    void*& image = batch->surfaceList->mappedAddr.eglImage;
    destroy_image(static_cast<EglImage*>(image));
    image = nullptr;
    return 0;
}
#endif

}  // extern "C"
