//! The node agent: lends devices and runs the step loop beside them.
