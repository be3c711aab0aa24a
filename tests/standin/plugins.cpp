// libnvinfer_plugin.so, or with CUSTOM_LAYER a user's own plugin library.

#include "core.h"

#ifdef CUSTOM_LAYER
__attribute__((constructor)) static void register_layer() { standin::register_plugin("CustomLayer"); }
#else
extern "C" bool initLibNvInferPlugins(void* logger, const char* space) {
    standin::require(logger != nullptr && space != nullptr && *space == '\0',
                     "the stock plugins go in the empty namespace");
    standin::register_plugin("EfficientNMS_TRT");
    return true;
}
#endif
