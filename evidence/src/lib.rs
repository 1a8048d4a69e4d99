//! The evidence store and its reports.
