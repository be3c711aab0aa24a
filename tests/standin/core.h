// What all the stand-ins share: the log, injected faults, devices, their memory and their streams.
//
// STANDIN_LOG      a file that gets a line for each call: time, process, thread, its name, call, stream, detail
// STANDIN_DEVICES  each device's free MiB, separated by commas; the default is one TX2
// STANDIN_FAULT    no-device | device-busy | needs-cudnn | builder-crash | builder-oom | foreign-plan | nan
//                  oom:N | hang-at-start:N, where N counts the allocations or enqueues that succeed first,
//                  and sticky:N | hang:N | stall:N, where it counts the enqueues on models' own threads.
//                  These five leave tasuki's child processes alone
//                  PATH-wrong | PATH-crash | PATH-slow, where PATH is mapped, nvmm, thin or graph
//                  capture-refused | capture-refused-later | nvmm-refused-later; the last two spare the children and so
//                  the trial
//                  thumbnail-wrong | thumbnail-refused-later, for the kernel that makes thumbnails
//                  PATH-hang, which ends as a trial's timeout does
//                  device-wide-wait:N, where another thread waits for the device in N captures outside the children
//                  mapped-uncached, where the GPU reads mapped memory at a cost by the pixel, as on a TX2
//                  display-unusable, where no EGL image can be made while DISPLAY is set and not empty
//                  idle-clock, where kernels take ten times as long until the GPU has had 150 ms of work
//                  needs-cublas | needs-workspace | no-kernel | no-int8-kernel | builder-cuda-error, which fail a build
//                  and those of damage.h, which give wrong answers
// STANDIN_COMPUTE  the GPU's compute capability; the default is a TX2's 6.2
// STANDIN_NODE_MS  the milliseconds that each node of an engine takes
// STANDIN_BUILD_WAITS_FOR a file; while it exists, builds wait, and engines are as slow as beside a builder
// STANDIN_GOVERNOR the milliseconds that an engine takes at the full clock, which then rises only under load
// STANDIN_BROKEN   a file; while it exists, enqueues on the thread that it names are refused
// CUDA_VISIBLE_DEVICES hides and renumbers devices for CUDA, but not for NVML
#pragma once

#include <atomic>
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
// True for the first N calls.
bool fault_lasts(const std::string& name);

// Whether this process was started to build an engine or to try a fast path.
bool is_child();
// Crashes if the fault "PATH-crash" is set. With "PATH-hang", the process's alarm goes off at once.
void maybe_crash(const std::string& path);

// Events tell a modelled time, so that no trial's verdict depends on how busy the test machine is.
// Each piece of work adds what it is estimated to take on a TX2.
void spend(double milliseconds);
double modelled_milliseconds();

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

bool is_mapped_host_memory(uint64_t address);

void* pinned_allocate(size_t bytes, bool is_mapped);
// 0 unless it was allocated as mapped.
uint64_t device_address_of(const void* pinned);
void pinned_free(void* pointer);
void require_pinned(const void* pointer, size_t bytes);

void register_plugin(const std::string& name);
bool has_plugin(const std::string& name);

class Stream;
// One call's work, as a graph holds it. Returns whether it could be queued.
using Operation = std::function<bool(Stream&)>;

// Aborts in a thread that is capturing, where allocating and waiting are forbidden.
void require_no_capture(const std::string& call);

// What cuCtxSynchronize does to captures: it breaks those of every thread, whatever their mode.
void wait_for_whole_device();

// Starts the thread that starts every stream's thread. A thread inherits the priority of the one that starts it, but a
// GPU is no slower on a stream that a thread of low priority has made.
void start_driver_thread();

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
    // Does the operation now, or records it if the stream is being captured.
    bool submit(Operation operation);
    void begin_capture();
    void invalidate_capture() { is_capture_valid_ = false; }
    // Returns whether the capture is valid.
    bool end_capture(std::vector<Operation>& recorded);
    bool is_capturing() const { return is_capturing_; }
    uint64_t queued();
    void wait_until(uint64_t count);

    // Completes the downloads since the last wait, for a host function that comes after them.
    std::vector<std::function<void()>> downloads;
    bool has_host_function = false;

private:
    void serve();

    bool is_capturing_ = false;
    std::atomic<bool> is_capture_valid_{false};
    std::vector<Operation> recorded_;

    Counted counted_{"stream"};
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::function<void()>> work_, effects_;
    uint64_t queued_ = 0, finished_ = 0, waited_for_ = 0;
    bool closing_ = false;
    std::thread thread_;
};

}  // namespace standin
