// What all the stand-ins share: the log, injected faults, devices, their memory and their streams.
//
// STANDIN_LOG      a file that gets a line for each call: time, process, thread, its name, call, stream, detail
// STANDIN_DEVICES  each device's free MiB, separated by commas; the default is one TX2
// STANDIN_FAULT    no-device | needs-cudnn | builder-crash | foreign-plan | nan | oom:N | sticky:N | hang:N |
//                  stall:N, where N counts the allocations or enqueues that succeed first
// STANDIN_BROKEN   a file; while it exists, enqueues on the thread that it names are refused
// CUDA_VISIBLE_DEVICES hides and renumbers devices for CUDA, but not for NVML
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace standin {

void log(const std::string& call, const void* stream = nullptr, const std::string& detail = "");
// Aborts the process unless the rule holds.
void require(bool holds, const std::string& rule);
std::string variable(const char* name);
bool has_fault(const std::string& name);
// True from the call after the Nth on.
bool fault_is_due(const std::string& name);

// An object that must be gone at exit.
class Counted {
public:
    explicit Counted(const char* kind);
    ~Counted();
    Counted(const Counted&) = delete;
    static int alive(const std::string& kind);

private:
    const char* kind_;
};

struct Device {
    size_t total = 0;
    size_t free = 0;
    size_t free_at_start = free;
    bool has_context = false;
};
std::vector<Device>& devices();
std::string bus_id(size_t device);
bool is_jetson();
extern thread_local Device* current;
void require_context(const std::string& call);
int& sticky_error();

// Its address faults when the host touches it. Returns 0 when out of memory.
uint64_t device_allocate(size_t bytes);
void device_free(uint64_t address);
// Where the bytes really are. Aborts unless all of them are inside one allocation.
char* device_bytes(uint64_t address, size_t bytes, const std::string& user);

void* pinned_allocate(size_t bytes);
void pinned_free(void* pointer);
void require_pinned(const void* pointer, size_t bytes);

void register_plugin(const std::string& name);
bool has_plugin(const std::string& name);

class Stream {
public:
    Stream();
    ~Stream();
    // Aborts on the NULL stream, and on one that is gone.
    static Stream& of(void* handle, const std::string& call);
    // `work` runs later, on the stream's own thread; `when_waited_for` once the host has waited for it.
    // Until then, the memory in `uses` must not be freed.
    void queue(
        std::vector<uint64_t> uses, std::function<void()> work, std::function<void()> when_waited_for = [] {});
    uint64_t queued();
    void wait_until(uint64_t count);

private:
    void serve();

    Counted counted_{"stream"};
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::function<void()>> work_, effects_;
    uint64_t queued_ = 0, finished_ = 0, waited_for_ = 0;
    bool closing_ = false;
    std::thread thread_;
};

}  // namespace standin
