//! Runs typed plans on phones and browsers, and proves what happened.

fn main() {}
