// A GStreamer plugin with a Jetson's three elements. As there, Argus and the decoder give frames
// only in NVMM memory, and nvvidconv takes nothing else. The pixels stay where they are.

#include <gst/base/gstbasetransform.h>
#include <gst/gst.h>

#include <cstdio>
#include <cstring>
#include <initializer_list>

namespace {

constexpr const char* kRaw = "video/x-raw, format=NV12";
constexpr const char* kNvmm = "video/x-raw(memory:NVMM), format=NV12";

struct Kind {
    const char* name;
    const char* klass;
    const char* sink_caps;
    const char* source_caps;
    const char* property;
    // For a bin, what is inside it. The others only relabel the memory.
    const char* pipeline;
};

constexpr Kind kKinds[] = {
    {"nvupload", "Filter", kRaw, kNvmm, nullptr, nullptr},
    {"nvvidconv", "Filter", kNvmm, kRaw, "output-buffers", nullptr},
    {"nvarguscamerasrc", "Source", nullptr, kNvmm, "sensor-id",
     "videotestsrc is-live=true pattern=solid-color foreground-color=0xff0a3cdc ! nvupload"},
    {"nvv4l2decoder", "Codec/Decoder/Video", "video/x-h264, stream-format=byte-stream, alignment=au", kNvmm, nullptr,
     "avdec_h264 ! videoconvert ! nvupload"},
};

GstCaps* relabel(GstBaseTransform* element, GstPadDirection direction, GstCaps* caps, GstCaps* filter) {
    const bool uploads = std::strcmp(G_OBJECT_TYPE_NAME(element), "nvupload") == 0;
    const char* memory = uploads == (direction == GST_PAD_SINK) ? "memory:NVMM" : "memory:SystemMemory";
    GstCaps* other = gst_caps_copy(caps);
    for (guint index = 0; index < gst_caps_get_size(other); ++index)
        gst_caps_set_features(other, index, gst_caps_features_from_string(memory));
    if (filter == nullptr) return other;
    GstCaps* allowed = gst_caps_intersect(filter, other);
    gst_caps_unref(other);
    return allowed;
}

void init_class(gpointer type_class, gpointer data) {
    const Kind& kind = *static_cast<const Kind*>(data);
    GstElementClass* element = GST_ELEMENT_CLASS(type_class);
    gst_element_class_set_static_metadata(element, kind.name, kind.klass, "A stand-in", "tasuki");
    gst_element_class_add_pad_template(
        element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, gst_caps_from_string(kind.source_caps)));
    if (kind.sink_caps != nullptr) {
        gst_element_class_add_pad_template(
            element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, gst_caps_from_string(kind.sink_caps)));
    }
    if (kind.property != nullptr) {
        G_OBJECT_CLASS(type_class)->set_property = [](GObject*, guint, const GValue* value, GParamSpec* property) {
            std::fprintf(stderr, "stand-in %s=%d\n", property->name, g_value_get_int(value));
        };
        g_object_class_install_property(G_OBJECT_CLASS(type_class), 1,
                                        g_param_spec_int(kind.property, "", "", 0, 255, 0, G_PARAM_WRITABLE));
    }
    if (kind.pipeline == nullptr) {
        GST_BASE_TRANSFORM_CLASS(type_class)->transform_caps = relabel;
        GST_BASE_TRANSFORM_CLASS(type_class)->transform_ip = [](GstBaseTransform*, GstBuffer*) { return GST_FLOW_OK; };
    }
}

void init_instance(GTypeInstance* instance, gpointer type_class) {
    for (const Kind& kind : kKinds) {
        if (std::strcmp(kind.name, G_OBJECT_CLASS_NAME(type_class)) != 0) continue;
        std::fprintf(stderr, "stand-in %s\n", kind.name);
        if (kind.pipeline == nullptr) return;
        GstElement* inside = gst_parse_bin_from_description(kind.pipeline, TRUE, nullptr);
        gst_bin_add(GST_BIN(instance), inside);
        for (const char* name : {"sink", "src"}) {
            GstPad* pad = gst_element_get_static_pad(inside, name);
            if (pad != nullptr) gst_element_add_pad(GST_ELEMENT(instance), gst_ghost_pad_new(name, pad));
        }
    }
}

gboolean register_elements(GstPlugin* plugin) {
    for (const Kind& kind : kKinds) {
        const bool is_bin = kind.pipeline != nullptr;
        GTypeInfo info{};
        info.class_size = is_bin ? sizeof(GstBinClass) : sizeof(GstBaseTransformClass);
        info.instance_size = is_bin ? sizeof(GstBin) : sizeof(GstBaseTransform);
        info.class_init = init_class;
        info.class_data = &kind;
        info.instance_init = init_instance;
        const GType type =
            g_type_register_static(is_bin ? GST_TYPE_BIN : GST_TYPE_BASE_TRANSFORM, kind.name, &info, GTypeFlags{});
        gst_element_register(plugin, kind.name, GST_RANK_PRIMARY + 11, type);
    }
    return TRUE;
}

}  // namespace

#define PACKAGE "tasuki"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, jetson, "Stand-ins", register_elements, "1", "MIT/X11", PACKAGE,
                  "tests")
