// tasuki inside a C or C++ program. Build with `pkg-config --cflags --libs tasuki`. The manual is docs/c.md.
//
// Ownership. The library reads an argument only during the call, and keeps no pointer to it. What tasuki_inputs,
// tasuki_infer and tasuki_receive give belongs to the caller, who releases it with tasuki_free. It stays valid after
// tasuki_stop. The text of tasuki_error belongs to the library.
//
// Threads. Any thread may make any call at any time, and that includes tasuki_stop while other threads are in calls.
// The calls take locks and allocate, so a signal handler must make none.
//
// Errors. A call that returns an int gives TASUKI_OK or a kind of error. A null pointer or a wrong size is
// TASUKI_INVALID, and a fault within the library is TASUKI_FAILED. Names and messages are UTF-8.
//
// The process. The library installs no signal handler. It has threads of its own, so it stays loaded after dlclose,
// and must not be used in a child after fork.
#ifndef TASUKI_H
#define TASUKI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// A running appliance. A handle is a number that is never used again, so a call with a stopped one is safe.
typedef struct tasuki tasuki_t;

// How a call has ended.
enum {
    TASUKI_OK = 0,
    // A setting, a file or an argument is wrong. The same call will fail again.
    TASUKI_INVALID = 1,
    // The model's queue is full, its turn did not come in time, or it is paused. A later call may work.
    TASUKI_BUSY = 2,
    // The machine or the model is at fault. If the appliance has ended of it, every later call says so too.
    TASUKI_FAILED = 3,
    // The appliance has been stopped.
    TASUKI_STOPPED = 4
};

// The types of a tensor's values: float, int64_t, int32_t and uint8_t.
enum { TASUKI_FLOAT32 = 1, TASUKI_INT64 = 2, TASUKI_INT32 = 3, TASUKI_UINT8 = 4 };

// One input or output of a model.
typedef struct {
    const char* name;      // As in the model's file.
    int type;              // One of the types above.
    size_t rank;           // The number of axes.
    const int64_t* shape;  // The extent of each axis.
    const void* data;      // The values, row after row, with no padding, and aligned for their type.
    size_t size;           // The size of `data` in bytes.
} tasuki_tensor_t;

// Loads the models of a configuration file, and starts its cameras, MQTT and HTTP. Returns NULL on failure.
// At the first start, the installed `tasuki` program builds the engines as a child. On a TX2 that can take an hour.
tasuki_t* tasuki_start(const char* config_file);

// The message of this thread's last failed call. It is never NULL, and is valid until this thread's next call fails.
const char* tasuki_error(void);

// How this thread's last call ended, not counting tasuki_error, tasuki_error_kind and tasuki_free.
// It is TASUKI_OK if that call did not fail, as when tasuki_receive only timed out.
int tasuki_error_kind(void);

// Hands in a frame, whose time is now, for a camera whose source is "push://". The pixels are copied before it returns.
// It does not wait for the models, unless the camera has `realtime = false`.
//
// `format` is "rgb", "bgr", "rgba", "bgra", "grey" (or "gray"), "nv12", "i420", "yuyv" or "uyvy".
// `stride` is the number of bytes from one row to the next, or 0 if rows have no padding. Nothing after the last
// pixel is read, so the frame may be a part of a larger picture.
// The chroma follows the luma's stride * height bytes, and has half as many rows, rounded up. The stride of its one
// plane in "nv12" is the luma's, made even. That of its two planes in "i420" is half of the luma's, rounded up.
int tasuki_push(tasuki_t* appliance, const char* camera, const void* pixels, const char* format, int width, int height,
                int stride);

// As tasuki_push, with the time that the frame's results will carry, in microseconds since 1970.
int tasuki_push_at(tasuki_t* appliance, const char* camera, const void* pixels, const char* format, int width,
                   int height, int stride, int64_t time_us);

// Gives the name, type, shape and size of each input of a served model, with `data` NULL. A simulated model has none.
// `*inputs` is one block, for tasuki_free. The caller may set each `data`, and pass the block to tasuki_infer.
int tasuki_inputs(tasuki_t* appliance, const char* model, tasuki_tensor_t** inputs, size_t* count);

// Waits for the turn of a model that has a `serve` table, and runs it once.
//
// Inputs go by name. TASUKI_FLOAT32 serves float32 and float16 inputs. Any integer type serves integer and boolean
// inputs, as long as the values are within the input's range.
// Outputs are TASUKI_FLOAT32 or TASUKI_INT64. `*outputs` is one block with their names, shapes and data, for
// tasuki_free. After an error it is NULL, and `*output_count` is 0.
int tasuki_infer(tasuki_t* appliance, const char* model, const tasuki_tensor_t* inputs, size_t input_count,
                 tasuki_tensor_t** outputs, size_t* output_count);

// Returns the next result or event, for tasuki_free. It is JSON as on MQTT, or {"type":"dropped","count":N} in place of
// messages that were not received in time. Each message goes to one caller.
// Returns NULL after a time-out or an error, which tasuki_error_kind tells apart. A negative timeout waits for ever.
char* tasuki_receive(tasuki_t* appliance, int timeout_ms);

// Goes on with another configuration, as a reload does. After an error, all is as it was.
// Keys that take a restart are not applied. The log and the `reloaded` event name them.
int tasuki_apply(tasuki_t* appliance, const char* config_file);

// Finishes the pushed frames, stops the appliance, and says whether all was stored. The last messages can still be
// received, after which tasuki_receive gives NULL with TASUKI_STOPPED. The handle still needs tasuki_stop.
int tasuki_finish(tasuki_t* appliance);

// Finishes if need be, and releases the handle. Calls that other threads are in end with TASUKI_STOPPED, and so does
// any later call with this handle. NULL is allowed.
void tasuki_stop(tasuki_t* appliance);

// Releases what tasuki_inputs, tasuki_infer or tasuki_receive gave. NULL is allowed.
void tasuki_free(void* block);

#ifdef __cplusplus
}
#endif

#endif  // TASUKI_H
