// For LD_PRELOAD: shows a Jetson's clock, power mode and release, from files under the folder STANDIN_BOARD.

#include <dirent.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <string>

namespace {

std::string redirected(const char* path) {
    const char* root = std::getenv("STANDIN_BOARD");
    for (const char* start : {"/sys/class/devfreq", "/var/lib/nvpmodel", "/etc/nv_tegra_release"}) {
        if (root != nullptr && std::strncmp(path, start, std::strlen(start)) == 0) return root + std::string(path);
    }
    return path;
}

}  // namespace

extern "C" {

DIR* opendir(const char* name) {
    static const auto real = reinterpret_cast<DIR* (*)(const char*)>(dlsym(RTLD_NEXT, "opendir"));
    return real(redirected(name).c_str());
}

int open64(const char* path, int flags, unsigned mode) {
    static const auto real = reinterpret_cast<int (*)(const char*, int, unsigned)>(dlsym(RTLD_NEXT, "open64"));
    return real(redirected(path).c_str(), flags, mode);
}

}  // extern "C"
