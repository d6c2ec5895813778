// The part of XRT's C++ API that host programs use, over the simulator's driver.
#pragma once

#include "../../native/npu.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iostream> // hosts count on XRT for this
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

enum xclBOSyncDirection { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };
enum ert_cmd_state {
    ERT_CMD_STATE_NEW = 1,
    ERT_CMD_STATE_QUEUED,
    ERT_CMD_STATE_RUNNING,
    ERT_CMD_STATE_COMPLETED,
    ERT_CMD_STATE_ERROR,
    ERT_CMD_STATE_ABORT,
    ERT_CMD_STATE_SUBMITTED,
    ERT_CMD_STATE_TIMEOUT,
};
#define XCL_BO_FLAGS_NONE 0U
#define XCL_BO_FLAGS_CACHEABLE (1U << 24)
#define XCL_BO_FLAGS_HOST_ONLY (1U << 29)
#define XRT_BO_FLAGS_NONE XCL_BO_FLAGS_NONE
#define XRT_BO_FLAGS_CACHEABLE XCL_BO_FLAGS_CACHEABLE
#define XRT_BO_FLAGS_HOST_ONLY XCL_BO_FLAGS_HOST_ONLY

namespace xrt {
namespace sim {

[[noreturn]] inline void fail(const std::string &cause) {
    throw std::runtime_error("npu: " + cause);
}

inline void check(npu_status status) {
    if (status != NPU_OK) fail(npu_error());
}

inline std::string read_file(const std::string &path) {
    constexpr std::streamoff most_bytes = 32 << 20;
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    std::streamoff size = file.tellg();
    if (size < 0 || size > most_bytes) fail("cannot read " + path + " as a file of at most 32 MiB");
    std::string content(size, '\0');
    file.seekg(0).read(content.data(), size);
    return content;
}

// A driver's handle, which keeps its context open.
template <typename Object, typename Owner>
std::shared_ptr<Object> owned(Object *handle, npu_status (*destroy)(Object *), Owner context) {
    return {handle, [destroy, context](Object *object) { destroy(object); }};
}

using Context = std::shared_ptr<npu_context_object>;

} // namespace sim

class uuid {
  public:
    std::shared_ptr<const std::string> content;
};

class xclbin {
  public:
    struct kernel {
        std::string get_name() const { return "MLIR_AIE"; }
    };

    xclbin() = default;
    explicit xclbin(const std::string &path)
        : id{std::make_shared<std::string>(sim::read_file(path))} {
        if (id.content->rfind("XSCHEDNPU", 0) != 0)
            sim::fail(path + " is not a simulator's xclbin: make one with `xsched npu make`");
    }
    std::vector<kernel> get_kernels() const { return {kernel{}}; }
    uuid get_uuid() const { return id; }

    // A design's first field is its generation, in every version of the format.
    uint32_t generation() const {
        return id.content->substr(0, 32).find("npu2") == std::string::npos ? 1 : 2;
    }

  private:
    uuid id;
};

// It becomes an NPU1 or an NPU2 when its first xclbin is registered.
class device {
  public:
    device() = default;
    explicit device(unsigned index) {
        if (index) sim::fail("there is one simulated NPU, device 0");
    }
    uuid register_xclbin(const xclbin &design) {
        if (!*opened) {
            npu_context context;
            sim::check(npu_open(design.generation(), &context));
            *opened = sim::Context(context, npu_close);
        }
        return design.get_uuid();
    }
    operator bool() const { return true; }
    const sim::Context &context() const {
        if (!*opened) sim::fail("register an xclbin first: it says which NPU generation this is");
        return *opened;
    }

  private:
    std::shared_ptr<sim::Context> opened = std::make_shared<sim::Context>();
};

class hw_context {
  public:
    hw_context() = default;
    hw_context(const device &device, const uuid &design) : owner(device) {
        npu_queue made;
        sim::check(npu_queue_create(device.context().get(), design.content->data(),
                                    design.content->size(), &made));
        queue = sim::owned(made, npu_queue_destroy, device.context());
    }
    device get_device() const { return owner; }

    std::shared_ptr<npu_queue_object> queue;

  private:
    device owner;
};

// Memory that the device shares, so `sync` has nothing to do.
class bo {
  public:
    enum class flags : uint32_t {
        normal = 0,
        cacheable = XCL_BO_FLAGS_CACHEABLE,
        host_only = XCL_BO_FLAGS_HOST_ONLY
    };

    bo() = default;
    bo(const device &device, size_t size, uint32_t = 0, uint32_t = 0) : bytes(size) {
        npu_buffer made;
        sim::check(npu_buffer_create(device.context().get(), std::max<size_t>(size, 1), &made));
        buffer = sim::owned(made, npu_buffer_destroy, device.context());
    }
    bo(const device &device, size_t size, flags, uint32_t) : bo(device, size) {}
    template <typename... Rest>
    bo(const hw_context &context, size_t size, Rest...) : bo(context.get_device(), size) {}

    size_t size() const { return bytes; }
    template <typename Pointer = void *> Pointer map() const {
        return static_cast<Pointer>(npu_buffer_data(buffer.get()));
    }
    void sync(xclBOSyncDirection, size_t size = 0, size_t offset = 0) { range(size, offset); }
    void write(const void *from) { write(from, bytes, 0); }
    void write(const void *from, size_t size, size_t offset) {
        std::memcpy(range(size, offset), from, size);
    }
    void read(void *to) { read(to, bytes, 0); }
    void read(void *to, size_t size, size_t offset) { std::memcpy(to, range(size, offset), size); }

    std::shared_ptr<npu_buffer_object> buffer;

  private:
    size_t bytes = 0;

    char *range(size_t size, size_t offset) const {
        if (size > bytes || offset > bytes - size) sim::fail("the range is outside the buffer");
        return map<char *>() + offset;
    }
};

// The stand-in for aiecc writes the plain instruction stream where an ELF file is asked for.
struct elf {
    explicit elf(const std::string &path) : instructions(sim::read_file(path)) {}
    std::string instructions;
};

struct module {
    explicit module(const elf &file) : instructions(file.instructions) {}
    std::string instructions;
};

class run;

class kernel {
  public:
    kernel() = default;
    kernel(const hw_context &context, const std::string &name) : context(context) {
        if (name.empty() || xclbin::kernel().get_name().find(name) == std::string::npos)
            sim::fail("the xclbin's kernel is MLIR_AIE, not '" + name + "'");
    }
    int group_id(int argument) const { return argument; }
    template <typename... Arguments> run operator()(const Arguments &...arguments);

  protected:
    friend class run;
    hw_context context;
    std::string instructions; // from a module, in place of arguments 1 and 2

    // Programs are kept, because destroying one waits for the launches that a scheduler holds.
    using Programs = std::map<std::string, std::shared_ptr<npu_program_object>>;
    std::shared_ptr<Programs> programs = std::make_shared<Programs>();

    npu_program program(const std::string &words) {
        constexpr size_t most_kept = 64;
        if (auto known = programs->find(words); known != programs->end())
            return known->second.get();
        if (programs->size() == most_kept) programs->clear();
        sim::Context owner = context.get_device().context();
        npu_program made;
        sim::check(npu_program_create(owner.get(), reinterpret_cast<const uint32_t *>(words.data()),
                                      words.size() / 4, &made));
        programs->emplace(words, sim::owned(made, npu_program_destroy, owner));
        return made;
    }
};

// The arguments are an opcode, the instructions, their count, and then the design's buffers.
class run {
  public:
    run() = default;
    explicit run(const kernel &kernel) : self(std::make_shared<State>()) {
        self->function = kernel;
    }

    void set_arg(int index, const bo &buffer) { self->buffers[index] = buffer; }
    template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
    void set_arg(int index, T value) {
        if (index == 2) self->count = value;
    }
    template <typename... Arguments> void operator()(const Arguments &...arguments) {
        int index = 0;
        (set_arg(index++, arguments), ...);
        start();
    }

    void start() {
        constexpr int first_buffer = 3;
        std::vector<npu_buffer> buffers;
        for (auto &[index, given] : self->buffers) {
            if (index < first_buffer) continue;
            // A number in a buffer's place holds that place, with memory too small to be used.
            while (first_buffer + int(buffers.size()) < index) {
                if (!self->filler.buffer) self->filler = bo(self->function.context, 1);
                buffers.push_back(self->filler.buffer.get());
            }
            buffers.push_back(given.buffer.get());
        }
        sim::check(npu_launch(queue(), self->function.program(instructions()), buffers.data(),
                              buffers.size(), &self->ticket));
        self->failure.clear();
    }

    // The cause of a failure goes to standard error, since many hosts never look at the state.
    ert_cmd_state wait(unsigned timeout_ms = 0) const {
        return finish(timeout_ms ? int(timeout_ms) : NPU_FOREVER, ERT_CMD_STATE_TIMEOUT);
    }
    ert_cmd_state wait(std::chrono::milliseconds timeout) const { return wait(timeout.count()); }
    ert_cmd_state state() const {
        return self->ticket ? finish(0, ERT_CMD_STATE_RUNNING) : ERT_CMD_STATE_NEW;
    }
    void wait2() const {
        if (wait() != ERT_CMD_STATE_COMPLETED) sim::fail(self->failure);
    }

  private:
    struct State {
        kernel function;
        std::map<int, bo> buffers;
        bo filler;
        size_t count = 0;
        uint64_t ticket = 0;
        std::string failure;
    };
    std::shared_ptr<State> self;

    npu_queue queue() const { return self->function.context.queue.get(); }

    // Some hosts count bytes, which the stream's own header makes harmless.
    std::string instructions() const {
        if (!self->function.instructions.empty()) return self->function.instructions;
        auto given = self->buffers.find(1);
        if (given == self->buffers.end())
            sim::fail("call a kernel as kernel(3, instruction_bo, word_count, bos...)");
        return {given->second.map<const char *>(), std::min(4 * self->count, given->second.size())};
    }

    ert_cmd_state finish(int timeout_ms, ert_cmd_state unfinished) const {
        npu_status status = npu_wait(queue(), self->ticket, timeout_ms);
        if (status == NPU_BUSY) return unfinished;
        if (status != NPU_OK) {
            if (self->failure.empty()) std::fprintf(stderr, "npu: %s\n", npu_error());
            self->failure = npu_error();
            return ERT_CMD_STATE_ERROR;
        }
        char text[4096] = "";
        npu_queue_warnings(queue(), text, sizeof text);
        for (char *warning = text, *end; (end = std::strstr(warning, "\n\n")); warning = end + 2)
            std::fprintf(stderr, "npu: warning: %.*s\n", int(end - warning), warning);
        return ERT_CMD_STATE_COMPLETED;
    }
};

template <typename... Arguments> run kernel::operator()(const Arguments &...arguments) {
    run started(*this);
    started(arguments...);
    return started;
}

class runlist {
  public:
    runlist() = default;
    explicit runlist(const hw_context &) {}
    void add(const run &command) { commands.push_back(command); }
    void reset() { commands.clear(); }
    void execute() {
        for (run &command : commands) command.start();
    }
    void wait() const {
        for (const run &command : commands) command.wait2();
    }

  private:
    std::vector<run> commands;
};

namespace ext {

using bo = xrt::bo;

struct kernel : xrt::kernel {
    using xrt::kernel::kernel;
    kernel(const hw_context &context, const module &code, const std::string &name)
        : xrt::kernel(context, name) {
        instructions = code.instructions;
    }
};

} // namespace ext
} // namespace xrt
