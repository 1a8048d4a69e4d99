//! The proxy that watches and changes a device's API responses.
