//! Turns a goal in words into a plan, one checked step at a time.
