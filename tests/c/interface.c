// Makes every call of tasuki.h, rightly and wrongly. It exits with 1 and the line of the first check that fails.
// Usage: interface FOLDER, where write_models.py has filled that folder. It writes its configurations and state there.
#define _POSIX_C_SOURCE 200809L

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tasuki.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(condition) check((condition), #condition, __LINE__)
// The call must return that kind, and leave it as this thread's.
#define CHECK_KIND(kind, call) check((call) == (kind) && tasuki_error_kind() == (kind), #call " is " #kind, __LINE__)
// The same for a call that returns a pointer.
#define CHECK_NULL(kind, call) check((call) == NULL && tasuki_error_kind() == (kind), #call " is " #kind, __LINE__)

// Only a failing test waits this long.
enum { TIMEOUT_MS = 60000 };
static const char NOT_UTF8[] = "\xff\xfe";
static const uint8_t BLACK[4 * 4 * 4];

static void check(bool holds, const char* text, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: expected that %s\nThe last call's kind is %d, and the last error is: %s\n", __FILE__, line,
            text, tasuki_error_kind(), tasuki_error());
    // `exit` would run destructors under the appliance's threads.
    _exit(1);
}

static bool contains(const char* text, const char* part) { return strstr(text, part) != NULL; }

// Writes the usual configuration with more lines at its end, and returns its path.
static const char* configuration(const char* more) {
    FILE* file = fopen("tasuki.toml", "w");
    CHECK(file != NULL);
    fputs(
        "state_dir = 'state'\n"
        "http.listen = 'off'\n"
        "runtime = { backend = 'cpu', threads = 1 }\n"
        "cameras.door = { source = 'push://', realtime = false }\n"
        "models.colour = { file = 'small.onnx', decoder = 'raw', std = 1, resize = 'stretch' }\n"
        "models.sums = { file = 'sums.onnx', camera = [], serve = {} }\n"
        "models.simulated = { sim_ms = 10, camera = [], serve = { queue = 1 } }\n",
        file);
    fputs(more, file);
    CHECK(fclose(file) == 0);
    return "tasuki.toml";
}

static tasuki_t* start(void) {
    tasuki_t* appliance = tasuki_start(configuration(""));
    CHECK(appliance != NULL && tasuki_error_kind() == TASUKI_OK);
    return appliance;
}

// Skips messages until one contains `part`, and returns that one.
static char* receive_with(tasuki_t* appliance, const char* part) {
    while (true) {
        char* message = tasuki_receive(appliance, TIMEOUT_MS);
        CHECK(message != NULL && tasuki_error_kind() == TASUKI_OK);
        if (contains(message, part)) return message;
        tasuki_free(message);
    }
}

// Returns how the call ended, and checks that an error leaves no outputs.
static int try_infer(tasuki_t* appliance, const char* model, const tasuki_tensor_t* inputs, size_t input_count) {
    tasuki_tensor_t stale;
    tasuki_tensor_t* outputs = &stale;
    size_t count = 99;
    const int kind = tasuki_infer(appliance, model, inputs, input_count, &outputs, &count);
    CHECK(kind == TASUKI_OK || (outputs == NULL && count == 0));
    tasuki_free(outputs);
    return kind;
}

static void check_that_calls_give(int kind, tasuki_t* appliance) {
    tasuki_tensor_t* inputs = NULL;
    size_t count = 0;
    CHECK_KIND(kind, tasuki_push(appliance, "door", BLACK, "rgb", 4, 4, 0));
    CHECK_KIND(kind, tasuki_push_at(appliance, "door", BLACK, "rgb", 4, 4, 0, 0));
    CHECK_KIND(kind, tasuki_inputs(appliance, "sums", &inputs, &count));
    CHECK_KIND(kind, try_infer(appliance, "simulated", NULL, 0));
    CHECK_KIND(kind, tasuki_apply(appliance, configuration("")));
    CHECK_NULL(kind, tasuki_receive(appliance, -1));
}

static void test_without_an_appliance(void) {
    CHECK(tasuki_error() != NULL && tasuki_error_kind() == TASUKI_OK);
    CHECK_NULL(TASUKI_INVALID, tasuki_start(NULL));
    CHECK_NULL(TASUKI_INVALID, tasuki_start(""));
    CHECK_NULL(TASUKI_INVALID, tasuki_start(NOT_UTF8));
    CHECK_NULL(TASUKI_INVALID, tasuki_start("absent.toml"));
    CHECK(contains(tasuki_error(), "absent.toml"));
    CHECK_NULL(TASUKI_INVALID, tasuki_start(configuration("nmae = 'gate'")));
    CHECK(contains(tasuki_error(), "nmae"));
    // A message that quotes a zero byte must still be a whole C string.
    CHECK_NULL(TASUKI_INVALID, tasuki_start(configuration("models.m = { file = \"a\\u0000b.onnx\" }")));
    CHECK(contains(tasuki_error(), "b.onnx"));

    check_that_calls_give(TASUKI_INVALID, NULL);
    CHECK_KIND(TASUKI_INVALID, tasuki_finish(NULL));
    tasuki_free(NULL);
    CHECK(tasuki_error_kind() == TASUKI_INVALID);
    tasuki_stop(NULL);
    CHECK(tasuki_error_kind() == TASUKI_OK);
}

static void test_that_no_signal_is_caught(void) {
    const int signals[] = {SIGHUP, SIGINT, SIGTERM, SIGCHLD, SIGPIPE};
    for (size_t index = 0; index < COUNT(signals); ++index) {
        struct sigaction action;
        CHECK(sigaction(signals[index], NULL, &action) == 0);
        // Whoever started this program may have it ignore some.
        CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}

static void* fail_in_another_way(void* appliance) {
    CHECK(tasuki_error_kind() == TASUKI_OK && !contains(tasuki_error(), "garden"));
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "nobody", NULL, 0));
    CHECK(contains(tasuki_error(), "is served"));
    return NULL;
}

static void test_that_each_thread_keeps_its_own_error(tasuki_t* appliance) {
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "garden", BLACK, "rgb", 4, 4, 0));
    const char* error = tasuki_error();
    CHECK_KIND(TASUKI_OK, try_infer(appliance, "simulated", NULL, 0));
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fail_in_another_way, appliance) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(tasuki_error_kind() == TASUKI_OK && contains(error, "garden") && contains(tasuki_error(), "garden"));
}

// Each row of a plane repeats `pattern` for `row_bytes`.
typedef struct {
    const char* pattern;
    size_t row_bytes;
    size_t rows;
    size_t stride;
} Plane;

// A frame of one colour. Planes that its format lacks have no rows.
typedef struct {
    const char* format;
    int width;
    int height;
    int stride;
    Plane planes[3];
    double rgb[3];
} Frame;

// The block ends with the last pixel, as a part of a larger picture may. AddressSanitizer objects to a copy of more.
static char* draw(const Frame* frame) {
    enum { MAX_BYTES = 1024 };
    char canvas[MAX_BYTES];
    // Padding that is taken for pixels changes the colour.
    memset(canvas, 0xff, sizeof canvas);
    size_t row_start = 0;
    size_t end = 0;
    for (size_t index = 0; index < COUNT(frame->planes); ++index) {
        const Plane* plane = &frame->planes[index];
        for (size_t row = 0; row < plane->rows; ++row) {
            for (size_t byte = 0; byte < plane->row_bytes; ++byte) {
                canvas[row_start + byte] = plane->pattern[byte % strlen(plane->pattern)];
            }
            end = row_start + plane->row_bytes;
            row_start += plane->stride;
        }
    }
    CHECK(end > 0);
    char* pixels = malloc(end);
    CHECK(pixels != NULL);
    return memcpy(pixels, canvas, end);
}

// One colour in RGB, and in BT.601's YUV.
#define R "\xc8"
#define G "\x64"
#define B "\x32"
#define Y "\x7b"
#define U "\x5b"
#define V "\xaf"
#define ORANGE \
    { 200, 100, 50 }

static void test_formats_and_strides(tasuki_t* appliance) {
    const Frame frames[] = {
        {"rgb", 6, 4, 0, {{R G B, 18, 4, 18}}, ORANGE},
        {"rgb", 6, 4, 18, {{R G B, 18, 4, 18}}, ORANGE},
        {"rgb", 5, 3, 32, {{R G B, 15, 3, 32}}, ORANGE},
        {"bgr", 6, 4, 0, {{B G R, 18, 4, 18}}, ORANGE},
        {"bgr", 1, 1, 4, {{B G R, 3, 1, 4}}, ORANGE},
        {"rgba", 6, 4, 0, {{R G B "\x01", 24, 4, 24}}, ORANGE},
        {"bgra", 6, 4, 40, {{B G R "\x01", 24, 4, 40}}, ORANGE},
        {"grey", 6, 4, 0, {{G, 6, 4, 6}}, {100, 100, 100}},
        {"gray", 6, 4, 9, {{B, 6, 4, 9}}, {50, 50, 50}},
        {"nv12", 6, 4, 0, {{Y, 6, 4, 6}, {U V, 6, 2, 6}}, ORANGE},
        {"nv12", 5, 3, 0, {{Y, 5, 3, 5}, {U V, 6, 2, 6}}, ORANGE},
        {"nv12", 6, 4, 11, {{Y, 6, 4, 11}, {U V, 6, 2, 12}}, ORANGE},
        {"i420", 6, 4, 0, {{Y, 6, 4, 6}, {U, 3, 2, 3}, {V, 3, 2, 3}}, ORANGE},
        {"i420", 5, 3, 0, {{Y, 5, 3, 5}, {U, 3, 2, 3}, {V, 3, 2, 3}}, ORANGE},
        {"i420", 6, 4, 11, {{Y, 6, 4, 11}, {U, 3, 2, 6}, {V, 3, 2, 6}}, ORANGE},
        {"yuyv", 6, 4, 0, {{Y U Y V, 12, 4, 12}}, ORANGE},
        {"uyvy", 6, 4, 20, {{U Y V Y, 12, 4, 20}}, ORANGE},
    };
    for (size_t index = 0; index < COUNT(frames); ++index) {
        const Frame* frame = &frames[index];
        // A failing check's line would not say which frame it was.
        fprintf(stderr, "pushing %s, %d x %d, stride %d\n", frame->format, frame->width, frame->height, frame->stride);
        char* pixels = draw(frame);
        CHECK_KIND(TASUKI_OK,
                   tasuki_push(appliance, "door", pixels, frame->format, frame->width, frame->height, frame->stride));
        free(pixels);

        char* result = receive_with(appliance, "\"values\":[");
        char size[64];
        snprintf(size, sizeof size, "\"width\":%d,\"height\":%d,", frame->width, frame->height);
        CHECK(contains(result, size) && contains(result, "\"camera\":\"door\""));
        double mean[3];
        CHECK(sscanf(strstr(result, "\"values\":["), "\"values\":[%lf,%lf,%lf]", &mean[0], &mean[1], &mean[2]) == 3);
        for (size_t channel = 0; channel < 3; ++channel) {
            CHECK(mean[channel] > frame->rgb[channel] - 3 && mean[channel] < frame->rgb[channel] + 3);
        }
        tasuki_free(result);
    }
}

static void test_times(tasuki_t* appliance) {
    CHECK_KIND(TASUKI_OK, tasuki_push_at(appliance, "door", BLACK, "rgb", 4, 4, 0, INT64_C(1700000000123000)));
    char* result = receive_with(appliance, "\"type\":\"result\"");
    CHECK(contains(result, "\"time\":\"2023-11-14T22:13:20.123Z\""));
    tasuki_free(result);
    CHECK_KIND(TASUKI_INVALID, tasuki_push_at(appliance, "door", BLACK, "rgb", 4, 4, 0, -1));
    CHECK_KIND(TASUKI_INVALID, tasuki_push_at(appliance, "door", BLACK, "rgb", 4, 4, 0, INT64_MIN));
    CHECK_KIND(TASUKI_INVALID, tasuki_push_at(appliance, "door", BLACK, "rgb", 4, 4, 0, INT64_MAX));
}

static void test_wrong_frames(tasuki_t* appliance) {
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, NULL, BLACK, "rgb", 4, 4, 0));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, NOT_UTF8, BLACK, "rgb", 4, 4, 0));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", NULL, "rgb", 4, 4, 0));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, NULL, 4, 4, 0));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, NOT_UTF8, 4, 4, 0));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, "cmyk", 4, 4, 0));
    CHECK(contains(tasuki_error(), "cmyk"));

    const int sides[] = {0, -1, 8193, INT_MAX, INT_MIN};
    for (size_t index = 0; index < COUNT(sides); ++index) {
        CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, "rgb", sides[index], 4, 0));
        CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, "nv12", 4, sides[index], 0));
    }
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, "rgb", 4, 4, -12));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, "rgb", 4, 4, 11));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, "bgra", 4, 4, 15));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, "yuyv", 4, 4, 7));
    CHECK_KIND(TASUKI_INVALID, tasuki_push(appliance, "door", BLACK, "i420", 4, 4, 3));

    // None of them has a result, and a time-out is no error.
    char* message = NULL;
    while ((message = tasuki_receive(appliance, 50)) != NULL) {
        CHECK(contains(message, "\"type\":\"event\""));
        tasuki_free(message);
    }
    CHECK(tasuki_error_kind() == TASUKI_OK);
}

// The inputs of the model `sums`, in its own order.
enum { FLOATS, HALVES, LONGS, INTS, BYTES, FLAGS, INPUT_COUNT };
static const int64_t SHAPE[] = {1, 3};
static const float FLOAT_VALUES[] = {0.5F, -2, 1000};
static const int64_t LONG_VALUES[] = {-100000, 0, 100000};
static const int32_t INT_VALUES[] = {10, 20, -30};
static const uint8_t BYTE_VALUES[] = {0, 7, 255};
static const uint8_t FLAG_VALUES[] = {1, 0, 1};
static const tasuki_tensor_t INPUTS[INPUT_COUNT] = {
    {"floats", TASUKI_FLOAT32, 2, SHAPE, FLOAT_VALUES, sizeof FLOAT_VALUES},
    {"halves", TASUKI_FLOAT32, 2, SHAPE, FLOAT_VALUES, sizeof FLOAT_VALUES},
    {"longs", TASUKI_INT64, 2, SHAPE, LONG_VALUES, sizeof LONG_VALUES},
    {"ints", TASUKI_INT32, 2, SHAPE, INT_VALUES, sizeof INT_VALUES},
    {"bytes", TASUKI_UINT8, 2, SHAPE, BYTE_VALUES, sizeof BYTE_VALUES},
    {"flags", TASUKI_UINT8, 2, SHAPE, FLAG_VALUES, sizeof FLAG_VALUES},
};

static bool describes(const tasuki_tensor_t* tensor, const char* name, int type, size_t size) {
    const bool has_the_shape = tensor->rank == 2 && tensor->shape[0] == 1 && tensor->shape[1] == 3;
    return strcmp(tensor->name, name) == 0 && tensor->type == type && tensor->size == size && has_the_shape;
}

static void check_outputs(const tasuki_tensor_t* outputs) {
    CHECK(describes(&outputs[0], "float_sum", TASUKI_FLOAT32, 3 * sizeof(float)));
    CHECK(describes(&outputs[1], "integer_sum", TASUKI_INT64, 3 * sizeof(int64_t)));
    // The integers follow an odd number of floats.
    CHECK((uintptr_t)outputs[0].data % sizeof(float) == 0 && (uintptr_t)outputs[1].data % sizeof(int64_t) == 0);
    const float* floats = outputs[0].data;
    const int64_t* integers = outputs[1].data;
    CHECK(floats[0] == 1 && floats[1] == -4 && floats[2] == 2000);
    CHECK(integers[0] == -99989 && integers[1] == 27 && integers[2] == 100226);
}

// Returns the outputs, once it has checked them. The inputs must have the values of INPUTS.
static tasuki_tensor_t* infer_sums(tasuki_t* appliance, const tasuki_tensor_t* inputs) {
    tasuki_tensor_t* outputs = NULL;
    size_t count = 0;
    CHECK_KIND(TASUKI_OK, tasuki_infer(appliance, "sums", inputs, INPUT_COUNT, &outputs, &count));
    CHECK(count == 2);
    check_outputs(outputs);
    return outputs;
}

static void test_described_inputs(tasuki_t* appliance) {
    tasuki_tensor_t* inputs = NULL;
    size_t count = 0;
    CHECK_KIND(TASUKI_OK, tasuki_inputs(appliance, "sums", &inputs, &count));
    CHECK(count == INPUT_COUNT);
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "sums", inputs, count));
    for (size_t index = 0; index < count; ++index) {
        const tasuki_tensor_t* expected = &INPUTS[index];
        CHECK(describes(&inputs[index], expected->name, expected->type, expected->size) && inputs[index].data == NULL);
        inputs[index].data = expected->data;
    }
    tasuki_free(infer_sums(appliance, inputs));
    tasuki_free(inputs);

    CHECK_KIND(TASUKI_OK, tasuki_inputs(appliance, "simulated", &inputs, &count));
    CHECK(count == 0);
    tasuki_free(inputs);

    CHECK_KIND(TASUKI_INVALID, tasuki_inputs(appliance, NULL, &inputs, &count));
    CHECK_KIND(TASUKI_INVALID, tasuki_inputs(appliance, NOT_UTF8, &inputs, &count));
    CHECK_KIND(TASUKI_INVALID, tasuki_inputs(appliance, "colour", &inputs, &count));
    CHECK_KIND(TASUKI_INVALID, tasuki_inputs(appliance, "sums", NULL, &count));
    CHECK_KIND(TASUKI_INVALID, tasuki_inputs(appliance, "sums", &inputs, NULL));
}

static void test_inputs_in_another_order_and_other_types(tasuki_t* appliance) {
    const int32_t narrow_longs[] = {-100000, 0, 100000};
    const int64_t wide_bytes[] = {0, 7, 255};
    const int32_t wide_flags[] = {1, 0, 1};
    const tasuki_tensor_t inputs[INPUT_COUNT] = {
        {"flags", TASUKI_INT32, 2, SHAPE, wide_flags, sizeof wide_flags},
        {"bytes", TASUKI_INT64, 2, SHAPE, wide_bytes, sizeof wide_bytes},
        INPUTS[INTS],
        {"longs", TASUKI_INT32, 2, SHAPE, narrow_longs, sizeof narrow_longs},
        INPUTS[HALVES],
        INPUTS[FLOATS],
    };
    tasuki_free(infer_sums(appliance, inputs));
}

// The right inputs must be refused once one field of one of them has that value.
#define CHECK_REFUSED(input, field, value)                                                                      \
    do {                                                                                                        \
        tasuki_tensor_t changed[INPUT_COUNT];                                                                   \
        memcpy(changed, INPUTS, sizeof changed);                                                                \
        changed[input].field = (value);                                                                         \
        check(try_infer(appliance, "sums", changed, INPUT_COUNT) == TASUKI_INVALID, "it is refused", __LINE__); \
    } while (false)

static void test_wrong_tensors(tasuki_t* appliance) {
    const int64_t transposed[] = {3, 1};
    const int64_t negative[] = {-1, -3};
    const int64_t overflowing[] = {INT64_MAX, INT64_MAX};
    CHECK_REFUSED(FLOATS, name, NULL);
    CHECK_REFUSED(FLOATS, name, NOT_UTF8);
    CHECK_REFUSED(FLOATS, name, "doubles");
    CHECK_REFUSED(FLOATS, name, "halves");
    CHECK_REFUSED(FLOATS, type, 0);
    CHECK_REFUSED(FLOATS, type, 5);
    CHECK_REFUSED(FLOATS, type, TASUKI_INT32);
    CHECK_REFUSED(INTS, type, TASUKI_FLOAT32);
    CHECK_REFUSED(LONGS, type, TASUKI_INT32);
    CHECK_REFUSED(FLOATS, rank, 0);
    CHECK_REFUSED(FLOATS, rank, 1);
    CHECK_REFUSED(FLOATS, rank, SIZE_MAX);
    CHECK_REFUSED(FLOATS, shape, NULL);
    CHECK_REFUSED(FLOATS, shape, transposed);
    CHECK_REFUSED(FLOATS, shape, negative);
    CHECK_REFUSED(FLOATS, shape, overflowing);
    CHECK_REFUSED(FLOATS, data, NULL);
    CHECK_REFUSED(FLOATS, data, (const char*)LONG_VALUES + 1);
    CHECK_REFUSED(FLOATS, size, 0);
    CHECK_REFUSED(FLOATS, size, 3);
    CHECK_REFUSED(FLOATS, size, sizeof FLOAT_VALUES + 1);
    CHECK_REFUSED(FLOATS, size, 2 * sizeof FLOAT_VALUES);
    CHECK_REFUSED(FLOATS, size, SIZE_MAX);
    CHECK_REFUSED(FLAGS, data, BYTE_VALUES);

    tasuki_tensor_t inputs[INPUT_COUNT + 1];
    memcpy(inputs, INPUTS, sizeof INPUTS);
    inputs[INPUT_COUNT] = INPUTS[FLOATS];
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "sums", inputs, INPUT_COUNT + 1));
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "sums", inputs, INPUT_COUNT - 1));
    CHECK(contains(tasuki_error(), "flags"));
    inputs[BYTES] = (tasuki_tensor_t){"bytes", TASUKI_INT32, 2, SHAPE, INT_VALUES, sizeof INT_VALUES};
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "sums", inputs, INPUT_COUNT));
    CHECK(contains(tasuki_error(), "-30"));
}

static void test_wrong_requests(tasuki_t* appliance) {
    tasuki_tensor_t* outputs = NULL;
    size_t count = 0;
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, NULL, INPUTS, INPUT_COUNT));
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, NOT_UTF8, INPUTS, INPUT_COUNT));
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "colour", INPUTS, INPUT_COUNT));
    CHECK(contains(tasuki_error(), "serve"));
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "sums", NULL, 0));
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "sums", NULL, INPUT_COUNT));
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "sums", INPUTS, SIZE_MAX));
    CHECK_KIND(TASUKI_INVALID, tasuki_infer(appliance, "sums", INPUTS, INPUT_COUNT, NULL, &count));
    CHECK_KIND(TASUKI_INVALID, tasuki_infer(appliance, "sums", INPUTS, INPUT_COUNT, &outputs, NULL));
    CHECK(outputs == NULL);
}

#define ADDED_MODEL "models.added = { sim_ms = 1, camera = [], serve = {} }\n"

static void test_apply(tasuki_t* appliance) {
    CHECK_KIND(TASUKI_INVALID, tasuki_apply(appliance, NULL));
    CHECK_KIND(TASUKI_INVALID, tasuki_apply(appliance, NOT_UTF8));
    CHECK_KIND(TASUKI_INVALID, tasuki_apply(appliance, "absent.toml"));
    CHECK_KIND(TASUKI_INVALID, tasuki_apply(appliance, configuration(ADDED_MODEL "half = 'a lin")));
    CHECK_KIND(TASUKI_INVALID, tasuki_apply(appliance, configuration(ADDED_MODEL "models.m.file = 'absent.onnx'")));
    CHECK_KIND(TASUKI_INVALID, try_infer(appliance, "added", NULL, 0));
    tasuki_free(infer_sums(appliance, INPUTS));

    CHECK_KIND(TASUKI_OK, tasuki_apply(appliance, configuration(ADDED_MODEL "name = 'renamed'")));
    CHECK_KIND(TASUKI_OK, try_infer(appliance, "added", NULL, 0));
    char* event = receive_with(appliance, "\"event\":\"reloaded\"");
    CHECK(contains(event, "\"needs_restart\":[\"name\"]"));
    tasuki_free(event);
}

static void test_that_every_frame_is_received_or_counted_after_the_finish(void) {
    // More than the 1024 messages that can wait.
    enum { FRAMES = 1100 };
    tasuki_t* appliance = start();
    for (int frame = 0; frame < FRAMES; ++frame) {
        CHECK_KIND(TASUKI_OK, tasuki_push(appliance, "door", BLACK, "rgb", 4, 4, 0));
    }
    CHECK_KIND(TASUKI_OK, tasuki_finish(appliance));

    int results = 0;
    int dropped = 0;
    char* message = NULL;
    while ((message = tasuki_receive(appliance, -1)) != NULL) {
        int count = 0;
        if (sscanf(message, "{\"type\":\"dropped\",\"count\":%d}", &count) == 1) dropped += count;
        if (contains(message, "\"type\":\"result\"")) ++results;
        tasuki_free(message);
    }
    CHECK(tasuki_error_kind() == TASUKI_STOPPED);
    CHECK(dropped > 0 && results + dropped == FRAMES);

    check_that_calls_give(TASUKI_STOPPED, appliance);
    CHECK_KIND(TASUKI_OK, tasuki_finish(appliance));
    tasuki_stop(appliance);
}

static void* receive_until_stopped(void* appliance) {
    char* message = NULL;
    while ((message = tasuki_receive(appliance, -1)) != NULL) tasuki_free(message);
    CHECK(tasuki_error_kind() == TASUKI_STOPPED);
    return NULL;
}

static void* push_until_stopped(void* appliance) {
    while (tasuki_push(appliance, "door", BLACK, "rgb", 4, 4, 0) == TASUKI_OK) continue;
    CHECK(tasuki_error_kind() == TASUKI_STOPPED);
    return NULL;
}

static void pause_briefly(void) {
    const struct timespec millisecond = {0, 1000000};
    nanosleep(&millisecond, NULL);
}

static void* infer_until_stopped(void* appliance) {
    int kind = TASUKI_OK;
    while (kind == TASUKI_OK || kind == TASUKI_BUSY) {
        kind = try_infer(appliance, "simulated", NULL, 0);
        if (kind == TASUKI_BUSY) pause_briefly();
    }
    CHECK(kind == TASUKI_STOPPED);
    return NULL;
}

static void* stop(void* appliance) {
    tasuki_stop(appliance);
    return NULL;
}

static void test_a_stop_while_other_threads_are_in_calls(void) {
    void* (*const callers[])(void*) = {receive_until_stopped, receive_until_stopped, push_until_stopped,
                                       infer_until_stopped,   infer_until_stopped,   infer_until_stopped};
    tasuki_t* appliance = start();
    pthread_t threads[COUNT(callers)];
    for (size_t index = 0; index < COUNT(callers); ++index) {
        CHECK(pthread_create(&threads[index], NULL, callers[index], appliance) == 0);
    }
    // The model's queue has one place, so a refusal shows that another thread is in its call.
    while (try_infer(appliance, "simulated", NULL, 0) == TASUKI_OK) pause_briefly();
    CHECK(tasuki_error_kind() == TASUKI_BUSY);

    pthread_t other_stopper;
    CHECK(pthread_create(&other_stopper, NULL, stop, appliance) == 0);
    tasuki_stop(appliance);
    CHECK(pthread_join(other_stopper, NULL) == 0);
    for (size_t index = 0; index < COUNT(callers); ++index) CHECK(pthread_join(threads[index], NULL) == 0);
}

// Stops the appliance, and starts another in the same state folder.
static void test_what_outlives_a_stop(tasuki_t* appliance) {
    tasuki_tensor_t* outputs = infer_sums(appliance, INPUTS);
    CHECK_NULL(TASUKI_INVALID, tasuki_start(configuration("")));
    CHECK(contains(tasuki_error(), "state_dir"));

    pthread_t receiver;
    CHECK(pthread_create(&receiver, NULL, receive_until_stopped, appliance) == 0);
    // This gives the receiver time to start waiting, with no message on its way.
    CHECK_KIND(TASUKI_OK, try_infer(appliance, "simulated", NULL, 0));
    tasuki_stop(appliance);
    CHECK(pthread_join(receiver, NULL) == 0);
    check_outputs(outputs);
    tasuki_free(outputs);

    tasuki_t* successor = start();
    CHECK(successor != appliance);
    check_that_calls_give(TASUKI_STOPPED, appliance);
    CHECK_KIND(TASUKI_STOPPED, tasuki_finish(appliance));
    tasuki_stop(appliance);
    tasuki_free(infer_sums(successor, INPUTS));
    tasuki_stop(successor);
}

int main(int argc, char** argv) {
    if (argc != 2 || chdir(argv[1]) != 0) {
        fputs("usage: interface FOLDER, where write_models.py has filled that folder\n", stderr);
        return 2;
    }
    // A call that never returns ends the test by this signal.
    alarm(5 * TIMEOUT_MS / 1000);
    test_without_an_appliance();

    tasuki_t* appliance = start();
    test_that_no_signal_is_caught();
    test_that_each_thread_keeps_its_own_error(appliance);
    test_formats_and_strides(appliance);
    test_times(appliance);
    test_wrong_frames(appliance);
    test_described_inputs(appliance);
    test_inputs_in_another_order_and_other_types(appliance);
    test_wrong_tensors(appliance);
    test_wrong_requests(appliance);
    test_apply(appliance);
    test_what_outlives_a_stop(appliance);

    test_that_every_frame_is_received_or_counted_after_the_finish();
    test_a_stop_while_other_threads_are_in_calls();
    puts("every check has passed");
    return 0;
}
