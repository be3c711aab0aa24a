#include "core.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <future>
#include <map>
#include <set>
#include <sstream>
#include <utility>

namespace standin {
namespace {

// Reads as a NaN in both FP32 and FP16.
constexpr int kPoison = 0xff;

struct Allocation {
    explicit Allocation(size_t size, const char* kind) : counted(kind), bytes(size, static_cast<char>(kPoison)) {}
    Counted counted;
    std::vector<char> bytes;
    Device* device = current;
    // Of mapped host memory: in `pinned` its address on the device, and in `on_device` its bytes.
    uint64_t mapping = 0;
    char* host = nullptr;
};

// Never destroyed, so that the report at exit can still read it.
struct State {
    std::recursive_mutex mutex;
    std::map<std::string, int> alive, fault_calls;
    std::map<uint64_t, Allocation> on_device, pinned;
    std::multiset<uint64_t> in_use;
    std::set<void*> streams;
    std::set<std::string> plugins;
    int sticky_error = 0;
    double milliseconds = 0;
};
State& state = *new State;
using Lock = std::lock_guard<std::recursive_mutex>;

Allocation* containing(std::map<uint64_t, Allocation>& all, uint64_t address, size_t bytes, uint64_t* start) {
    auto after = all.upper_bound(address);
    if (after == all.begin()) return nullptr;
    auto& [base, allocation] = *--after;
    *start = base;
    return address + bytes <= base + allocation.bytes.size() ? &allocation : nullptr;
}

thread_local int captures_of_this_thread = 0;

bool is_in_use(uint64_t start, size_t bytes) {
    const auto first = state.in_use.lower_bound(start);
    return first != state.in_use.end() && *first < start + bytes;
}

// They are never given back, so that an address which has been freed stays wrong.
uint64_t reserve_addresses(size_t bytes) {
    return reinterpret_cast<uint64_t>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

class DriverThread {
public:
    // Never destroyed, since its thread waits in it until the process ends.
    static DriverThread& get() {
        static DriverThread& only = *new DriverThread;
        return only;
    }

    std::thread start_thread(const std::function<void()>& work) {
        std::unique_lock<std::mutex> lock(mutex_);
        auto started = requests_.emplace_back([&] { return std::thread(work); }).get_future();
        lock.unlock();
        requested_.notify_one();
        return started.get();
    }

private:
    DriverThread() {
        std::thread([this] { serve(); }).detach();
    }

    [[noreturn]] void serve() {
        pthread_setname_np(pthread_self(), "stand-in driver");
        std::unique_lock<std::mutex> lock(mutex_);
        while (true) {
            requested_.wait(lock, [&] { return !requests_.empty(); });
            requests_.front()();
            requests_.pop_front();
        }
    }

    std::mutex mutex_;
    std::condition_variable requested_;
    std::deque<std::packaged_task<std::thread()>> requests_;
};

__attribute__((constructor)) void say_if_child() {
    if (is_child()) log("child");
}

__attribute__((destructor)) void report_leaks() {
    const Lock lock(state.mutex);
    std::string leaks;
    for (const auto& [kind, count] : state.alive) {
        if (count != 0) leaks += " " + kind + "=" + std::to_string(count);
    }
    log("exit", nullptr, leaks.empty() ? "no leak" : "LEAK" + leaks);
}

}  // namespace

thread_local Device* current = nullptr;

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

void log(const std::string& call, const void* stream, const std::string& detail) {
    static const int file = open(variable("STANDIN_LOG").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (file < 0) return;
    char name[16] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    std::ostringstream line;
    line << std::chrono::steady_clock::now().time_since_epoch().count() << '\t' << getpid() << '\t'
         << syscall(SYS_gettid) << '\t' << name << '\t' << call << '\t' << stream << '\t' << detail << '\n';
    if (write(file, line.str().data(), line.str().size()) < 0) std::abort();
}

void require(bool holds, const std::string& rule) {
    if (holds) return;
    log("VIOLATION", nullptr, rule);
    std::fprintf(stderr, "stand-in: %s\n", rule.c_str());
    std::abort();
}

bool has_fault(const std::string& name) { return variable("STANDIN_FAULT") == name; }

bool fault_is_due(const std::string& name) {
    const std::string fault = variable("STANDIN_FAULT");
    const Lock lock(state.mutex);
    return !is_child() && fault.rfind(name + ":", 0) == 0 &&
           ++state.fault_calls[name] > std::stoi(fault.substr(name.size() + 1));
}

bool fault_lasts(const std::string& name) {
    return !is_child() && variable("STANDIN_FAULT").rfind(name + ":", 0) == 0 && !fault_is_due(name);
}

bool is_child() {
    static const bool answer = [] {
        std::string arguments;
        std::getline(std::ifstream("/proc/self/cmdline"), arguments);
        return arguments.find("build-engine") != std::string::npos;
    }();
    return answer;
}

void maybe_crash(const std::string& path) {
    if (has_fault(path + "-hang") && alarm(0) != 0) std::raise(SIGALRM);
    if (!has_fault(path + "-crash")) return;
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
}

void spend(double milliseconds) {
    const Lock lock(state.mutex);
    state.milliseconds += milliseconds;
}

double modelled_milliseconds() {
    const Lock lock(state.mutex);
    return state.milliseconds;
}

Counted::Counted(const char* kind) : kind_(kind) {
    const Lock lock(state.mutex);
    ++state.alive[kind_];
}

Counted::~Counted() {
    const Lock lock(state.mutex);
    --state.alive[kind_];
}

int Counted::alive(const std::string& kind) {
    const Lock lock(state.mutex);
    return state.alive[kind];
}

bool is_jetson() { return variable("STANDIN_DEVICES").empty(); }

std::vector<Device>& devices() {
    static auto& all = *new std::vector<Device>([] {
        std::vector<Device> listed;
        std::istringstream sizes(is_jetson() ? "6000" : variable("STANDIN_DEVICES"));
        for (std::string free; std::getline(sizes, free, ',');)
            listed.push_back({size_t{8} << 30, std::stoul(free) << 20});
        return listed;
    }());
    return all;
}

std::string bus_id(size_t device) { return "0000:0" + std::to_string(device + 1) + ":00.0"; }

void require_context(const std::string& call) { require(current != nullptr, call + " with no current context"); }

int& sticky_error() { return state.sticky_error; }

uint64_t device_allocate(size_t bytes) {
    const Lock lock(state.mutex);
    if (bytes > current->free || fault_is_due("oom")) return 0;
    current->free -= bytes;
    const uint64_t address = reserve_addresses(bytes);
    state.on_device.try_emplace(address, bytes, "device memory");
    return address;
}

void device_free(uint64_t address) {
    const Lock lock(state.mutex);
    const auto found = state.on_device.find(address);
    require(found != state.on_device.end(), "freeing device memory that is not allocated");
    require(!is_in_use(address, found->second.bytes.size()), "freeing device memory that queued work still uses");
    found->second.device->free += found->second.bytes.size();
    state.on_device.erase(found);
}

char* device_bytes(uint64_t address, size_t bytes, const std::string& user) {
    const Lock lock(state.mutex);
    uint64_t start = 0;
    Allocation* allocation = containing(state.on_device, address, bytes, &start);
    require(allocation != nullptr,
            user + " needs " + std::to_string(bytes) + " bytes of device memory, and was not given them");
    require(allocation->device == current, user + " was given another device's memory");
    return (allocation->host != nullptr ? allocation->host : allocation->bytes.data()) + (address - start);
}

bool is_mapped_host_memory(uint64_t address) {
    const Lock lock(state.mutex);
    uint64_t start = 0;
    const Allocation* allocation = containing(state.on_device, address, 1, &start);
    return allocation != nullptr && allocation->host != nullptr;
}

void* pinned_allocate(size_t bytes, bool is_mapped) {
    const Lock lock(state.mutex);
    auto* pointer = static_cast<char*>(std::memset(std::malloc(bytes), kPoison, bytes));
    Allocation& pinned =
        state.pinned.try_emplace(reinterpret_cast<uint64_t>(pointer), bytes, "pinned memory").first->second;
    if (is_mapped) {
        pinned.mapping = reserve_addresses(bytes);
        state.on_device.try_emplace(pinned.mapping, bytes, "mapping").first->second.host = pointer;
    }
    return pointer;
}

uint64_t device_address_of(const void* pinned) {
    const Lock lock(state.mutex);
    const auto found = state.pinned.find(reinterpret_cast<uint64_t>(pinned));
    return found == state.pinned.end() ? 0 : found->second.mapping;
}

void pinned_free(void* pointer) {
    const Lock lock(state.mutex);
    const auto found = state.pinned.find(reinterpret_cast<uint64_t>(pointer));
    require(found != state.pinned.end(), "freeing pinned memory that is not allocated");
    const uint64_t mapping = found->second.mapping;
    const size_t bytes = found->second.bytes.size();
    require(!is_in_use(found->first, bytes) && (mapping == 0 || !is_in_use(mapping, bytes)),
            "freeing pinned memory that queued work still uses");
    state.on_device.erase(mapping);
    state.pinned.erase(found);
    std::free(pointer);
}

void require_pinned(const void* pointer, size_t bytes) {
    const Lock lock(state.mutex);
    uint64_t start = 0;
    require(containing(state.pinned, reinterpret_cast<uint64_t>(pointer), bytes, &start) != nullptr,
            "an asynchronous copy with host memory that is not pinned, or too small");
}

void register_plugin(const std::string& name) {
    const Lock lock(state.mutex);
    state.plugins.insert(name);
}

bool has_plugin(const std::string& name) {
    const Lock lock(state.mutex);
    return state.plugins.count(name) != 0;
}

void start_driver_thread() { DriverThread::get(); }

Stream::Stream() : thread_(DriverThread::get().start_thread([this] { serve(); })) {
    const Lock lock(state.mutex);
    state.streams.insert(this);
}

Stream::~Stream() {
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        require(waited_for_ == queued_, "destroying a stream whose work has not been waited for");
        closing_ = true;
    }
    changed_.notify_all();
    thread_.join();
    const Lock lock(state.mutex);
    state.streams.erase(this);
}

Stream& Stream::of(void* handle, const std::string& call) {
    require_context(call);
    require(handle != nullptr, call + " on the NULL stream");
    const Lock lock(state.mutex);
    require(state.streams.count(handle) != 0, call + " on a stream that does not exist");
    return *static_cast<Stream*>(handle);
}

void Stream::queue(std::vector<uint64_t> uses, std::function<void()> work, std::function<void()> when_waited_for) {
    {
        const Lock lock(state.mutex);
        state.in_use.insert(uses.begin(), uses.end());
    }
    const std::lock_guard<std::mutex> lock(mutex_);
    work_.push_back(std::move(work));
    effects_.emplace_back([uses = std::move(uses), effect = std::move(when_waited_for)] {
        effect();
        const Lock lock(state.mutex);
        for (const uint64_t address : uses) state.in_use.erase(state.in_use.find(address));
    });
    ++queued_;
    changed_.notify_all();
}

void require_no_capture(const std::string& call) { require(captures_of_this_thread == 0, call + " during a capture"); }

void wait_for_whole_device() {
    log("device-wide wait");
    const Lock lock(state.mutex);
    for (void* stream : state.streams) static_cast<Stream*>(stream)->invalidate_capture();
}

bool Stream::submit(Operation operation) {
    if (!is_capturing_) {
        // What it takes the host to make the call, which a graph saves.
        spend(0.01);
        return operation(*this);
    }
    recorded_.push_back(std::move(operation));
    return true;
}

void Stream::begin_capture() {
    require(!is_capturing_, "a capture within a capture");
    is_capturing_ = is_capture_valid_ = true;
    ++captures_of_this_thread;
}

bool Stream::end_capture(std::vector<Operation>& recorded) {
    require(is_capturing_ && captures_of_this_thread > 0, "ending a capture that this thread has not begun");
    is_capturing_ = false;
    --captures_of_this_thread;
    recorded = std::exchange(recorded_, {});
    return is_capture_valid_;
}

uint64_t Stream::queued() {
    const std::lock_guard<std::mutex> lock(mutex_);
    return queued_;
}

void Stream::wait_until(uint64_t count) {
    std::unique_lock<std::mutex> lock(mutex_);
    changed_.wait(lock, [&] { return finished_ >= count; });
    downloads.clear();
    has_host_function = false;
    for (; waited_for_ < count; ++waited_for_) {
        effects_.front()();
        effects_.pop_front();
    }
}

void Stream::serve() {
    pthread_setname_np(pthread_self(), "stand-in gpu");
    std::unique_lock<std::mutex> lock(mutex_);
    while (true) {
        changed_.wait(lock, [&] { return closing_ || !work_.empty(); });
        if (closing_) return;
        const std::function<void()> work = std::move(work_.front());
        work_.pop_front();
        lock.unlock();
        work();
        lock.lock();
        ++finished_;
        changed_.notify_all();
    }
}

}  // namespace standin

// For the GStreamer plugin, which also runs where this library is not loaded, and so looks it up by name.
extern "C" void standin_spend(double milliseconds) { standin::spend(milliseconds); }
