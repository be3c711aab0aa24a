// libnvidia-ml.so.1. A Jetson has none. Each reading tells which device it is of.

#include <unistd.h>

#include "core.h"

using namespace standin;

namespace {

enum Status { kSuccess = 0, kNotFound = 6, kInsufficientSize = 7, kDriverNotLoaded = 9 };

struct MemoryInfo {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct ProcessInfo {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
};

Counted* session = nullptr;

int answer(const char* call, const Device* device, unsigned* value, unsigned first_device_value) {
    require(session != nullptr, std::string(call) + " before nvmlInit");
    log(call);
    *value = first_device_value + static_cast<unsigned>(device - devices().data());
    return kSuccess;
}

}  // namespace

extern "C" {

int nvmlInit_v2() {
    if (is_jetson()) return kDriverNotLoaded;
    require(session == nullptr, "nvmlInit twice");
    session = new Counted("NVML session");
    return kSuccess;
}

int nvmlShutdown() {
    delete session;
    session = nullptr;
    return kSuccess;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, Device** device) {
    for (size_t index = 0; index < devices().size(); ++index) {
        *device = &devices()[index];
        if (bus_id(index) == id) return kSuccess;
    }
    return kNotFound;
}

int nvmlDeviceGetUtilizationRates(const Device* device, unsigned* gpu_and_memory) {
    gpu_and_memory[1] = 0;
    return answer(__func__, device, gpu_and_memory, 40);
}

int nvmlDeviceGetClockInfo(const Device* device, int, unsigned* megahertz) {
    return answer(__func__, device, megahertz, 1500);
}

int nvmlDeviceGetTemperature(const Device* device, int, unsigned* degrees) {
    return answer(__func__, device, degrees, 60);
}

int nvmlDeviceGetPowerUsage(const Device* device, unsigned* milliwatts) {
    return answer(__func__, device, milliwatts, 70000);
}

int nvmlDeviceGetMemoryInfo(const Device* device, unsigned long long* total_free_used) {
    total_free_used[0] = device->total;
    total_free_used[1] = device->free;
    total_free_used[2] = device->total - device->free;
    return kSuccess;
}

int nvmlDeviceGetMemoryInfo_v2(const Device* device, MemoryInfo* info) {
    *info = {info->version, device->total, 0, device->free, device->total - device->free};
    return kSuccess;
}

// This process has what it has allocated, and 200 MiB for its context.
int nvmlDeviceGetComputeRunningProcesses_v3(const Device* device, unsigned* count, ProcessInfo* processes) {
    const bool has_room = *count > 0 && processes != nullptr;
    *count = device->has_context ? 1 : 0;
    if (*count == 0) return kSuccess;
    if (!has_room) return kInsufficientSize;
    processes[0] = {static_cast<unsigned>(getpid()), (200U << 20) + device->free_at_start - device->free, 0, 0};
    return kSuccess;
}

}  // extern "C"
