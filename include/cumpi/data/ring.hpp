// An intrusive list: an item joins and leaves in constant time, with no allocation.
#pragma once

namespace cumpi::detail {

/// The base of an item, and also the head of a list of them.
class ring {
 public:
  ring() = default;
  ring(const ring&) = delete;
  ring& operator=(const ring&) = delete;
  ~ring() { leave(); }

  [[nodiscard]] bool empty() const { return next_ == this; }
  [[nodiscard]] ring* next() const { return next_; }

  void leave() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

  void push_back(ring& item) {
    item.leave();
    item.previous_ = previous_;
    item.next_ = this;
    previous_->next_ = &item;
    previous_ = &item;
  }

  void push_front(ring& item) {
    item.leave();
    next_->push_back(item);
  }

 private:
  ring* previous_ = this;
  ring* next_ = this;
};

}  // namespace cumpi::detail
