// A GStreamer plugin with a Jetson's three elements. As there, Argus and the decoder give frames
// only in NVMM memory, and nvvidconv cannot go from ordinary memory to ordinary memory.
//
// They also have the habits of JetPack 4's: they print to standard output, give BT.601 without
// saying so, and decode JPEG only if `mjpeg` was set before they were started. Faults:
//   STANDIN_ARGUS_DAEMON  a file whose content names the daemon's run. A process connects once, so
//                         after the content has changed it gets no more frames
//   STANDIN_DECODER_HANGS the decoder blocks for ever after this many frames, and cannot be closed
//   STANDIN_DECODER_SLOW  the decoder takes 200 ms for each frame
//   STANDIN_JPEG_FAULT    "error" or "silence": what the decoder does with JPEG frames
// `jetson_converter.h` has more.

#include <gst/base/gstbasetransform.h>
#include <gst/gst.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <initializer_list>
#include <string>

#include "jetson_converter.h"

namespace {

constexpr const char* kRaw = "video/x-raw, format=NV12";
constexpr const char* kNvmm = "video/x-raw(memory:NVMM), format=NV12";
constexpr const char* kEither = "video/x-raw(memory:NVMM), format=NV12; video/x-raw, format=NV12";

struct Kind {
    const char* name;
    const char* klass;
    const char* sink_caps;
    const char* source_caps;
    const char* number_property;
    // The others are converters.
    bool is_bin;
};

constexpr Kind kKinds[] = {
    {"nvupload", "Filter", kRaw, kNvmm, nullptr, false},
    {"nvvidconv", "Filter", kEither, kEither, "output-buffers", false},
    {"nvarguscamerasrc", "Source", nullptr, kNvmm, "sensor-id", true},
    {"nvv4l2decoder", "Codec/Decoder/Video", "video/x-h264, stream-format=byte-stream, alignment=au; image/jpeg", kNvmm,
     nullptr, true},
};

bool is_a(gpointer object, const char* name) { return std::strcmp(G_OBJECT_TYPE_NAME(object), name) == 0; }

void chatter(const char* lines) {
    std::fputs(lines, stdout);
    std::fflush(stdout);
}

std::string daemon_run() {
    std::string run;
    if (const char* path = std::getenv("STANDIN_ARGUS_DAEMON")) std::ifstream(path) >> run;
    return run;
}

GstPadProbeReturn watch_daemon(GstPad*, GstPadProbeInfo*, gpointer camera) {
    static const std::string connected_to = daemon_run();
    if (daemon_run() == connected_to) return GST_PAD_PROBE_OK;
    GError* error = g_error_new_literal(g_quark_from_static_string("NvArgusCameraSrc"), 8, "DISCONNECTED");
    gst_element_post_message(GST_ELEMENT(camera),
                             gst_message_new_error(GST_OBJECT(camera), error, "Argus Error Status"));
    g_error_free(error);
    return GST_PAD_PROBE_DROP;
}

GstPadProbeReturn watch_input(GstPad* pad, GstPadProbeInfo*, gpointer decoder) {
    GstCaps* caps = gst_pad_get_current_caps(pad);
    const bool is_jpeg = gst_structure_has_name(gst_caps_get_structure(caps, 0), "image/jpeg") != 0;
    gst_caps_unref(caps);
    const char* jpeg_fault = std::getenv("STANDIN_JPEG_FAULT");
    if (is_jpeg && jpeg_fault != nullptr) {
        if (std::strcmp(jpeg_fault, "error") == 0)
            GST_ELEMENT_ERROR(decoder, STREAM, DECODE, ("Failed to process frame."), (nullptr));
        return GST_PAD_PROBE_DROP;
    }
    const char* hangs_after = std::getenv("STANDIN_DECODER_HANGS");
    const int frames = GPOINTER_TO_INT(g_object_get_data(G_OBJECT(decoder), "frames"));
    g_object_set_data(G_OBJECT(decoder), "frames", GINT_TO_POINTER(frames + 1));
    if (hangs_after != nullptr && frames >= std::strtol(hangs_after, nullptr, 10)) g_usleep(G_MAXUINT32);
    return GST_PAD_PROBE_OK;
}

GstPadProbeReturn slow_down(GstPad*, GstPadProbeInfo*, gpointer) {
    if (std::getenv("STANDIN_DECODER_SLOW") != nullptr) g_usleep(200000);
    return GST_PAD_PROBE_OK;
}

const char* pipeline_inside(GstElement* bin) {
    if (is_a(bin, "nvarguscamerasrc")) {
        chatter("GST_ARGUS: Creating output stream\nCONSUMER: Waiting until producer is connected...\n");
        return "videotestsrc is-live=true pattern=solid-color foreground-color=0xff0a3cdc"
               " ! video/x-raw, colorimetry=bt601 ! nvupload";
    }
    chatter("Opening in BLOCKING MODE \nNvMMLiteOpen : Block : BlockType = 261 \n");
    const bool is_for_jpeg = g_object_get_data(G_OBJECT(bin), "mjpeg") != nullptr;
    return is_for_jpeg ? "jpegdec ! videoconvert ! video/x-raw, format=RGB ! videoconvert ! video/x-raw, "
                         "colorimetry=bt601 ! nvupload"
                       : "avdec_h264 ! videoconvert ! video/x-raw, colorimetry=bt601 ! nvupload";
}

// Properties that are set after this have no say in it.
GstStateChangeReturn change_state(GstElement* bin, GstStateChange change) {
    if (change == GST_STATE_CHANGE_NULL_TO_READY && GST_BIN_NUMCHILDREN(bin) == 0) {
        GstElement* inside = gst_parse_bin_from_description(pipeline_inside(bin), TRUE, nullptr);
        gst_bin_add(GST_BIN(bin), inside);
        for (GList* pad = bin->pads; pad != nullptr; pad = pad->next) {
            GstPad* target = gst_element_get_static_pad(inside, GST_PAD_NAME(pad->data));
            gst_ghost_pad_set_target(GST_GHOST_PAD(pad->data), target);
            gst_object_unref(target);
        }
    }
    return GST_ELEMENT_CLASS(g_type_class_peek(GST_TYPE_BIN))->change_state(bin, change);
}

void set_property(GObject* element, guint, const GValue* value, GParamSpec* property) {
    const int number = G_VALUE_HOLDS_BOOLEAN(value) ? g_value_get_boolean(value) : g_value_get_int(value);
    g_object_set_data(element, property->name, GINT_TO_POINTER(number));
    std::fprintf(stderr, "stand-in %s=%d\n", property->name, number);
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
    GObjectClass* object = G_OBJECT_CLASS(type_class);
    object->set_property = set_property;
    guint id = 1;
    if (kind.number_property != nullptr) {
        g_object_class_install_property(object, id++,
                                        g_param_spec_int(kind.number_property, "", "", 0, 255, 0, G_PARAM_WRITABLE));
    }
    if (std::strcmp(kind.name, "nvv4l2decoder") == 0) {
        for (const char* flag : {"mjpeg", "disable-dpb"})
            g_object_class_install_property(object, id++, g_param_spec_boolean(flag, "", "", FALSE, G_PARAM_WRITABLE));
    }
    if (kind.is_bin) {
        element->change_state = change_state;
    } else {
        g_object_class_install_property(object, id++,
                                        g_param_spec_boolean("bl-output", "", "", TRUE, G_PARAM_WRITABLE));
        standin::make_converter(GST_BASE_TRANSFORM_CLASS(type_class));
    }
}

void init_instance(GTypeInstance* instance, gpointer type_class) {
    std::fprintf(stderr, "stand-in %s\n", G_OBJECT_CLASS_NAME(type_class));
    g_object_set_data(G_OBJECT(instance), "bl-output", GINT_TO_POINTER(1));
    if (!GST_IS_BIN_CLASS(type_class)) return;
    const bool is_camera = gst_element_class_get_pad_template(GST_ELEMENT_CLASS(type_class), "sink") == nullptr;
    for (const char* name : {"sink", "src"}) {
        GstPadTemplate* kind = gst_element_class_get_pad_template(GST_ELEMENT_CLASS(type_class), name);
        if (kind == nullptr) continue;
        GstPad* pad = gst_ghost_pad_new_no_target_from_template(name, kind);
        if (is_camera) gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, watch_daemon, instance, nullptr);
        if (!is_camera && GST_PAD_IS_SRC(pad))
            gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, slow_down, nullptr, nullptr);
        if (GST_PAD_IS_SINK(pad)) gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, watch_input, instance, nullptr);
        gst_element_add_pad(GST_ELEMENT(instance), pad);
    }
}

gboolean register_elements(GstPlugin* plugin) {
    for (const Kind& kind : kKinds) {
        const bool is_bin = kind.is_bin;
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
