// As much of PyTorch's autograd as cutrace sees: its symbols, and the start of a node.
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

extern "C" int suite_launch(), suite_fault();

namespace at
{
struct RecordFunction {
    static uint64_t currentThreadId();
};

uint64_t RecordFunction::currentThreadId()
{
    static uint64_t threads;
    thread_local uint64_t id = ++threads;
    return id;
}

namespace sequence_number
{
uint64_t get_and_increment()
{
    thread_local uint64_t next;
    return next++;
}
} // namespace sequence_number
} // namespace at

namespace torch::autograd
{
struct GraphTask;
struct InputBuffer {
};
struct ReadyQueue;

struct Node : std::enable_shared_from_this<Node> {
    uint64_t number = at::sequence_number::get_and_increment(), depth = 0;
    bool has_parent = false;
    uint64_t thread = at::RecordFunction::currentThreadId();
    bool is_faulty = false, throws = false;
    virtual void apply() = 0;
    virtual ~Node() = default;
};

namespace generated
{
struct GatherBackward0 : Node {
    void apply() override;
};

void GatherBackward0::apply()
{
    if (throws)
        throw std::runtime_error("in backward");
    is_faulty ? suite_fault() : suite_launch();
}

struct SliceBackward0 : Node {
    void apply() override;
};

void SliceBackward0::apply()
{
    is_faulty ? suite_fault() : suite_launch();
}
} // namespace generated

struct Engine {
    void evaluate_function(std::shared_ptr<GraphTask> &, Node *, InputBuffer &,
                           const std::shared_ptr<ReadyQueue> &);
};

void Engine::evaluate_function(std::shared_ptr<GraphTask> &, Node *node, InputBuffer &,
                               const std::shared_ptr<ReadyQueue> &)
{
    node->apply();
}
} // namespace torch::autograd

using namespace torch::autograd;

static std::vector<std::shared_ptr<Node>> tape;

namespace at::_ops::gather
{
void call()
{
    tape.push_back(std::make_shared<generated::GatherBackward0>());
    suite_launch();
}
} // namespace at::_ops::gather

extern "C" void gather(bool is_faulty, bool throws)
{
    at::_ops::gather::call();
    tape.back()->is_faulty = is_faulty;
    tape.back()->throws = throws;
}

extern "C" void slice(bool is_faulty)
{
    tape.push_back(std::make_shared<generated::SliceBackward0>());
    tape.back()->is_faulty = is_faulty;
}

// Gives the number of nodes that threw.
extern "C" int backward()
{
    int thrown = 0;
    std::thread([&] {
        std::shared_ptr<GraphTask> task;
        InputBuffer inputs;
        for (; !tape.empty(); tape.pop_back()) {
            try {
                Engine().evaluate_function(task, tape.back().get(), inputs, nullptr);
            } catch (const std::runtime_error &) {
                thrown++;
            }
        }
    }).join();
    return thrown;
}
