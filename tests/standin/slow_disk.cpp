// For LD_PRELOAD: each sync takes as many milliseconds as the file STANDIN_SYNC_MS_FILE says at that moment,
// as on a slow memory card.

#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

namespace {

void wait_for_the_card() {
    const char* path = std::getenv("STANDIN_SYNC_MS_FILE");
    long milliseconds = 0;
    if (path != nullptr) std::ifstream(path) >> milliseconds;
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

}  // namespace

extern "C" {

int fsync(int descriptor) {
    wait_for_the_card();
    return static_cast<int>(syscall(SYS_fsync, descriptor));
}

int fdatasync(int descriptor) {
    wait_for_the_card();
    return static_cast<int>(syscall(SYS_fdatasync, descriptor));
}

}  // extern "C"
