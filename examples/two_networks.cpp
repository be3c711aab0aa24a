// Two networks in one process, each called from a thread of its own at a steady 10 FPS:
//
//     g++ two_networks.cpp $(pkg-config --cflags --libs tasuki) -pthread
//     ./a.out two_networks.toml [SECONDS]

#include <tasuki.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kPeriod(100);

// Runs the model once for each tick of its clock, and prints the rate that it had. Returns false after an error.
bool run_network(tasuki_t* appliance, const char* model, std::chrono::seconds duration) {
    tasuki_tensor_t* inputs = nullptr;
    size_t input_count = 0;
    if (tasuki_inputs(appliance, model, &inputs, &input_count) != TASUKI_OK) {
        std::fprintf(stderr, "%s: %s\n", model, tasuki_error());
        return false;
    }
    std::vector<std::vector<char>> buffers(input_count);
    for (size_t index = 0; index < input_count; ++index) {
        buffers[index].resize(inputs[index].size);
        inputs[index].data = buffers[index].data();
    }

    int results = 0;
    const Clock::time_point end = Clock::now() + duration;
    // The ticks are fixed times, so one late answer does not delay all the later ones.
    for (Clock::time_point tick = end - duration; tick < end && Clock::now() < end; tick += kPeriod) {
        std::this_thread::sleep_until(tick);
        // Your preprocessing fills the buffers here.
        tasuki_tensor_t* outputs = nullptr;
        size_t output_count = 0;
        if (tasuki_infer(appliance, model, inputs, input_count, &outputs, &output_count) != TASUKI_OK) {
            std::fprintf(stderr, "%s: %s\n", model, tasuki_error());
            tasuki_free(inputs);
            return false;
        }
        // Your post-processing reads the outputs here.
        tasuki_free(outputs);
        ++results;
    }
    tasuki_free(inputs);

    const int ticks = static_cast<int>(duration / kPeriod);
    const double fps = results / std::chrono::duration<double>(duration).count();
    std::printf("%s: %d results for %d ticks, %.1f FPS\n", model, results, ticks, fps);
    return true;
}

}  // namespace

int main(int argc, char** argv) {
    const std::chrono::seconds duration(argc == 3 ? std::atoi(argv[2]) : 10);
    if (argc < 2 || argc > 3 || duration.count() <= 0) {
        std::fprintf(stderr, "usage: %s CONFIG [SECONDS]\n", argv[0]);
        return 2;
    }
    tasuki_t* appliance = tasuki_start(argv[1]);
    if (appliance == nullptr) {
        std::fprintf(stderr, "%s\n", tasuki_error());
        return 1;
    }

    std::future<bool> large = std::async(std::launch::async, run_network, appliance, "large", duration);
    std::future<bool> small = std::async(std::launch::async, run_network, appliance, "small", duration);
    const bool large_has_run = large.get();
    const bool small_has_run = small.get();

    tasuki_stop(appliance);
    return large_has_run && small_has_run ? 0 : 1;
}
