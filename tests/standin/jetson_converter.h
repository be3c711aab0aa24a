// The conversions of `nvvidconv`, into, out of and within NVMM memory. As on a Jetson, mapping an
// NVMM buffer gives a descriptor and no pixels.
//   STANDIN_JETPACK       5 or later for descriptors that are an NvBufSurface
//   STANDIN_ALWAYS_TILED  nvvidconv passes tiled frames through, whatever `bl-output` says
//   STANDIN_CONVERTER_MS  the modelled milliseconds for which each conversion keeps a frame waiting
#pragma once

#include <dlfcn.h>
#include <gst/base/gstbasetransform.h>
#include <gst/gst.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "nvmm.h"

namespace standin {

struct NvmmMemory {
    GstMemory memory;
    Surface* surface;
    NvBuffer buffer;
    NvBufSurface batch;
    NvBufSurfaceParams params;
};

inline bool has_nvbufsurface() {
    const char* jetpack = std::getenv("STANDIN_JETPACK");
    return jetpack != nullptr && jetpack[0] >= '5';
}

inline GstAllocator* make_allocator(const char* memory_type) {
    static const GType type = g_type_register_static_simple(
        GST_TYPE_ALLOCATOR, "StandinNvmmAllocator", sizeof(GstAllocatorClass),
        [](gpointer type_class, gpointer) {
            GST_ALLOCATOR_CLASS(type_class)->free = [](GstAllocator*, GstMemory* memory) {
                const auto* own = reinterpret_cast<NvmmMemory*>(memory);
                if (own->surface->egl_images != 0) g_error("an NVMM buffer was freed before its EGL image");
                delete own->surface;
                delete own;
            };
        },
        sizeof(GstAllocator), nullptr, GTypeFlags{});
    auto* allocator = GST_ALLOCATOR(g_object_new(type, nullptr));
    allocator->mem_type = memory_type;
    allocator->mem_map = [](GstMemory* memory, gsize, GstMapFlags) -> gpointer {
        auto* own = reinterpret_cast<NvmmMemory*>(memory);
        return has_nvbufsurface() ? static_cast<gpointer>(&own->batch) : &own->buffer;
    };
    allocator->mem_unmap = [](GstMemory*) {};
    return allocator;
}

// `is_pooled` is for nvvidconv's own buffers, as against those of Argus and the decoder.
inline NvmmMemory* new_memory(uint32_t width, uint32_t height, bool is_tiled, bool is_pooled) {
    static GstAllocator* const of_converter = make_allocator("nvfilter");
    static GstAllocator* const of_camera = make_allocator("nvcam");
    auto* own = new NvmmMemory{};
    own->surface = new Surface(width, height, is_tiled);
    own->buffer.surface = own->params.surface = own->surface;
    own->buffer.is_pooled = is_pooled;
    own->batch = {0, 1, 1, false, 4, &own->params, {}};
    own->params.colorFormat = 6;
    own->params.planeParams.num_planes = 2;
    std::memcpy(own->params.planeParams.pitch, own->surface->pitches, sizeof own->surface->pitches);
    const gsize size = has_nvbufsurface() ? sizeof own->batch : sizeof own->buffer;
    gst_memory_init(&own->memory, GST_MEMORY_FLAG_NO_SHARE, is_pooled ? of_converter : of_camera, nullptr, size, 0, 0,
                    size);
    return own;
}

struct Format {
    explicit Format(const GstCaps* caps)
        : is_in_nvmm(gst_caps_features_contains(gst_caps_get_features(caps, 0), "memory:NVMM") != 0) {
        gst_structure_get(gst_caps_get_structure(caps, 0), "width", G_TYPE_INT, &width, "height", G_TYPE_INT, &height,
                          nullptr);
    }
    static Format of(GstPad* pad) {
        GstCaps* caps = gst_pad_get_current_caps(pad);
        const Format format(caps);
        gst_caps_unref(caps);
        return format;
    }
    // GStreamer's own layout of NV12 in ordinary memory.
    size_t stride() const { return GST_ROUND_UP_4(width); }
    size_t rows_before(uint32_t plane) const { return plane * size_t{GST_ROUND_UP_2(height)}; }

    uint32_t width = 0, height = 0;
    bool is_in_nvmm;
};

// A mapped buffer's rows, in either memory.
struct Picture {
    Picture(GstBuffer* given, Format given_format, GstMapFlags flags) : buffer(given), format(given_format) {
        if (!format.is_in_nvmm) gst_buffer_map(buffer, &map, flags);
    }
    ~Picture() {
        if (!format.is_in_nvmm) gst_buffer_unmap(buffer, &map);
    }
    Picture(const Picture&) = delete;
    uint8_t* row(uint32_t plane, size_t index) const {
        if (!format.is_in_nvmm) return map.data + (format.rows_before(plane) + index) * format.stride();
        Surface& surface = *reinterpret_cast<NvmmMemory*>(gst_buffer_peek_memory(buffer, 0))->surface;
        return surface.planes[plane].data() + index * surface.pitches[plane];
    }

    GstBuffer* buffer;
    Format format;
    GstMapInfo map{};
};

inline bool is_nvvidconv(gpointer element) { return std::strcmp(G_OBJECT_TYPE_NAME(element), "nvvidconv") == 0; }

inline bool gives_tiles(gpointer element) {
    return g_object_get_data(G_OBJECT(element), "bl-output") != nullptr ||
           std::getenv("STANDIN_ALWAYS_TILED") != nullptr;
}

// It scales only within NVMM memory, and would rather not.
inline GstCaps* other_side(GstBaseTransform* element, GstPadDirection, GstCaps* caps, GstCaps* filter) {
    GstCaps* other = gst_caps_new_empty();
    for (guint index = 0; index < gst_caps_get_size(caps); ++index) {
        const auto add = [&](const char* memory) {
            GstStructure* format = gst_structure_copy(gst_caps_get_structure(caps, index));
            gst_structure_remove_field(format, "colorimetry");
            gst_caps_append_structure_full(other, format, gst_caps_features_from_string(memory));
            return format;
        };
        const bool is_in_nvmm = gst_caps_features_contains(gst_caps_get_features(caps, index), "memory:NVMM") != 0;
        add(is_in_nvmm ? "memory:SystemMemory" : "memory:NVMM");
        if (is_in_nvmm && is_nvvidconv(element)) {
            add("memory:NVMM");
            gst_structure_remove_fields(add("memory:NVMM"), "width", "height", nullptr);
        }
    }
    if (filter == nullptr) return other;
    GstCaps* allowed = gst_caps_intersect_full(other, filter, GST_CAPS_INTERSECT_FIRST);
    gst_caps_unref(other);
    return allowed;
}

inline gboolean agree(GstBaseTransform* element, GstCaps* input, GstCaps* output) {
    const Format from(input), to(output);
    const bool is_same = from.is_in_nvmm && to.is_in_nvmm && from.width == to.width && from.height == to.height;
    gst_base_transform_set_passthrough(element, is_same && gives_tiles(element) ? TRUE : FALSE);
    if (!to.is_in_nvmm) std::fputs("stand-in copies frames to RAM\n", stderr);
    g_object_set_data_full(G_OBJECT(element), "pool", new std::vector<NvmmMemory*>, [](gpointer data) {
        const auto* pool = static_cast<std::vector<NvmmMemory*>*>(data);
        for (NvmmMemory* own : *pool) gst_memory_unref(&own->memory);
        delete pool;
    });
    return TRUE;
}

inline GstFlowReturn next_buffer(GstBaseTransform* element, GstBuffer* input, GstBuffer** output) {
    if (gst_base_transform_is_passthrough(element) != 0) {
        *output = input;
        return GST_FLOW_OK;
    }
    const Format to = Format::of(element->srcpad);
    *output = to.is_in_nvmm ? gst_buffer_new()
                            : gst_buffer_new_allocate(nullptr, to.rows_before(1) * to.stride() * 3 / 2, nullptr);
    gst_buffer_copy_into(*output, input,
                         static_cast<GstBufferCopyFlags>(GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS), 0, 0);
    if (!to.is_in_nvmm) return GST_FLOW_OK;
    auto& pool = *static_cast<std::vector<NvmmMemory*>*>(g_object_get_data(G_OBJECT(element), "pool"));
    // As in a GstBufferPool, the least recently used of at least four buffers is next.
    const auto is_free = [](const NvmmMemory* own) { return GST_MINI_OBJECT_REFCOUNT_VALUE(&own->memory) == 1; };
    const auto free = std::find_if(pool.begin(), pool.end(), is_free);
    if (pool.size() < 4 || free == pool.end()) {
        pool.push_back(new_memory(to.width, to.height, gives_tiles(element), is_nvvidconv(element)));
    } else {
        std::rotate(free, free + 1, pool.end());
    }
    gst_buffer_append_memory(*output, gst_memory_ref(&pool.back()->memory));
    return GST_FLOW_OK;
}

inline void spend_on_conversion() {
    const char* milliseconds = std::getenv("STANDIN_CONVERTER_MS");
    if (milliseconds == nullptr) return;
    void* core = dlopen("libstandin.so", RTLD_NOW | RTLD_NOLOAD);
    if (core == nullptr) g_error("STANDIN_CONVERTER_MS needs the stand-in driver");
    reinterpret_cast<void (*)(double)>(dlsym(core, "standin_spend"))(std::strtod(milliseconds, nullptr));
}

// To the nearest pixel.
inline GstFlowReturn convert(GstBaseTransform* element, GstBuffer* input, GstBuffer* output) {
    spend_on_conversion();
    const Picture from(input, Format::of(element->sinkpad), GST_MAP_READ),
        to(output, Format::of(element->srcpad), GST_MAP_WRITE);
    for (uint32_t plane = 0; plane < 2; ++plane) {
        const size_t rows = (to.format.height + plane) >> plane, columns = (to.format.width + plane) >> plane;
        const size_t bytes = size_t{1} << plane;
        for (size_t y = 0; y < rows; ++y) {
            const uint8_t* source = from.row(plane, y * from.format.height / to.format.height);
            if (from.format.width == to.format.width) {
                std::memcpy(to.row(plane, y), source, columns * bytes);
                continue;
            }
            for (size_t x = 0; x < columns; ++x)
                std::memcpy(to.row(plane, y) + x * bytes, source + x * from.format.width / to.format.width * bytes,
                            bytes);
        }
    }
    return GST_FLOW_OK;
}

inline void make_converter(GstBaseTransformClass* converter) {
    converter->transform_caps = other_side;
    converter->set_caps = agree;
    converter->prepare_output_buffer = next_buffer;
    converter->transform = convert;
    converter->propose_allocation = [](GstBaseTransform*, GstQuery*, GstQuery*) -> gboolean { return FALSE; };
}

}  // namespace standin
