// What the files of the stand-in libcuda share.
#pragma once

#include <string>

#include "core.h"

namespace standin {

enum Status {
    kSuccess = 0,
    kInvalidValue = 1,
    kOutOfMemory = 2,
    kDevicesUnavailable = 46,
    kNoDevice = 100,
    kInvalidDevice = 101,
    kInvalidPtx = 218,
    kNotFound = 500,
    kLaunchOutOfResources = 701,
    kCaptureInvalidated = 901
};

// For each call that needs a context.
inline int enter(const char* call, const void* stream = nullptr, const std::string& detail = "") {
    require_context(call);
    log(call, stream, detail);
    return sticky_error();
}

// At 9 GB/s.
inline void spend_on_copy(size_t bytes) { spend(0.01 + static_cast<double>(bytes) / 9e6); }

}  // namespace standin
