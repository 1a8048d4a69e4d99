//! Tasks, approvals, the queue and the fleet.
