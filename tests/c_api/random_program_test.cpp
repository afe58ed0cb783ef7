// Random legal programs. All ranks draw the same list of operations, and each posts and completes its part in an order
// and a manner of its own. --rng-seed picks other programs.
#include <algorithm>
#include <deque>
#include <random>

#include "cases.hpp"

using namespace cumpi::test;

namespace {

enum class action { send, receive, bcast, sum };

// One rank's part in an operation. Parts with the same `channel` must be posted in the order in which they were drawn.
struct step {
  action what;
  int comm, peer, tag, count, salt, channel;
};

class program {
 public:
  explicit program(unsigned number) : shared_(seed() * 1000 + number), own_(shared_() + world_.me) {}

  void run() {
    for (int operation = 0; operation < 40; ++operation) draw(operation);
    while (!unposted_.empty()) {
      post(take_next());
      disturb();
    }
    while (complete_one(true)) disturb();
  }

 private:
  static int below(std::mt19937& random, int limit) { return static_cast<int>(random() % limit); }

  void draw(int salt) {
    const int comm = below(shared_, 2);
    const int from = below(shared_, world_.size);
    const int to = below(shared_, world_.size);
    const int tag = below(shared_, 2);
    const int count = below(shared_, 4) == 0 ? below(shared_, 40) : sizes[below(shared_, 4)] + below(shared_, 99);
    const int kind = below(shared_, 10);
    if (kind < 2)
      return unposted_.push_back({kind == 0 ? action::bcast : action::sum, comm, from, 0, count, salt, -1 - comm});
    const auto channel = [&](int peer, int direction) { return ((peer * 2 + comm) * 2 + tag) * 2 + direction; };
    if (from == world_.me) unposted_.push_back({action::send, comm, to, tag, count, salt, channel(to, 0)});
    if (to == world_.me) unposted_.push_back({action::receive, comm, from, tag, count, salt, channel(from, 1)});
  }

  step take_next() {
    const int channel = unposted_[below(own_, static_cast<int>(unposted_.size()))].channel;
    const auto first =
        std::find_if(unposted_.begin(), unposted_.end(), [&](const step& part) { return part.channel == channel; });
    const step part = *first;
    unposted_.erase(first);
    return part;
  }

  void post(const step& part) {
    const std::vector<memory> kinds = memory_kinds();
    const memory kind = below(own_, 4) == 0 ? kinds[below(own_, static_cast<int>(kinds.size()))] : default_memory();
    const bool has_data =
        part.what == action::send || part.what == action::sum || (part.what == action::bcast && part.peer == world_.me);
    const int spare = part.what == action::receive ? below(own_, 2) * below(own_, 2 * large) : 0;
    ints& values =
        arrays_.emplace_back(has_data ? filled(part.count, part.salt, kind) : fresh(part.count + spare, kind));
    MPI_Request& request = requests_.emplace_back();
    MPI_Comm comm = comms_[part.comm];
    posted_.push_back(part);
    switch (part.what) {
      case action::send:
        (below(own_, 4) == 0 ? cuMPI_Issend : cuMPI_Isend)(values.data(), part.count, MPI_INT, part.peer, part.tag,
                                                           comm, &request);
        break;
      case action::receive: request = post_receive(values, part.peer, part.tag, comm); break;
      case action::bcast: cuMPI_Ibcast(values.data(), part.count, MPI_INT, part.peer, comm, &request); break;
      case action::sum: cuMPI_Iallreduce(MPI_IN_PLACE, values.data(), part.count, MPI_INT, MPI_SUM, comm, &request);
    }
  }

  // Whatever else a program may do between two calls.
  void disturb() {
    int flag = 0;
    const int choice = below(own_, 8);
    if (choice < 2) complete_one(false);
    if (choice == 2) cuMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comms_[below(own_, 2)], &flag, MPI_STATUS_IGNORE);
#ifndef CUMPI_HOST_ONLY
    if (choice == 3 && has_gpu()) REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
#endif
  }

  bool complete_one(bool block) {
    const int count = static_cast<int>(requests_.size());
    int index = MPI_UNDEFINED;
    int flag = 0;
    MPI_Status status{};
    REQUIRE((block ? cuMPI_Waitany(count, requests_.data(), &index, &status)
                   : cuMPI_Testany(count, requests_.data(), &index, &flag, &status)) == MPI_SUCCESS);
    if (index == MPI_UNDEFINED) return false;
    const step& part = posted_[index];
    CAPTURE(part.what, part.peer, part.count, part.salt, arrays_[index].kind());
    if (part.what == action::receive) CHECK(count_in(status) == part.count);
    if (part.what == action::sum) {
      std::vector<int> expected = pattern<int>(part.count, part.salt);
      for (int& value : expected) value *= world_.size;
      CHECK((arrays_[index].download() == expected));
    } else {
      CHECK(holds(arrays_[index], part.salt, part.count));
    }
    if (part.what == action::send) arrays_[index].upload(std::vector<int>(part.count, -1));
    return true;
  }

  ring world_;
  forgiving_world comms_[2];
  std::mt19937 shared_;
  std::mt19937 own_;
  std::vector<step> unposted_;
  std::vector<step> posted_;
  std::deque<ints> arrays_;
  std::vector<MPI_Request> requests_;
};

}  // namespace

TEST_CASE("Random programs of messages and collectives give the right data", "[random]") {
  for (unsigned number = 0; number < 6; ++number) {
    CAPTURE(seed(), number);
    program(number).run();
  }
}
