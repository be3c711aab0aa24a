// An engine's work on the stand-in driver, with every check and fault that sharing its insides allows.

#include "execution.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <set>
#include <utility>

#include "core.h"

namespace standin {
namespace {

// Marks a scratch block as busy from an enqueue until the device has finished it.
void hold_scratch(uint64_t block, bool busy) {
    static std::mutex mutex;
    static std::set<uint64_t> held;
    const std::lock_guard<std::mutex> lock(mutex);
    require(busy ? held.insert(block).second : held.erase(block) == 1, "two engines in one scratch block at once");
}

std::string thread_name() {
    char own[16] = "";
    pthread_getname_np(pthread_self(), own, sizeof own);
    return own;
}

// Warming up goes by time, so only what comes after it can be counted.
bool is_due_in_a_turn(const std::string& fault) { return thread_name().rfind("model ", 0) == 0 && fault_is_due(fault); }

bool is_broken_on_this_thread() {
    std::ifstream file(variable("STANDIN_BROKEN"));
    std::string named;
    return std::getline(file, named) && named == thread_name();
}

// The first inference that is due to stall lasts until 100 others have overtaken it, or none has for a second.
void stall_once() {
    static std::atomic<int> arrivals{0};
    if (arrivals++ != 0) return;
    for (int seen = 0; seen != arrivals && arrivals <= 100; sleep(1)) seen = arrivals;
}

// A Jetson's governor. The clock starts at its lowest, rises by a third of the highest for every 50 ms
// of work, and is back at its lowest after half a second with none.
void wait_as_the_clock_demands(const void* stream) {
    using Clock = std::chrono::steady_clock;
    using Milliseconds = std::chrono::duration<double, std::milli>;
    constexpr int kLowestMhz = 114, kHighestMhz = 1300;
    static std::mutex mutex;
    static Clock::time_point last_work;
    static Milliseconds busy;
    if (variable("STANDIN_GOVERNOR").empty()) return;
    const std::lock_guard<std::mutex> lock(mutex);
    if (Clock::now() - last_work > Milliseconds(500)) busy = {};
    const int mhz = std::min(kHighestMhz, kLowestMhz + static_cast<int>(busy.count() / 50) * (kHighestMhz / 3));
    const Milliseconds cost(std::stod(variable("STANDIN_GOVERNOR")) * kHighestMhz / mhz);
    log("clock", stream, std::to_string(mhz));
    std::this_thread::sleep_for(cost);
    busy += cost;
    last_work = Clock::now();
}

// Shared with the graphs that were captured from it.
struct State {
    Execution::Compute compute;
    bool is_queued = false, is_released = false;
};

bool launch(const std::shared_ptr<State>& state, const Bindings& bindings, Stream& stream) {
    require(!state->is_released, "a graph was launched after its context was released");
    if (is_broken_on_this_thread()) return false;
    require(!std::exchange(state->is_queued, true), "a context was enqueued again before its work was waited for");
    std::vector<char*> memory;
    for (size_t index = 0; index < bindings.ports.size(); ++index) {
        const Port& port = bindings.ports[index];
        memory.push_back(device_bytes(bindings.addresses[index], port.bytes(), "the tensor " + port.name));
    }
    device_bytes(bindings.scratch, bindings.scratch_bytes, "the scratch block");
    hold_scratch(bindings.scratch, true);
    log("enqueue", &stream, "scratch=" + std::to_string(bindings.scratch));
    spend(0.05 * static_cast<double>(bindings.layers));
    std::vector<uint64_t> uses = bindings.addresses;
    uses.push_back(bindings.scratch);
    const bool hangs = is_due_in_a_turn("hang") || fault_is_due("hang-at-start");
    const bool stalls = is_due_in_a_turn("stall"), faults = is_due_in_a_turn("sticky");
    const auto work = [=, handle = &stream] {
        if (hangs) {
            log("hanging", handle);
            while (true) pause();
        }
        if (stalls) stall_once();
        if (faults) sticky_error() = 700;
        wait_as_the_clock_demands(handle);
        state->compute(bindings.ports, memory);
        log("engine finished", handle);
        hold_scratch(bindings.scratch, false);
    };
    stream.queue(uses, work, [state] { state->is_queued = false; });
    return true;
}

struct OnStandin final : Execution {
    ~OnStandin() override { state->is_released = true; }
    bool is_running() const override { return state->is_queued; }

    std::string enqueue(const Bindings& bindings, void* handle) override {
        Stream& stream = Stream::of(handle, "enqueue");
        if (!stream.is_capturing()) {
            log("launch layers", handle);
            spend(0.02 * static_cast<double>(bindings.layers));
            has_run = true;
        } else if (!has_run || bindings.synchronises) {
            stream.invalidate_capture();
            return "Cuda Runtime (operation not permitted when stream is capturing)";
        } else if (fault_lasts("device-wide-wait")) {
            std::thread(wait_for_whole_device).join();
            return "Cuda Runtime (operation failed due to a previous error during capture)";
        }
        const bool is_queued =
            stream.submit([state = state, bindings](Stream& on) { return launch(state, bindings, on); });
        return is_queued ? "" : "Plugin enqueue failed";
    }

    std::shared_ptr<State> state = std::make_shared<State>();
    bool has_run = false;
};

}  // namespace

std::unique_ptr<Execution> Execution::create(Compute compute) {
    auto execution = std::make_unique<OnStandin>();
    execution->state->compute = std::move(compute);
    return execution;
}

const void* current_context(const std::string& call) {
    require_context(call);
    return current;
}

}  // namespace standin
