//! What each tool does.

pub(crate) mod cases;
pub(crate) mod devices;
pub(crate) mod evidence;
pub(crate) mod lanes;
pub(crate) mod observe;
pub(crate) mod planner;
pub(crate) mod proxy;
pub(crate) mod reference;
pub(crate) mod suites;
pub(crate) mod tasks;
