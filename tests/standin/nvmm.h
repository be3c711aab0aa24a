// An NVMM buffer, as the stand-ins for the GStreamer elements, the buffer libraries and libcuda all see it.
#pragma once

#include <cstdint>
#include <vector>

namespace standin {

// NV12. Its planes have pitches that differ, and lie apart.
struct Surface {
    Surface(uint32_t given_width, uint32_t given_height, bool tiled)
        : width(given_width), height(given_height), is_tiled(tiled) {
        for (uint32_t plane = 0; plane < 2; ++plane) {
            pitches[plane] = (width + 255) / 256 * 256 + 256 * plane;
            planes[plane].resize(size_t{pitches[plane]} * rows(plane));
        }
    }
    uint32_t rows(uint32_t plane) const { return plane == 0 ? height : (height + 1) / 2; }

    uint32_t width, height;
    // Block-linear, as from a decoder or Argus, which CUDA presents as arrays.
    bool is_tiled;
    uint32_t pitches[2] = {};
    std::vector<uint8_t> planes[2];
    int egl_images = 0;
};

struct EglImage {
    Surface* surface;
    int registrations = 0;
};

// What a mapping holds on JetPack 4. The real one is opaque too, and about this size.
struct NvBuffer {
    Surface* surface;
    bool is_pooled;
    char unused[999];
};

// These three are laid out as in nvbufsurface.h.
struct NvBufSurfacePlaneParams {
    uint32_t num_planes, width[4], height[4], pitch[4], offset[4], psize[4], bytesPerPix[4];
    void* reserved[16];
};

struct NvBufSurfaceParams {
    uint32_t width, height, pitch, colorFormat, layout;
    uint64_t bufferDesc;
    uint32_t dataSize;
    void* dataPtr;
    NvBufSurfacePlaneParams planeParams;
    struct {
        void *addr[4], *eglImage, *reserved[4];
    } mappedAddr;
    Surface* surface;
    void* reserved[3];
};

struct NvBufSurface {
    uint32_t gpuId, batchSize, numFilled;
    bool isContiguous;
    uint32_t memType;
    NvBufSurfaceParams* surfaceList;
    void* reserved[4];
};

}  // namespace standin
